"""``update_all``, ``apply_*`` and ``filter_*``, with builtins and Python functions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import ALL, is_all
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.neighbours import selected_edges
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.rows import derived, describe
from mpkernels._graphs.schema import EdgeType
from mpkernels._passing import all_types
from mpkernels._passing.messages import (
    EdgeFunction,
    NodeFunction,
    ReduceFunction,
    applied,
    messages,
    received,
)
from mpkernels._passing.udf import EdgeBatch, NodeBatch, call


def update_all(
    g: Graph,
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None = None,
    etype: EdgeType = None,
) -> None:
    """Sends a message along every edge, and reduces those that reach each node into its fields.

    Two builtins run as one kernel, which stores no messages. ``apply_node_func`` sees the
    reduced fields beside the node's own, and then only what it returns is stored. Without
    ``etype``, the messages of all edge types are reduced together.

    Any of the three may be a Python function that returns a dict of tensors. A message function
    gets ``edges``, whose ``src``, ``dst`` and ``data`` have a row for each edge. A reduce function
    gets ``nodes``, with ``data`` and a ``mailbox`` shaped ``[nodes, in-degree, ...]``.
    """
    relations = g._relations
    if etype is None and len(relations) > 1:
        all_types.update_all(g, message_func, reduce_func, apply_node_func)
        return
    relation = relations[0] if etype is None else g._relation(etype)
    table = g._nodes[relation.dst]
    fields = received(g, relation, message_func, reduce_func)
    if apply_node_func is not None:
        fields = applied(g, table, fields, apply_node_func)
    table.fields.update(fields)


def apply_edges(g: Graph, func: EdgeFunction, edges: Any = ALL, etype: EdgeType = None) -> None:
    """Computes edge fields from the fields of the edges and of their two ends.

    ``func`` is a message function, as in ``update_all``. ``edges`` may be some edge ids, or a tuple
    of sources and destinations. The other edges keep their values, or get zeros in a new field.
    Without ``etype``, a builtin runs on all edge types.
    """
    if etype is None and len(g._relations) > 1:
        all_types.apply_edges(g, func, edges)
        return
    relation = g._relations[0] if etype is None else g._relation(etype)
    ids = None if is_all(edges) else selected_edges(g, relation, edges)
    relation.edges.write(messages(g, relation, func, ids), ids)


def apply_nodes(g: Graph, func: NodeFunction, v: Any = ALL, ntype: str | None = None) -> None:
    """Computes node fields from node fields, for the nodes ``v``.

    ``func`` gets ``nodes``, whose ``data`` has a row for each of them, and returns a dict of
    tensors. The other nodes keep their values, or get zeros in a new field.
    """
    table = g._node_table(ntype)
    ids = None if is_all(v) else rows_of(table, v)
    table.write(call(func, "node", NodeBatch(table, ids, g.idtype), table), ids)


def filter_nodes(
    g: Graph,
    predicate: Callable[[NodeBatch], Tensor],
    nodes: Any = ALL,
    ntype: str | None = None,
) -> Tensor:
    """Those of ``nodes`` that pass ``predicate``, which gets what a node function does."""
    table = g._node_table(ntype)
    ids = None if is_all(nodes) else rows_of(table, nodes)
    return _passing(predicate, NodeBatch(table, ids, g.idtype), ids, g.idtype)


def filter_edges(
    g: Graph, predicate: Callable[[EdgeBatch], Tensor], edges: Any = ALL, etype: EdgeType = None
) -> Tensor:
    """Those of ``edges`` that pass ``predicate``, which gets what a message function does."""
    relation = g._relation(etype)
    ids = None if is_all(edges) else selected_edges(g, relation, edges)
    adjacency = relation.adjacency if ids is None else relation.adjacency.select(ids)
    with g.local_scope():
        return _passing(predicate, EdgeBatch(g, relation, adjacency, ids), ids, g.idtype)


def _passing(
    predicate: Any, batch: NodeBatch | EdgeBatch, ids: Tensor | None, idtype: torch.dtype
) -> Tensor:
    if not callable(predicate):
        raise DGLError(f"expected a predicate function, but got {shown(predicate)}")
    mask = predicate(batch)
    if not isinstance(mask, Tensor) or mask.shape != (len(batch),):
        found = describe(mask) if isinstance(mask, Tensor) else type(mask).__name__
        raise DGLError(
            f"a predicate must return a tensor of shape ({len(batch)},), but got {found}"
        )
    places = derived("what the predicate gave", mask, 0, Tensor.nonzero).squeeze(1)
    return (places if ids is None else ids[places]).to(idtype)
