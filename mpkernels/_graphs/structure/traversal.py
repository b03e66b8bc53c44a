"""Frontiers of nodes or edges in the order of a search, and message passing along them.

A search tries a node's edges in id order; with ``reverse`` it goes against them. Frontiers are on
the graph's device, in its id type.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Csr
from mpkernels._backends.cpu.traversal import Visits, breadth_first, depth_first
from mpkernels._errors import DGLError
from mpkernels._graphs.arguments import as_graph
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.structure.rewiring import only_relation

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph

Frontiers = tuple[Tensor, ...]
_UNSET = "default"  # as in DGL's signatures


def bfs_nodes_generator(graph: DGLGraph, source: Any, reverse: bool = False) -> Frontiers:
    """The nodes ``source``, then those one edge away, and so on."""
    visits = _breadth_first(graph, source, reverse)
    return _frontiers(visits.steps, visits.nodes, graph.device, graph.idtype)


def bfs_edges_generator(graph: DGLGraph, source: Any, reverse: bool = False) -> Frontiers:
    """The edges by which ``bfs_nodes_generator`` reaches each frontier after the first."""
    visits = _breadth_first(graph, source, reverse)
    return _frontiers(visits.steps, visits.edges, graph.device, graph.idtype)[1:]


def topological_nodes_generator(graph: DGLGraph, reverse: bool = False) -> Frontiers:
    """All nodes, each in the first frontier after its predecessors. A cycle is an error."""
    csr = _csr(graph, reverse)
    waits = csr.neighbours.bincount(minlength=graph.num_nodes())
    visits = breadth_first(csr, (waits == 0).nonzero().squeeze(1), waits)
    if stuck := graph.num_nodes() - len(visits.nodes):
        raise DGLError(f"there is no topological order: {stuck} nodes are on or behind a cycle")
    return _frontiers(visits.steps, visits.nodes, graph.device, graph.idtype)


def dfs_edges_generator(graph: DGLGraph, source: Any, reverse: bool = False) -> Frontiers:
    """The tree edges of a depth-first search from each source: frontier i has each one's i-th."""
    return dfs_labeled_edges_generator(graph, source, reverse, return_labels=False)


def dfs_labeled_edges_generator(
    graph: DGLGraph,
    source: Any,
    reverse: bool = False,
    has_reverse_edge: bool = False,
    has_nontree_edge: bool = False,
    return_labels: bool = True,
) -> Any:
    """The frontiers of ``dfs_edges_generator`` and, with ``return_labels``, their int64 labels.

    A tree edge has label 0. ``has_reverse_edge`` lists it again on the way back, with label 1.
    ``has_nontree_edge`` adds the edges to nodes already seen, with label 2.
    """
    csr, sources = _csr(graph, reverse), rows_of(graph._nodes[0], source)
    visits = depth_first(csr, sources, has_reverse_edge, has_nontree_edge)
    edges = _frontiers(visits.steps, visits.edges, graph.device, graph.idtype)
    if not return_labels:
        return edges
    return edges, _frontiers(visits.steps, visits.labels, graph.device, torch.int64)


def prop_nodes(
    graph: DGLGraph,
    nodes_generator: Iterable[Any],
    message_func: Any = _UNSET,
    reduce_func: Any = _UNSET,
    apply_node_func: Any = _UNSET,
) -> None:
    """The method ``prop_nodes``, as a function. Only ``apply_node_func`` may be left out."""
    node_func = None if apply_node_func == _UNSET else apply_node_func
    as_graph(graph).prop_nodes(nodes_generator, message_func, reduce_func, node_func)


def prop_edges(
    graph: DGLGraph,
    edges_generator: Iterable[Any],
    message_func: Any = _UNSET,
    reduce_func: Any = _UNSET,
    apply_node_func: Any = _UNSET,
) -> None:
    """The method ``prop_edges``, as a function. Only ``apply_node_func`` may be left out."""
    node_func = None if apply_node_func == _UNSET else apply_node_func
    as_graph(graph).prop_edges(edges_generator, message_func, reduce_func, node_func)


def prop_nodes_topo(
    graph: DGLGraph,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    apply_node_func: Any = None,
) -> None:
    """``prop_nodes`` over the frontiers of ``topological_nodes_generator``."""
    frontiers = topological_nodes_generator(graph, reverse)
    graph.prop_nodes(frontiers, message_func, reduce_func, apply_node_func)


def prop_nodes_bfs(
    graph: DGLGraph,
    source: Any,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    apply_node_func: Any = None,
) -> None:
    """``prop_nodes`` over the frontiers of ``bfs_nodes_generator``."""
    frontiers = bfs_nodes_generator(graph, source, reverse)
    graph.prop_nodes(frontiers, message_func, reduce_func, apply_node_func)


def prop_edges_dfs(
    graph: DGLGraph,
    source: Any,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    has_reverse_edge: bool = False,
    has_nontree_edge: bool = False,
    apply_node_func: Any = None,
) -> None:
    """``prop_edges`` over the frontiers of ``dfs_labeled_edges_generator``."""
    frontiers = dfs_labeled_edges_generator(
        graph, source, reverse, has_reverse_edge, has_nontree_edge, return_labels=False
    )
    graph.prop_edges(frontiers, message_func, reduce_func, apply_node_func)


def _csr(g: DGLGraph, reverse: bool) -> Csr:
    return only_relation(g, "a traversal").adjacency.csr("v" if reverse else "u")


def _breadth_first(g: DGLGraph, source: Any, reverse: bool) -> Visits:
    csr, sources = _csr(g, reverse), rows_of(g._nodes[0], source)
    waits = torch.ones(g.num_nodes(), dtype=torch.int32, device=g.device)
    return breadth_first(csr, sources, waits.index_fill_(0, sources.long(), 0))


def _frontiers(
    steps: Tensor, values: Tensor, device: torch.device, dtype: torch.dtype
) -> Frontiers:
    by_step = values[steps.argsort(stable=True)].to(device, dtype)
    return by_step.split_with_sizes(steps.bincount().tolist())
