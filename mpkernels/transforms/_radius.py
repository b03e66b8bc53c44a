"""Graphs from the points within a distance of each other."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import as_real, check_choice
from mpkernels._backends.cpu import small_graphs
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.queries import key_pairs, pair_keys
from mpkernels._limits import check_count, check_room, check_room_for_ids
from mpkernels._structure.rewiring import connect, homogeneous_parts
from mpkernels.transforms._points import block_size, checked_points, is_small, kd_tree, suits_tree

_COMPUTE_MODES = (
    "donot_use_mm_for_euclid_dist",
    "use_mm_for_euclid_dist",
    "use_mm_for_euclid_dist_if_necessary",
)

_SAMPLE = 256
"""The number of edges is estimated from a sample of about this many points."""


def radius_graph(
    x: Tensor,
    r: float,
    p: float = 2,
    self_loop: bool = False,
    compute_mode: str = "donot_use_mm_for_euclid_dist",
    get_distances: bool = False,
) -> Any:
    """The graph with edges both ways between the rows of ``x`` that are at most ``r`` apart.

    Distance is the ``p``-norm, and ``compute_mode`` goes to ``torch.cdist`` where that is
    used. With ``self_loop``, each point has an edge to itself. Edges are sorted by source and
    destination. With ``get_distances``, their lengths come back too, with shape ``(num_edges, 1)``
    and a gradient to ``x``.
    """
    points = checked_points(x, (2,))
    check_choice("compute_mode", compute_mode, _COMPUTE_MODES)
    r, p = as_real(r, "r"), as_real(p, "p")
    if not (r > 0 and p >= 0):
        raise DGLError(f"r must be above 0 and p at least 0, but got r={r} and p={p}")
    count, fixed = x.shape[0], points.detach()
    if p == 2 and is_small(fixed, count):
        adjacency = Adjacency(*small_graphs.radius_graph(fixed, r, self_loop), count, count)
    # The tree raises distances to the power p, which would overflow.
    elif (1 <= p <= 4 or p == math.inf) and suits_tree(fixed, count):
        adjacency = connect(*_search_tree(fixed, r, p, self_loop), count, count)
    else:
        adjacency = connect(*_search_all_pairs(fixed, r, p, self_loop, compute_mode), count, count)
    g = DGLGraph._assemble(*homogeneous_parts(adjacency, {}), torch.int64)
    if not get_distances:
        return g
    lengths = _distances(points, adjacency.src, adjacency.dst, p).unsqueeze(1)
    return g, lengths.to(x.dtype) if x.is_floating_point() else lengths


def _check_edges(count: int, points: Tensor) -> None:
    check_count(count, "edges")
    check_room_for_ids(count, f"{count} edges", points.device)


def _distances(points: Tensor, src: Tensor, dst: Tensor, p: float) -> Tensor:
    nbytes = len(src) * points.shape[1] * points.itemsize
    check_room(3 * nbytes, "the distances", points.device)  # both ends, and their difference
    offsets = points.index_select(0, src) - points.index_select(0, dst)
    if not offsets.requires_grad:
        return vector_norm(offsets, p, 1)
    apart = offsets.any(1)  # a norm's second derivative at 0 is NaN, which would spread
    return vector_norm(offsets.where(apart[:, None], 1), p, 1) * apart


def _search_tree(points: Tensor, r: float, p: float, self_loop: bool) -> tuple[Tensor, Tensor]:
    # The tree computes in float64. Pairs at the boundary are checked again in the points' dtype.
    tree, reach = kd_tree(points), r * (1 + 1e-5)
    if (step := len(points) // _SAMPLE) > 8:  # SciPy's list of pairs grows until memory is gone.
        degrees = tree.query_ball_point(tree.data[::step], reach, p, return_length=True)
        _check_edges(step * degrees.sum(), points)
    pairs = tree.query_pairs(reach, p, output_type="ndarray")
    low, high = torch.from_numpy(pairs).unbind(1)
    near = _distances(points, low, high, p) <= r
    low, high = low[near], high[near]
    loops = torch.arange(len(points) if self_loop else 0, device=points.device)
    keys = pair_keys(torch.cat([low, high, loops]), torch.cat([high, low, loops]))
    return key_pairs(keys.sort().values)


def _search_all_pairs(
    points: Tensor, r: float, p: float, self_loop: bool, compute_mode: str
) -> tuple[Tensor, Tensor]:
    rows, blocks, found = math.ceil(block_size(points) / len(points)), [], 0
    for row in range(0, len(points), rows):
        near = torch.cdist(points[row : row + rows], points, p, compute_mode) <= r
        near.diagonal(row).fill_(bool(self_loop))
        blocks.append(near.nonzero())
        if row:
            blocks[-1][:, 0] += row
        _check_edges(found := found + blocks[-1].shape[0], points)
    src, dst = torch.cat(blocks).unbind(1)
    return src, dst
