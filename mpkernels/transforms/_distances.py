"""Distances in a graph, counted in edges."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import as_integer
from mpkernels._backends.cpu.traversal import shortest_paths
from mpkernels._dglgraph import DGLGraph
from mpkernels._limits import check_room, check_room_for_ids
from mpkernels._structure.rewiring import only_relation
from mpkernels._structure.traversal import host_nodes
from mpkernels._tracing import outside_transforms


def shortest_dist(g: DGLGraph, root: int | None = None, return_paths: bool = False) -> Any:
    """How many edges lead from ``root`` to each node, or -1 if none do, as int64.

    With no ``root``, there is a row for each node. With ``return_paths``, the edge ids of one
    shortest path for each pair come back too, in one more dimension that is padded with -1.
    """
    adjacency = only_relation(g, "shortest_dist").adjacency
    count = adjacency.num_src
    if root is None:
        check_room(count**2 * torch.int64.itemsize, "the distances of all pairs of nodes")
    roots = host_nodes(g, range(count) if root is None else root)
    found = [x.to(g.device) for x in _search(adjacency, roots, return_paths)]
    if root is not None and roots.shape[0] == 1:
        found = [x[0] for x in found]
    return tuple(found) if return_paths else found[0]


def double_radius_node_labeling(g: DGLGraph, src: int, dst: int) -> Tensor:
    """SEAL's int64 label for each node, which numbers its pair of distances to ``src`` and ``dst``.

    Edges count both ways, and a path to either node avoids the other. Those two get 1, and nodes
    that cannot reach both get 0.
    """
    adjacency = only_relation(g, "double_radius_node_labeling").adjacency
    src, dst = as_integer(src, "src"), as_integer(dst, "dst")
    roots, count = host_nodes(g, [src, dst]), adjacency.num_src
    u, v = torch.cat([adjacency.src, adjacency.dst]), torch.cat([adjacency.dst, adjacency.src])
    # An edge into either root becomes a loop, so no path goes through them.
    around = Adjacency(u, torch.where((v == src) | (v == dst), u, v), count, count)
    first, second = _search(around, roots, False)[0].to(g.device)
    nearer, total = torch.minimum(first, second), first + second
    labels = torch.where(nearer < 0, 0, 1 + nearer + (total // 2) * ((total - 1) // 2))
    labels[src] = labels[dst] = 1
    return labels


def _search(adjacency: Adjacency, roots: Tensor, with_paths: bool) -> list[Tensor]:
    check_room_for_ids(adjacency.num_src, "a search for shortest paths")
    with outside_transforms():
        return shortest_paths(adjacency.csr("u"), roots, with_paths)
