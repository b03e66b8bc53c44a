"""Message passing along some of the edges. Only the nodes that take part get new values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import Edges
from mpkernels._arguments import as_iterator
from mpkernels._backends.contraction import End
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.neighbours import selected_edges
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Relation
from mpkernels._passing.messages import (
    EdgeFunction,
    NodeFunction,
    ReduceFunction,
    applied,
    received,
)
from mpkernels._passing.udf import Part, lazy_copy
from mpkernels._tracing import outside_inference


def send_and_recv(
    g: Graph,
    edges: Any,
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """``update_all``, with its functions, along ``edges``: ids, or ``(sources, destinations)``.

    Only their destinations get new values.
    """
    relation = g._relation(etype)
    ids = selected_edges(g, relation, edges)
    _update(g, relation, ids, None, (message_func, reduce_func, apply_node_func))


def pull(
    g: Graph,
    v: Any,
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """``update_all``, with its functions, for only the nodes ``v``."""
    relation = g._relation(etype)
    nodes = rows_of(g._nodes[relation.dst], v)
    ids = _edges_at(relation.adjacency, "v", nodes)
    _update(g, relation, ids, nodes, (message_func, reduce_func, apply_node_func))


def push(
    g: Graph,
    u: Any,
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """``send_and_recv`` along the out-edges of the nodes ``u``."""
    relation = g._relation(etype)
    ids = _edges_at(relation.adjacency, "u", rows_of(g._nodes[relation.src], u))
    _update(g, relation, ids, None, (message_func, reduce_func, apply_node_func))


def prop_nodes(
    g: Graph,
    nodes_generator: Iterable[Any],
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """``pull`` for each group of nodes in turn."""
    _in_turn(pull, g, nodes_generator, (message_func, reduce_func, apply_node_func), etype)


def prop_edges(
    g: Graph,
    edges_generator: Iterable[Any],
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """``send_and_recv`` for each group of edges in turn."""
    _in_turn(send_and_recv, g, edges_generator, (message_func, reduce_func, apply_node_func), etype)


def _in_turn(
    step: Callable[..., None], g: Graph, groups: Any, functions: Sequence[Any], etype: EdgeType
) -> None:
    """An error in a later group undoes the earlier ones."""
    groups = as_iterator(groups, "expected groups of ids to go through in turn")
    fields = g._nodes[g._relation(etype).dst].fields
    before = fields.copy()
    try:
        for group in groups:
            step(g, group, *functions, etype)
    except BaseException:
        fields.clear()  # in place, since slices of the graph share the dict
        fields.update(before)
        raise


def _edges_at(adjacency: Adjacency, end: End, nodes: Tensor) -> Tensor:
    if _is_range(nodes, adjacency.count(end)):
        return torch.arange(adjacency.num_edges, dtype=torch.int32, device=adjacency.device)
    return Edges.at(adjacency, end, nodes).ids


def _is_range(ids: Tensor, count: int) -> bool:
    return len(ids) == count and ids.equal(torch.arange(count, dtype=ids.dtype, device=ids.device))


def _update(
    g: Graph, relation: Relation, edges: Tensor, receivers: Tensor | None, functions: Sequence[Any]
) -> None:
    (message, reduce, apply), table, whole = functions, g._nodes[relation.dst], relation.adjacency
    part: Part | None
    if not whole.num_edges or not _is_range(edges, whole.num_edges):
        with outside_inference():
            part = _part(whole, edges.sort().values, receivers)  # Mailboxes and ties go by edge id.
    elif receivers is None:
        part = whole.cached(_all_edges)
    else:
        part = None if _is_range(receivers, whole.num_dst) else _part(whole, None, receivers)
    if part is None or len(part.receivers):
        ids = None if part is None else part.receivers
        # A UDF gets copies of the rows that take part, even if those are all.
        if callable(message) and (part is None or part.edges is None):
            relation = relation._replace(edges=lazy_copy(relation.edges))
        fields = received(g, relation, message, reduce, part)
        seen = lazy_copy(table) if apply is not None and ids is None else table
        table.write(applied(g, seen, fields, apply, ids), ids)


def _all_edges(whole: Adjacency) -> Part | None:
    """``None`` if every node receives, which is ``update_all``."""
    degrees = whole.degrees("v")
    return None if degrees.all() else _part(whole, None, degrees.nonzero().squeeze(1).int())


def _part(whole: Adjacency, edges: Tensor | None, receivers: Tensor | None) -> Part:
    with outside_inference():
        chosen = whole if edges is None else whole.select(edges)
        receivers = (chosen.dst if receivers is None else receivers).unique()
        dst = torch.searchsorted(receivers, chosen.dst, out_int32=True)
    return Part(Adjacency(chosen.src, dst, chosen.num_src, len(receivers)), edges, receivers)
