"""Regroups edges by type, so that a type's weight is applied once a node and not once an edge."""

from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._backends.contraction import End
from mpkernels._primitives.matmul import ByType
from mpkernels._tracing import build_for_cache, is_exported


class TypedEdges(NamedTuple):
    """Each node at one end, split into a copy for each type of edge that it has."""

    types: Tensor
    copies: ByType
    adjacency: Adjacency  # The same edges, with the copies at that end.

    @property
    def _adjacency(self) -> Adjacency:
        """What ops ask of a graph."""
        return self.adjacency


def split_by_type(adjacency: Adjacency, end: End, types: Tensor, count: int) -> TypedEdges:
    """Splits the nodes at ``end``, given checked ``types``.

    The graph keeps the last result, since each layer and each epoch tends to bring the same types.
    """
    if is_exported():
        return _split_evenly(adjacency, end, types, count)
    last = adjacency.cached(_last_splits, count)
    kept = last.get(end)
    if kept is None or not torch.equal(kept.types, types):
        kept = last[end] = build_for_cache(_split, adjacency, end, types, count)
    return kept


def _last_splits(adjacency: Adjacency, count: int) -> dict[End, TypedEdges]:
    return {}


def _split(adjacency: Adjacency, end: End, types: Tensor, count: int) -> TypedEdges:
    src, dst, total = adjacency.src, adjacency.dst, adjacency.count(end)
    keys = types.long() * total + (src if end == "u" else dst)
    keys, copy_ids = keys.unique(return_inverse=True)
    starts = torch.searchsorted(keys, total * torch.arange(count + 1, device=keys.device))
    nodes = (keys % max(total, 1)).int()
    return _typed(adjacency, end, types, copy_ids.int(), nodes, starts.diff().tolist())


def _split_evenly(adjacency: Adjacency, end: End, types: Tensor, count: int) -> TypedEdges:
    """A copy of every node for every type, so that no size depends on the ids."""
    total = adjacency.count(end)
    copy_ids = types * total + (adjacency.src if end == "u" else adjacency.dst)
    nodes = torch.arange(total, dtype=torch.int32, device=types.device).repeat(count)
    return _typed(adjacency, end, types, copy_ids, nodes, [total] * count)


def _typed(
    adjacency: Adjacency, end: End, types: Tensor, ids: Tensor, nodes: Tensor, lengths: list[int]
) -> TypedEdges:
    """From the copy that each edge has at ``end``, each copy's node, and each type's copies."""
    segments, total = Segments(lengths, nodes.device), adjacency.count(end)
    if end == "u":
        split = Adjacency(ids, adjacency.dst, segments.total, adjacency.num_dst)
    else:
        split = Adjacency(adjacency.src, ids, adjacency.num_src, segments.total)
    return TypedEdges(types, ByType(segments, Adjacency(nodes, nodes, total, total)), split)
