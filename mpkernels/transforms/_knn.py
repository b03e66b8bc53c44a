"""Graphs from each point's nearest neighbours."""

import math
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import as_integer, check_choice
from mpkernels._backends.cpu import small_graphs
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, DGLWarning
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._structure.rewiring import connect, homogeneous_parts
from mpkernels.transforms._points import block_size, checked_points, is_small, kd_tree, suits_tree

_ALGORITHMS = ("bruteforce-blas", "bruteforce", "bruteforce-sharemem", "kd-tree", "nn-descent")


def knn_graph(
    x: Tensor,
    k: int,
    algorithm: str = "bruteforce-blas",
    dist: str = "euclidean",
    exclude_self: bool = False,
) -> DGLGraph:
    """The graph with an edge to each point from each of the ``k`` nearest to it.

    ``x`` has a row for each point or, with one more dimension in front, gives a batch of graphs.
    Edges are sorted by destination, and then nearest first. A point is its own nearest, unless
    ``exclude_self`` is set. ``dist`` is ``"euclidean"`` or ``"cosine"``. The search is always
    exact, and its method depends on the points' number and dimension. Any ``algorithm`` but the
    default only makes it compute in float64, which tells near ties apart.
    """
    points = checked_points(x, (2, 3))
    sets = Segments([x.shape[-2]] * math.prod(x.shape[:-2]), x.device)
    return _knn_graph(points.flatten(0, -2), k, sets, algorithm, dist, exclude_self)


def segmented_knn_graph(
    x: Tensor,
    k: int,
    segs: Any,
    algorithm: str = "bruteforce-blas",
    dist: str = "euclidean",
    exclude_self: bool = False,
) -> DGLGraph:
    """A batch of ``knn_graph``, for consecutive sets of points whose sizes are ``segs``."""
    points = checked_points(x, (2,))
    sets = Segments.checked(segs, len(x), x.device, "segs")
    return _knn_graph(points, k, sets, algorithm, dist, exclude_self)


def _knn_graph(
    points: Tensor, k: int, sets: Segments, algorithm: str, dist: str, exclude_self: bool
) -> DGLGraph:
    check_choice("algorithm", algorithm, _ALGORITHMS)
    check_choice("dist", dist, ("euclidean", "cosine"))
    skipped = int(bool(exclude_self))
    if (k := as_integer(k, "k")) + skipped < 1:
        raise DGLError(f"k must be at least {1 - skipped}, but got {k}")
    if k > (most := min(filter(None, sets.lengths)) - skipped):
        warnings.warn(f"a point set has too few points for k={k}, so k={most}", DGLWarning, 3)
        k = most
    count = len(points)
    check_count(count * k, "edges")
    check_room_for_ids(count * (k + 1), f"the {k} nearest of {count} points", points.device)

    points = points.detach() if algorithm == "bruteforce-blas" else points.detach().double()
    if dist == "cosine":
        points = functional.normalize(points, dim=1)
    if is_small(points, longest := max(sets.lengths)):
        src, dst = small_graphs.knn_graph(points, sets.lengths, k, exclude_self)
        adjacency = Adjacency(src, dst, count, count)
    else:
        search = _search_tree if suits_tree(points, longest) else _search_all_pairs
        src = search(points, sets, k + skipped)[:, skipped:].flatten()
        dst = torch.arange(count, dtype=torch.int32, device=points.device)[:, None].expand(count, k)
        adjacency = connect(src, dst.flatten(), count, count)
    nodes, relations = homogeneous_parts(adjacency, {})
    nodes[0].rows = sets
    relations[0].edges.rows = Segments([size * k for size in sets.lengths], sets.device)
    return DGLGraph._assemble(nodes, relations, torch.int64)


def _search_tree(points: Tensor, sets: Segments, k: int) -> Tensor:
    """For each point, the ids of the ``k`` nearest in its own set, starting with itself."""
    points = points.double()
    if len(sets.lengths) > 1:  # one more coordinate holds the sets apart, so one tree serves all
        gap = 4 * points.shape[1] * points.abs().max() + 1
        points = torch.cat([points, gap * sets.owners[:, None]], 1)
    tree = kd_tree(points)
    # In the tree's own order, each query finds in the cache what the last one read.
    found = tree.query(tree.data[tree.indices], k, workers=torch.get_num_threads())[1]
    own, nearest = torch.from_numpy(tree.indices), torch.from_numpy(found).view(-1, k)
    # A duplicate of a point may be ranked before the point itself. If so, they swap.
    nearest = torch.where(nearest == own[:, None], nearest[:, :1], nearest)
    nearest[:, 0] = own
    return torch.empty_like(nearest).index_copy_(0, own, nearest)


def _search_all_pairs(points: Tensor, sets: Segments, k: int) -> Tensor:
    """As ``_search_tree``. Sets of about one size are padded, and searched together."""
    if sets.count == 1:
        return _search_clouds(points[None], k)[0]
    starts = sets.offsets[:-1]
    if len(set(sets.lengths)) == 1:
        clouds = points.unflatten(0, (len(starts), -1))
        return _search_clouds(clouds, k).add_(starts[:, None, None]).flatten(0, 1)

    nearest = points.new_empty((len(points), k), dtype=torch.int64)
    sizes = sets.offsets.diff()
    for longest in {size.bit_length(): size for size in sorted(sets.lengths) if size}.values():
        chosen = (sizes <= longest) & (sizes >= 2 ** (longest.bit_length() - 1))
        first, size = starts[chosen, None], sizes[chosen, None]
        indices = torch.arange(longest, device=points.device)
        ids, real = first + indices % size, indices < size
        found = _search_clouds(points[ids], k, real) + first[:, None]
        nearest.index_copy_(0, ids[real], found[real])
    return nearest


def _search_clouds(clouds: Tensor, k: int, real: Tensor | None = None) -> Tensor:
    """Ranks the ``real`` points ``y`` for each ``x`` by ``|y|² - 2 x·y``, some rows at a time."""
    count, size, _ = clouds.shape
    clouds = clouds - clouds.mean(1, keepdim=True)  # far from 0, the terms would cancel
    norms = (clouds * clouds).sum(2)
    if real is not None:
        norms = norms.where(real, math.inf)
    rows = max(block_size(clouds) // size, 64)
    together = max(rows // size, 1)

    blocks = []
    scores = clouds.new_empty(0)  # out= reuses the memory, and keeps autocast away
    for first in range(0, count, together):
        some, their_norms = clouds[first : first + together], norms[first : first + together, None]
        for row in range(0, size, rows):
            queries = some[:, row : row + rows]
            torch.baddbmm(their_norms, queries, some.mT, alpha=-2, out=scores.resize_(0))
            scores.diagonal(row, 1, 2).fill_(-math.inf)
            blocks.append(_lowest(scores, k).flatten(0, 1))
    return torch.cat(blocks).view(count, size, k)


def _lowest(scores: Tensor, k: int) -> Tensor:
    """The indices of the ``k`` lowest scores in each row, lowest first.

    They lie in the ``k`` groups of scores with the lowest minima. Minima are vectorised and
    ``topk`` is not, so two short calls of it beat a long one.
    """
    size = scores.shape[2]
    members = math.isqrt(size // k)
    if members < 3:
        return scores.topk(k, largest=False).indices
    groups = size // members
    grouped = members * groups
    minima = scores[..., :grouped].unflatten(2, (members, groups)).amin(2)
    best = minima.topk(k, largest=False, sorted=False).indices
    strides = torch.arange(0, grouped, groups, device=scores.device)
    indices = (best.unsqueeze(2) + strides[:, None]).flatten(2)
    if grouped < size:
        rest = torch.arange(grouped, size, device=scores.device)
        indices = torch.cat([indices, rest.expand(*scores.shape[:2], -1)], 2)
    return indices.gather(2, scores.gather(2, indices).topk(k, largest=False).indices)
