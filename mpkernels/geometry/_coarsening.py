"""Farthest points and greedy matching. They run on the host for every device."""

import numpy as np
import torch
from torch import Tensor

from mpkernels._arguments import as_integer, at_least
from mpkernels._backends.cpu.geometry import farthest_points, match_neighbours
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.rows import describe
from mpkernels._limits import check_count, check_room, check_room_for_ids
from mpkernels._random import next_key
from mpkernels._structure.neighbour_sampling import host_csr
from mpkernels._structure.rewiring import only_relation
from mpkernels._tensors import check_values


def farthest_point_sampler(pos: Tensor, npoints: int, start_idx: int | None = None) -> Tensor:
    """The indices of ``npoints`` points of each cloud, each the farthest from those before it.

    ``pos`` has the shape ``(clouds, points, coordinates)``, and the result ``(clouds, npoints)``.
    Each cloud starts at ``start_idx``, or at a random point. Ties go to the lowest index, so a
    cloud with too few distinct points ends in zeros.
    """
    check_values(pos, "pos")
    if pos.dim() != 3 or pos.is_complex():
        raise DGLError(f"pos must be real, of shape (clouds, points, width), not {describe(pos)}")
    num_clouds, num_points, _ = pos.shape
    check_count(num_points, "the points of a cloud")
    if (count := at_least(0, npoints, "npoints")) > num_points:
        raise DGLError(f"npoints is {count}, but a cloud has only {num_points} points")
    if start_idx is not None and not 0 <= as_integer(start_idx, "start_idx") < num_points:
        raise DGLError(f"start_idx must be at least 0 and below {num_points}, but got {start_idx}")
    if count == 0:
        return torch.empty((num_clouds, 0), dtype=torch.int64, device=pos.device)
    is_narrow = pos.is_floating_point() and pos.dtype != torch.float64
    dtype = torch.float32 if is_narrow else torch.float64
    check_room(3 * (pos.numel() + num_clouds * num_points) * dtype.itemsize, "copies of pos")
    points = _on_host(pos, dtype)
    if not (is_finite := np.isfinite(points.numpy())).all():
        cloud, point, _ = np.argwhere(~is_finite)[0]
        raise DGLError(f"pos must be finite, but point {point} of cloud {cloud} is not")
    if start_idx is None:
        starts = np.random.default_rng(next_key()).integers(num_points, size=num_clouds)
    else:
        starts = np.full(num_clouds, int(start_idx))
    return farthest_points(points, torch.from_numpy(starts), count).to(pos.device)


def neighbor_matching(
    graph: DGLGraph, e_weights: Tensor | None = None, relabel_idx: bool = True
) -> Tensor:
    """Each node's cluster, which is the node alone or with one neighbour, as in METIS and Graclus.

    The nodes take turns in random order. Each free one takes a free successor: the one with the
    largest ``e_weights``, or without weights a random one. So each edge should have its
    reverse. Clusters are numbered from 0, or without ``relabel_idx`` named by their lower node.
    """
    adjacency = only_relation(graph, "neighbor_matching").adjacency
    check_room_for_ids(adjacency.num_src, "matching the nodes")
    weights = None if e_weights is None else _checked_weights(e_weights, adjacency.num_edges)
    labels = match_neighbours(host_csr(adjacency, "u"), weights, next_key())
    if not relabel_idx:
        return labels.to(graph.device, graph.idtype)
    is_lower = labels == torch.arange(len(labels), dtype=labels.dtype, device=labels.device)
    return is_lower.cumsum(0).sub_(1).index_select(0, labels).to(graph.device)


def _checked_weights(weights: Tensor, num_edges: int) -> Tensor:
    check_values(weights, "e_weights")
    if weights.shape not in ((num_edges,), (num_edges, 1)) or weights.is_complex():
        raise DGLError(
            f"e_weights must be a real number for each of the {num_edges} edges, "
            f"not {describe(weights)}"
        )
    weights = _on_host(weights, torch.float64).view(num_edges)
    if not (is_valid := weights.numpy() >= 0).all():
        edge = int(is_valid.argmin())
        raise DGLError(f"e_weights must be at least 0, but edge {edge} has {weights[edge].item()}")
    return weights


def _on_host(values: Tensor, dtype: torch.dtype) -> Tensor:
    """A copy, so that the native code reads what was checked."""
    return values.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
