"""Frontiers of nodes or edges in the order of a search.

A search tries a node's edges in id order; with ``reverse`` it goes against them. Frontiers are on
the graph's device, in its id type.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._backends.cpu.traversal import breadth_first, depth_first, topological
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.queries import rows_of
from mpkernels._limits import check_room_for_ids
from mpkernels._structure.rewiring import only_relation
from mpkernels._tracing import build_for_cache, unwrapped

Frontiers = tuple[Tensor, ...]


def bfs_nodes_generator(graph: Graph, source: Any, reverse: bool = False) -> Frontiers:
    """Tensors of the nodes ``source`` (one or several), of those one edge away, and so on.

    With ``reverse``, this and every other traversal go against the edges.
    """
    sizes, nodes, _ = breadth_first(_csr(graph, reverse), host_nodes(graph, source), as_edges=False)
    return _frontiers(sizes, nodes, graph.device, graph.idtype)


def bfs_edges_generator(graph: Graph, source: Any, reverse: bool = False) -> Frontiers:
    """The edges by which ``bfs_nodes_generator`` reaches each frontier after the first."""
    sizes, edges, _ = breadth_first(_csr(graph, reverse), host_nodes(graph, source), as_edges=True)
    return _frontiers(sizes, edges, graph.device, graph.idtype)


def topological_nodes_generator(graph: Graph, reverse: bool = False) -> Frontiers:
    """All nodes, each in the first frontier after its predecessors. A cycle is an error.

    With ``reverse``, each comes after its successors.
    """
    sizes, nodes, _ = topological(_csr(graph, reverse))
    if stuck := graph.num_nodes() - sum(sizes):
        raise DGLError(f"there is no topological order: {stuck} nodes are on or behind a cycle")
    return _frontiers(sizes, nodes, graph.device, graph.idtype)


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
    csr, sources = _csr(graph, reverse), host_nodes(graph, source)
    sizes, ids, labels = depth_first(csr, sources, has_reverse_edge, has_nontree_edge)
    edges = _frontiers(sizes, ids, graph.device, graph.idtype)
    return (edges, _frontiers(sizes, labels, graph.device, torch.int64)) if return_labels else edges


def _csr(g: Graph, reverse: bool) -> Csr:
    adjacency = only_relation(g, "a traversal").adjacency
    check_room_for_ids(adjacency.num_src, "a traversal")
    return adjacency.csr("v" if reverse else "u")


def host_nodes(g: Graph, nodes: Any) -> Tensor:
    """A user's nodes, checked and where native code can read them."""
    ids = unwrapped(rows_of(g._nodes[0], nodes))
    return ids if ids.is_cpu else build_for_cache(ids.cpu)


def _frontiers(
    sizes: list[int], ids: bytearray, device: torch.device, dtype: torch.dtype
) -> Frontiers:
    return torch.from_numpy(np.frombuffer(ids, np.int64)).to(device, dtype).split_with_sizes(sizes)
