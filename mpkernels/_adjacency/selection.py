"""Finding and renumbering a part of a graph, at a cost that follows the part and not the whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import End
from mpkernels._limits import check_count, check_room, check_room_for_ids


class Edges(NamedTuple):
    """Some edges of an adjacency: their ids, and their ends as private int32 tensors."""

    ids: Tensor
    src: Tensor
    dst: Tensor

    @classmethod
    def by_id(cls, adjacency: Adjacency, ids: Tensor) -> Edges:
        return cls(ids, adjacency.src.index_select(0, ids), adjacency.dst.index_select(0, ids))

    @classmethod
    def at(cls, adjacency: Adjacency, end: End, nodes: Tensor) -> Edges:
        """Those whose ``end`` is each of ``nodes`` in turn. They are read off the CSR in runs."""
        offsets, neighbours, edge_ids = adjacency.csr(end)
        if nodes.shape[0] == 1:  # programs that walk a graph node by node
            node = int(nodes)
            places = torch.arange(*offsets[node : node + 2].tolist(), device=nodes.device)
            near = torch.full_like(places, node, dtype=torch.int32)
        else:
            owners, places = runs(
                offsets.index_select(0, nodes), offsets[1:].index_select(0, nodes)
            )
            near = nodes.int().index_select(0, owners)
        far = neighbours.index_select(0, places)
        return cls(edge_ids.index_select(0, places), *((near, far) if end == "u" else (far, near)))

    def where(self, mask: Tensor) -> Edges:
        places = mask.nonzero().squeeze(1)
        return Edges(*[column.index_select(0, places) for column in self])

    def between(self, num_src: int, num_dst: int) -> Adjacency:
        ends = self.src, self.dst
        if torch.is_inference_mode_enabled():  # A graph must be usable in training afterwards.
            with torch.inference_mode(False):
                ends = self.src.clone(), self.dst.clone()
        return Adjacency(*ends, num_src, num_dst)

    def renumbered(self, sources: Numbering, destinations: Numbering) -> Adjacency:
        """These edges between the new ids, which all of their ends must have."""
        moved = Edges(self.ids, sources.of(self.src), destinations.of(self.dst))
        return moved.between(sources.ids.shape[0], destinations.ids.shape[0])


def runs(starts: Tensor, stops: Tensor, what: str = "the edges found") -> tuple[Tensor, Tensor]:
    """The places from each start up to its stop in turn, after the run of each. Both are int32."""
    lengths = stops - starts
    total = int(lengths.sum())
    check_count(total, what)
    check_room_for_ids(total, what, starts.device)
    owners = torch.repeat_interleave(lengths.int(), output_size=total)
    places = (stops - lengths.cumsum(0)).int().index_select(0, owners)
    return owners, places.add_(torch.arange(total, dtype=torch.int32, device=places.device))


def first_seen(parts: Sequence[Tensor], count: int) -> Tensor:
    """The distinct ids among ``parts``, all below ``count``, in the order of first appearance."""
    ids = torch.cat(list(parts)).long()
    places = torch.arange(ids.shape[0], device=ids.device)
    # Never filled, since only the slots that are written get read.
    first = places.new_empty(count).scatter_reduce_(0, ids, places, "amin", include_self=False)
    return ids.masked_select(first.index_select(0, ids) == places).int()


def complement(ids: Tensor, count: int) -> Tensor:
    """The ids below ``count`` that are not among ``ids``, in order."""
    check_room(count * torch.int64.itemsize, "the ids that remain", ids.device)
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
        places = torch.arange(ids.shape[0], dtype=torch.int32, device=ids.device)
        self._table = places.new_empty(count).index_copy_(0, ids.long(), places)

    def of(self, nodes: Tensor) -> Tensor:
        """The new ids of ``nodes``, which must all have one."""
        return self._table.index_select(0, nodes)

    def has(self, nodes: Tensor) -> Tensor:
        """Whether each of ``nodes`` has a new id."""
        if not self.ids.shape[0]:
            return torch.zeros_like(nodes, dtype=torch.bool)
        return self.ids.index_select(0, self.of(nodes).clamp_(0, self.ids.shape[0] - 1)) == nodes

    def repeated(self) -> int | None:
        """An id that was given more than once, if there is one."""
        found = self.of(self.ids)
        places = torch.arange(found.shape[0], dtype=torch.int32, device=found.device)
        return None if found.equal(places) else int(self.ids[found != places][0])
