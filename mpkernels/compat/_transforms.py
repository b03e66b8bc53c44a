"""Functions that DGL keeps beside its transforms, and leaves out of its reference."""

import warnings
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import at_least, check_choice
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, DGLWarning
from mpkernels.transforms._points import checked_points, kd_tree


def pairwise_squared_distance(x: Tensor) -> Tensor:
    squares = x.square().sum(-1)
    return squares[..., None] + squares[..., None, :] - 2 * x @ x.mT


def knn(
    k: int,
    x: Tensor,
    x_segs: Any,
    y: Tensor | None = None,
    y_segs: Any = None,
    algorithm: str = "bruteforce",
    dist: str = "euclidean",
) -> Tensor:
    """A row of ids in ``y``, and below each the id of one of its ``k`` nearest points in ``x``.

    Set i of ``y`` is searched for in set i of ``x``. The search is exact with any ``algorithm``.
    """
    check_choice("dist", dist, ("euclidean", "cosine"))
    clouds = _clouds(x, x_segs, "x_segs", dist)
    queries = clouds if y is None else _clouds(y, y_segs, "y_segs", dist)
    if len(queries) != len(clouds) or queries[0].shape[1] != x.shape[1]:
        raise DGLError("x and y must have as many sets, and as many coordinates")
    if (k := at_least(1, k, "k")) > (most := min(map(len, clouds))):
        warnings.warn(f"a point set has too few points for k={k}, so k={most}", DGLWarning, 2)
        k = at_least(1, most, "the size of each set of x")
    nearest, start = [], 0
    for cloud, points in zip(clouds, queries, strict=True):
        nearest.append(torch.from_numpy(kd_tree(cloud).query(points, k)[1]).view(-1, k) + start)
        start += len(cloud)
    found = torch.cat(nearest)
    owners = torch.arange(len(found), device="cpu").repeat_interleave(k)
    return torch.stack([owners, found.flatten()]).to(x.device)


def _clouds(x: Tensor, segs: Any, name: str, dist: str) -> tuple[Tensor, ...]:
    points = checked_points(x, (2,)).detach().double().cpu()
    if dist == "cosine":
        points = torch.nn.functional.normalize(points, dim=1)
    return points.split(list(Segments.checked(segs, len(x), x.device, name).lengths))


def reorder_nodes(g: DGLGraph, new_node_ids: Any) -> DGLGraph:
    """The structure in which node i has become ``new_node_ids[i]``, with the field ``orig_id``."""
    new_ids = as_integers(new_node_ids, "new_node_ids").to(g.device)
    in_order, old_ids = new_ids.sort()
    if not in_order.equal(g.nodes().to(in_order)):
        raise DGLError(f"new_node_ids must have each id below {g.num_nodes()} once")
    ends = tuple(new_ids[ids] for ids in g.edges())
    result = graph(ends, num_nodes=len(new_ids), idtype=g.idtype)
    result.ndata["orig_id"] = old_ids
    return result
