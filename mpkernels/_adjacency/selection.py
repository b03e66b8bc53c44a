"""Selecting edges and renumbering nodes, at a cost that does not grow with the whole graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import End
from mpkernels._backends.cpu.sampling import Renumbering, induced_edges
from mpkernels._limits import check_count, check_room, check_room_for_ids
from mpkernels._torch import InferenceMode
from mpkernels._tracing import build_for_cache, unwrapped


class Edges(NamedTuple):
    """Some edges of an adjacency: their ids, and their ends as private int32 tensors."""

    ids: Tensor
    src: Tensor
    dst: Tensor

    @classmethod
    def by_id(cls, adjacency: Adjacency, ids: Tensor) -> Edges:
        return cls(ids, adjacency.src.index_select(0, ids), adjacency.dst.index_select(0, ids))

    @classmethod
    def at(cls, adjacency: Adjacency, end: End, nodes: Tensor, relabel: bool = False) -> Edges:
        """The CSR rows of ``nodes``. With ``relabel``, their ``end`` is a position in ``nodes``."""
        offsets, neighbours, edge_ids = adjacency.csr(end)
        if nodes.shape[0] == 1:  # a fast path for programs that go through a graph node by node
            node = int(nodes)
            places = torch.arange(*offsets[node : node + 2].tolist(), device=nodes.device)
            near = torch.full_like(places, 0 if relabel else node, dtype=torch.int32)
        else:
            rows, places = csr_entries(offsets, nodes)
            near = rows if relabel else nodes.int().index_select(0, rows)
        far = neighbours.index_select(0, places)
        return cls(edge_ids.index_select(0, places), *((near, far) if end == "u" else (far, near)))

    @classmethod
    def among(cls, adjacency: Adjacency, sources: Tensor, targets: Tensor) -> Edges:
        """The edges from ``sources`` to the distinct ``targets``, by position in those."""
        if sources.is_cpu:
            ends = (unwrapped(ids.int().contiguous()) for ids in (sources, targets))
            return cls(
                *build_for_cache(induced_edges, adjacency.csr("u"), *ends, adjacency.num_dst)
            )
        leaving = cls.at(adjacency, "u", sources, relabel=True)
        _, (_, dst) = renumber([targets, leaving.dst], adjacency.num_dst)
        return leaving._replace(dst=dst).where(dst < targets.shape[0])

    def where(self, mask: Tensor) -> Edges:
        places = mask.nonzero().squeeze(1)
        return Edges(*[column.index_select(0, places) for column in self])

    def between(self, num_src: int, num_dst: int) -> Adjacency:
        ends = self.src, self.dst
        if torch.is_inference_mode_enabled():  # A graph must be usable in training afterwards.
            with InferenceMode(False):
                ends = self.src.clone(), self.dst.clone()
        return Adjacency(*ends, num_src, num_dst)


def csr_entries(
    offsets: Tensor, rows: Tensor, what: str = "the edges found"
) -> tuple[Tensor, Tensor]:
    """``concat_ranges`` of the positions that each of ``rows`` has in a CSR."""
    return concat_ranges(offsets.index_select(0, rows), offsets[1:].index_select(0, rows), what)


def concat_ranges(starts: Tensor, stops: Tensor, what: str) -> tuple[Tensor, Tensor]:
    """For every ``j`` in ``range(starts[i], stops[i])``, in order: ``i`` and ``j``, as int32."""
    lengths = stops - starts
    total = int(lengths.sum())
    check_count(total, what)
    check_room_for_ids(total, what, starts.device)
    owners = torch.repeat_interleave(lengths.int(), output_size=total)
    places = (stops - lengths.cumsum(0)).int().index_select(0, owners)
    return owners, places.add_(torch.arange(total, dtype=torch.int32, device=places.device))


def complement(ids: Tensor, count: int) -> Tensor:
    """The ids below ``count`` that are not among ``ids``, in order."""
    check_room(count * torch.int64.itemsize, "the ids that remain", ids.device)
    kept = torch.ones(count, dtype=torch.bool, device=ids.device).index_fill_(0, ids.long(), False)
    return kept.nonzero().squeeze(1)


def renumber(parts: Sequence[Tensor], count: int) -> tuple[Tensor, Sequence[Tensor]]:
    """The distinct ids in ``parts`` by first appearance, and each part as positions among those.

    The ids must be below ``count``, which nothing checks again. All results are int32.
    """
    implementation = _renumber_natively if parts[0].is_cpu else _renumber_with_torch
    return build_for_cache(implementation, list(map(unwrapped, parts)), count)


def _renumber_natively(parts: list[Tensor], count: int) -> tuple[Tensor, Sequence[Tensor]]:
    renumbering = Renumbering(count, sum([ids.shape[0] for ids in parts]))
    new_ids = [renumbering.number(ids.int().contiguous()) for ids in parts]
    return renumbering.old_ids(), new_ids


def _renumber_with_torch(parts: list[Tensor], count: int) -> tuple[Tensor, Sequence[Tensor]]:
    ids = torch.cat(parts).long()
    places = torch.arange(ids.shape[0], device=ids.device)
    # The table is not initialised, since only the entries that are written get read.
    table = places.new_empty(count).scatter_reduce_(0, ids, places, "amin", include_self=False)
    first = table.index_select(0, ids)
    is_new = first == places
    new_ids = is_new.cumsum(0, dtype=torch.int32) - 1
    by_part = first.split([part.shape[0] for part in parts])
    return ids.masked_select(is_new).int(), [new_ids.index_select(0, part) for part in by_part]
