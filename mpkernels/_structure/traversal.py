"""Frontiers of nodes or edges in the order of a search.

A search tries a node's edges in id order; with ``reverse`` it goes against them. Frontiers are on
the graph's device, in its id type.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._backends.cpu.traversal import Visits, breadth_first, depth_first
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.queries import rows_of
from mpkernels._limits import check_room_for_ids
from mpkernels._structure.rewiring import only_relation
from mpkernels._tracing import outside_transforms, unwrapped

Frontiers = tuple[Tensor, ...]


def bfs_nodes_generator(graph: Graph, source: Any, reverse: bool = False) -> Frontiers:
    """Tensors of the nodes ``source`` (one or several), of those one edge away, and so on.

    With ``reverse``, this and every other traversal go against the edges.
    """
    visits = _breadth_first(graph, source, reverse)
    return _frontiers(visits.steps, visits.nodes, graph.device, graph.idtype)


def bfs_edges_generator(graph: Graph, source: Any, reverse: bool = False) -> Frontiers:
    """The edges by which ``bfs_nodes_generator`` reaches each frontier after the first."""
    visits = _breadth_first(graph, source, reverse)
    return _frontiers(visits.steps, visits.edges, graph.device, graph.idtype)[1:]


def topological_nodes_generator(graph: Graph, reverse: bool = False) -> Frontiers:
    """All nodes, each in the first frontier after its predecessors. A cycle is an error.

    With ``reverse``, each comes after its successors.
    """
    csr = _csr(graph, reverse)
    waits = np.bincount(_on_host(csr.neighbours), minlength=graph.num_nodes())
    visits = breadth_first(csr, np.flatnonzero(waits == 0), waits)
    if stuck := graph.num_nodes() - len(visits.nodes):
        raise DGLError(f"there is no topological order: {stuck} nodes are on or behind a cycle")
    return _frontiers(visits.steps, visits.nodes, graph.device, graph.idtype)


def dfs_edges_generator(graph: Graph, source: Any, reverse: bool = False) -> Frontiers:
    """The tree edges of a depth-first search from each of the nodes ``source``.

    Frontier i has the i-th edge of each search. With ``reverse`` they go against the edges.
    """
    return dfs_labeled_edges_generator(graph, source, reverse, return_labels=False)


def dfs_labeled_edges_generator(
    graph: Graph,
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
    csr, sources = _csr(graph, reverse), _on_host(rows_of(graph._nodes[0], source))
    visits = depth_first(csr, sources, has_reverse_edge, has_nontree_edge)
    edges = _frontiers(visits.steps, visits.edges, graph.device, graph.idtype)
    if not return_labels:
        return edges
    return edges, _frontiers(visits.steps, visits.labels, graph.device, torch.int64)


def _csr(g: Graph, reverse: bool) -> Csr:
    adjacency = only_relation(g, "a traversal").adjacency
    check_room_for_ids(adjacency.num_src, "a traversal")
    return adjacency.csr("v" if reverse else "u")


def _on_host(ids: Tensor) -> np.ndarray:
    ids = unwrapped(ids)
    with outside_transforms():
        return ids.numpy(force=True)


def _breadth_first(g: Graph, source: Any, reverse: bool) -> Visits:
    csr, sources = _csr(g, reverse), _on_host(rows_of(g._nodes[0], source))
    waits = np.ones(g.num_nodes(), np.int8)
    waits[sources] = 0
    return breadth_first(csr, sources, waits)


def _frontiers(
    steps: np.ndarray, values: np.ndarray, device: torch.device, dtype: torch.dtype
) -> Frontiers:
    in_order = (steps[1:] >= steps[:-1]).all()  # as all are but several depth-first searches
    by_step = values.copy() if in_order else values[steps.argsort(kind="stable")]
    return torch.from_numpy(by_step).to(device, dtype).split_with_sizes(np.bincount(steps).tolist())
