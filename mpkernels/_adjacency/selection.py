"""Finding and renumbering a part of a graph, at a cost that follows the part and not the whole."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency


def first_seen(parts: Sequence[Tensor], count: int) -> Tensor:
    """The distinct ids among ``parts``, all below ``count``, in the order of first appearance."""
    ids = torch.cat(list(parts)).long()
    places = torch.arange(len(ids), device=ids.device)
    # Never filled, since only the slots that are written get read.
    first = places.new_empty(count).scatter_reduce_(0, ids, places, "amin", include_self=False)
    return ids[first.index_select(0, ids) == places].int()


def complement(ids: Tensor, count: int) -> Tensor:
    """The ids below ``count`` that are not among ``ids``, in order."""
    kept = torch.ones(count, dtype=torch.bool, device=ids.device).index_fill_(0, ids.long(), False)
    return kept.nonzero().squeeze(1)


class Numbering:
    """New ids for some of ``count`` nodes: their places in ``ids``.

    It is a sparse set: the table from old ids to new is never cleared, and an entry counts only
    if ``ids`` points back at it.
    """

    __slots__ = ("_table", "ids")

    def __init__(self, ids: Tensor, count: int) -> None:
        self.ids = ids
        places = torch.arange(len(ids), dtype=torch.int32, device=ids.device)
        self._table = places.new_empty(count).index_copy_(0, ids.long(), places)

    def of(self, nodes: Tensor) -> Tensor:
        """The new ids of ``nodes``, which must all have one."""
        with torch.inference_mode(False):
            return self._table.index_select(0, nodes)

    def has(self, nodes: Tensor) -> Tensor:
        """Whether each of ``nodes`` has a new id."""
        if not len(self.ids):
            return torch.zeros_like(nodes, dtype=torch.bool)
        return self.ids.index_select(0, self.of(nodes).clamp_(0, len(self.ids) - 1)) == nodes

    def repeated(self) -> Tensor:
        """The ids that were given more than once."""
        return self.ids[self.of(self.ids) != torch.arange(len(self.ids), device=self.ids.device)]


def renumbered(adjacency: Adjacency, sources: Numbering, destinations: Numbering) -> Adjacency:
    """The same edges between the new ids, which all of their ends must have."""
    src, dst = sources.of(adjacency.src), destinations.of(adjacency.dst)
    return Adjacency(src, dst, len(sources.ids), len(destinations.ids))
