"""``update_all``, ``apply_edges`` and ``apply_nodes``, with builtins and Python functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from mpkernels._adjacency.ids import ALL, is_all
from mpkernels._graphs import queries
from mpkernels._graphs.neighbours import selected_edges
from mpkernels._graphs.python_functions import EdgeBatch, NodeBatch, call, reduce_by_degree
from mpkernels._graphs.storage import Fields, Relation, missing
from mpkernels.function import BuiltinFunction, _Message, _Reduce
from mpkernels.ops._messages import Operand, compute

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph, EdgeType

EdgeFunction = BuiltinFunction | Callable[[EdgeBatch], Mapping[str, Tensor]]
NodeFunction = Callable[[NodeBatch], Mapping[str, Tensor]]


def update_all(
    g: DGLGraph,
    message_func: EdgeFunction,
    reduce_func: BuiltinFunction | NodeFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """Sends a message along every edge, and reduces those that reach each node into its fields.

    Two builtins run as one kernel, which stores no messages. ``apply_node_func`` sees the
    reduced fields beside the node's own, and then only what it returns is stored.
    """
    relation = g._relation(etype)
    destinations = g._nodes[relation.dst]
    if isinstance(reduce_func, _Reduce):
        fields = {reduce_func.out_field: _reduce(g, relation, message_func, reduce_func)}
    else:
        messages = _messages(g, relation, message_func, None)
        fields = reduce_by_degree(g, relation, reduce_func, messages)
    if apply_node_func is not None:
        reduced = destinations.like(destinations.rows, destinations.fields | fields)
        fields = call(apply_node_func, "node", NodeBatch(reduced, None, g.idtype), reduced)
    destinations.fields.update(fields)


def apply_edges(g: DGLGraph, func: EdgeFunction, edges: Any = ALL, etype: EdgeType = None) -> None:
    """Computes edge fields from the fields of the edges and of their two ends.

    ``edges`` may be some edge ids, or a tuple of sources and destinations. The other edges keep
    their values, or get zeros in a new field.
    """
    relation = g._relation(etype)
    ids = None if is_all(edges) else selected_edges(g, relation, edges)
    relation.edges.write(_messages(g, relation, func, ids), ids)


def apply_nodes(g: DGLGraph, func: NodeFunction, v: Any = ALL, ntype: str | None = None) -> None:
    """Computes node fields from node fields, for the nodes ``v``.

    The other nodes keep their values, or get zeros in a new field.
    """
    table = g._node_table(ntype)
    ids = None if is_all(v) else queries.rows_of(table, v)
    table.write(call(func, "node", NodeBatch(table, ids, g.idtype), table), ids)


def _reduce(g: DGLGraph, relation: Relation, message: EdgeFunction, reduce: _Reduce) -> Tensor:
    name = reduce.msg_field
    if isinstance(message, _Message):
        if name != message.out_field:
            raise missing("message", name, [message.out_field])
        operands = _operands(g, relation, message, None)
        return compute(relation.adjacency, message._op, reduce.name, *operands)
    messages = _messages(g, relation, message, None)
    if name not in messages:
        raise missing("message", name, messages)
    return compute(relation.adjacency, "copy", reduce.name, ("e", messages[name], name))


def _messages(g: DGLGraph, relation: Relation, func: EdgeFunction, ids: Tensor | None) -> Fields:
    """What ``func`` gives for the edges ``ids``, or for all."""
    adjacency = relation.adjacency if ids is None else relation.adjacency.select(ids)
    if isinstance(func, _Message):
        operands = _operands(g, relation, func, ids)
        return {func.out_field: compute(adjacency, func._op, None, *operands)}
    return call(func, "message", EdgeBatch(g, relation, adjacency, ids), relation.edges)


def _operands(
    g: DGLGraph, relation: Relation, message: _Message, ids: Tensor | None
) -> list[Operand]:
    operands = []
    for side, name in message._operands:
        if side == "e":
            value = relation.edges.read(name)
            value = value if ids is None else value.index_select(0, ids)
        else:
            value = g._nodes[relation.src if side == "u" else relation.dst].read(name)
        operands.append((side, value, name))
    return operands
