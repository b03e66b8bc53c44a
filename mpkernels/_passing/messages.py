"""The steps of message passing: make messages, reduce them, apply. None stores its result."""

from collections.abc import Callable, Mapping

from torch import Tensor

from mpkernels._graphs.graph import Graph
from mpkernels._graphs.storage import Fields, Relation, Table, missing
from mpkernels._passing.udf import (
    EdgeBatch,
    NodeBatch,
    Part,
    call,
    reduce_by_degree,
)
from mpkernels._primitives.compute import Operand, compute
from mpkernels.function import BuiltinFunction, _Message, _Reduce

EdgeFunction = BuiltinFunction | Callable[[EdgeBatch], Mapping[str, Tensor]]
NodeFunction = Callable[[NodeBatch], Mapping[str, Tensor]]
ReduceFunction = BuiltinFunction | NodeFunction


def messages(g: Graph, relation: Relation, func: EdgeFunction, ids: Tensor | None) -> Fields:
    """What ``func`` gives for the edges ``ids``, or for all."""
    adjacency = relation.adjacency if ids is None else relation.adjacency.select(ids)
    if isinstance(func, _Message):
        first, second = _operands(g, relation, func, ids, None)
        return {func.out_field: compute(adjacency, func._op, None, first, second)}
    return call(func, "message", EdgeBatch(g, relation, adjacency, ids), relation.edges)


def received(
    g: Graph,
    relation: Relation,
    message: EdgeFunction,
    reduce: ReduceFunction,
    part: Part | None = None,
) -> Fields:
    """The reduced messages of each destination, in the whole relation or in a part of it."""
    adjacency, edges, receivers = part or (relation.adjacency, None, None)
    if not isinstance(reduce, _Reduce):
        return reduce_by_degree(g, relation, reduce, messages(g, relation, message, edges), part)
    name = reduce.msg_field
    if isinstance(message, _Message):
        if name != message.out_field:
            raise missing("message", name, [message.out_field])
        first, second = _operands(g, relation, message, edges, receivers)
        return {reduce.out_field: compute(adjacency, message._op, reduce.name, first, second)}
    sent = messages(g, relation, message, edges)
    if name not in sent:
        raise missing("message", name, sent)
    return {reduce.out_field: compute(adjacency, "copy", reduce.name, ("e", sent[name], name))}


def applied(
    g: Graph,
    table: Table,
    reduced: Fields,
    func: NodeFunction | None = None,
    ids: Tensor | None = None,
) -> Fields:
    """What ``func`` makes of the nodes' own fields and those ``reduced``, or else the latter."""
    if func is None:
        return reduced
    batch = NodeBatch(table, ids, g.idtype)
    batch.data.update(reduced)
    return call(func, "node", batch, table)


def _operands(
    g: Graph,
    relation: Relation,
    message: _Message,
    edges: Tensor | None,
    receivers: Tensor | None,
) -> tuple[Operand, Operand | None]:
    operands = []
    for side, name in message._operands:
        if side == "u":
            table, ids = g._nodes[relation.src], None
        elif side == "v":
            table, ids = g._nodes[relation.dst], receivers
        else:
            table, ids = relation.edges, edges
        operands.append((side, table.read(name) if ids is None else table.gather(name, ids), name))
    return operands[0], operands[1] if len(operands) > 1 else None
