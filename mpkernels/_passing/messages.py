"""The steps of message passing: make messages, reduce them, apply. None stores its result."""

from collections.abc import Callable, Mapping

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.storage import Fields, Relation, Table, missing
from mpkernels._passing import fused
from mpkernels._passing.buckets import reduce_by_degree
from mpkernels._passing.udf import (
    EdgeBatch,
    NodeBatch,
    Part,
    call,
    operands_of,
)
from mpkernels._primitives.compute import compute
from mpkernels.function import BuiltinFunction, _Message, _Reduce

EdgeFunction = BuiltinFunction | Callable[[EdgeBatch], Mapping[str, Tensor]]
NodeFunction = Callable[[NodeBatch], Mapping[str, Tensor]]
ReduceFunction = BuiltinFunction | NodeFunction


def messages(g: Graph, relation: Relation, func: EdgeFunction, ids: Tensor | None) -> Fields:
    """What ``func`` gives for the edges ``ids``, or for all."""
    adjacency = relation.adjacency if ids is None else relation.adjacency.select(ids)
    if not isinstance(func, _Message):
        fields = fused.messages(g, relation, func, adjacency, ids)
        if fields is not None:
            return fields
    return _stored(g, relation, func, adjacency, ids)


def _stored(
    g: Graph, relation: Relation, func: EdgeFunction, adjacency: Adjacency, ids: Tensor | None
) -> Fields:
    if isinstance(func, _Message):
        first, second = operands_of(g, relation, func, ids, None)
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
    if isinstance(message, _Message) and isinstance(reduce, _Reduce):
        if reduce.msg_field != message.out_field:
            raise missing("message", reduce.msg_field, [message.out_field])
        first, second = operands_of(g, relation, message, edges, receivers)
        return {reduce.out_field: compute(adjacency, message._op, reduce.name, first, second)}
    if (fields := fused.received(g, relation, message, reduce, part)) is not None:
        return fields

    # The plain path, which specifies the fused one.
    chosen = relation.adjacency if edges is None else relation.adjacency.select(edges)
    sent = _stored(g, relation, message, chosen, edges)
    if not isinstance(reduce, _Reduce):
        return reduce_by_degree(g, relation, reduce, sent, part)
    if (name := reduce.msg_field) not in sent:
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
