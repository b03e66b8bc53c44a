"""Message passing along some of the edges. Only the nodes that take part get new values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import Edges
from mpkernels._arguments import as_iterator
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
from mpkernels._passing.udf import Part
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
    ids = Edges.at(relation.adjacency, "v", nodes).ids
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
    ids = Edges.at(relation.adjacency, "u", rows_of(g._nodes[relation.src], u)).ids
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


def _update(
    g: Graph, relation: Relation, edges: Tensor, receivers: Tensor | None, functions: Sequence[Any]
) -> None:
    with outside_inference():
        edges = edges.sort().values  # mailboxes and ties go by edge id
        chosen = relation.adjacency.select(edges)
        receivers = (chosen.dst if receivers is None else receivers).unique()
        dst = torch.searchsorted(receivers, chosen.dst, out_int32=True)
    if len(receivers):
        (message, reduce, apply), table = functions, g._nodes[relation.dst]
        part = Part(Adjacency(chosen.src, dst, chosen.num_src, len(receivers)), edges, receivers)
        fields = received(g, relation, message, reduce, part)
        table.write(applied(g, table, fields, apply, receivers), receivers)
