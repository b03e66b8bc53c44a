"""First-dimension concat: many adjacencies as the diagonal blocks of one, and back."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Deferred
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import OTHER_END, End
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._limits import check_count, check_room_for_ids


def concat_offsets(offsets: Sequence[Tensor], rows: list[int], entries: list[int]) -> Tensor:
    """The offsets of the CSR matrix whose rows are those of each part in turn."""
    # A part's last offset is the next one's first.
    lengths = [*rows[:-1], rows[-1] + 1]
    return backend_for(offsets[0].device).concat_shifted(offsets, lengths, entries)


def _split_offsets(offsets: Tensor, rows: Segments, entries: Segments) -> Sequence[Tensor]:
    """The inverse of ``concat_offsets``."""
    slots = Segments([length + 1 for length in rows.lengths], rows.device)
    positions = torch.arange(slots.total, device=slots.device) - slots.owners
    local = offsets.index_select(0, positions) - slots.spread(entries.offsets)
    return local.split_with_sizes(slots.lengths)


def _shifts(ids: Segments, edges: Segments) -> Tensor:
    """For each edge, the first of the ``ids`` that belong to its part."""
    return edges.spread(ids.offsets.int())


class Concatenation(Deferred):
    """Adjacencies side by side, with node and edge ids shifted past those of earlier parts.

    Its CSR is the concat of the parts' CSRs. Parts that lack one are sorted together and keep
    their share, so no later batch sorts them again. A model that only aggregates reads nothing
    but the CSRs, so the ids are joined on first use.
    """

    def __init__(self, members: Sequence[Adjacency]) -> None:
        parts = list(members)
        if Concatenation in map(type, members):
            parts = [
                p for m in members for p in (m._parts if isinstance(m, Concatenation) else [m])
            ]
        device = parts[0].device
        sources = Segments([part.num_src for part in parts], device)
        destinations = Segments([part.num_dst for part in parts], device)
        edges = Segments([part.num_edges for part in parts], device)
        check_count(max(sources.total, destinations.total), "the nodes of a batch")
        check_count(edges.total, "the edges of a batch")
        self._set_counts((sources.total, destinations.total, edges.total), device)
        self._parts: list[Adjacency] = parts
        self._nodes, self._edges = {"u": sources, "v": destinations}, edges

    def _build_end(self, end: End) -> Tensor:
        ids = [part.src if end == "u" else part.dst for part in self._parts]
        return self._concat_ids(ids, self._nodes[end])

    def _build_csr(self, end: End) -> Csr:
        unsorted = [part for part in self._parts if end not in part.csrs]
        if len(unsorted) == len(self._parts):
            return self._sort_and_share(end)
        if unsorted:
            Concatenation(unsorted)._sort_and_share(end)
        offsets, neighbours, edge_ids = zip(*[part.csrs[end] for part in self._parts], strict=True)
        rows, columns, edges = self._axes(end)
        return Csr(
            concat_offsets(offsets, rows.lengths, edges.lengths),
            self._concat_ids(neighbours, columns),
            self._concat_ids(edge_ids, edges),
        )

    def _concat_ids(self, ids: Sequence[Tensor], of: Segments) -> Tensor:
        """Each part's id for each edge, shifted past the earlier parts' share of the ids."""
        return backend_for(self.device).concat_shifted(ids, self._edges.lengths, of.lengths)

    def _sort_and_share(self, end: End) -> Csr:
        """Sorts all the parts in one call, and gives each its own CSR."""
        csr = super()._build_csr(end)
        rows, columns, edges = self._axes(end)
        check_room_for_ids(rows.total, "the CSRs of a batch's members", self.device)
        shares = map(
            Csr,
            _split_offsets(csr.offsets, rows, edges),
            (csr.neighbours - _shifts(columns, edges)).split_with_sizes(edges.lengths),
            (csr.edge_ids - _shifts(edges, edges)).split_with_sizes(edges.lengths),
        )
        for part, share in zip(self._parts, shares, strict=True):
            part.csrs.setdefault(end, share)
        return csr

    def _axes(self, end: End) -> tuple[Segments, Segments, Segments]:
        """How the rows, columns and entries of a CSR divide among the parts."""
        return self._nodes[end], self._nodes[OTHER_END[end]], self._edges


def split(
    adjacency: Adjacency, sources: Segments, destinations: Segments, edges: Segments
) -> list[Adjacency]:
    """The diagonal blocks of an adjacency. An edge outside its block is an error."""

    def local(ids: Tensor, nodes: Segments) -> Sequence[Tensor]:
        with torch.inference_mode(False):
            shifted = ids - _shifts(nodes, edges)
            outside = (shifted < 0) | (shifted >= edges.spread(nodes.offsets.diff()))
            if outside.any():
                edge = int(outside.nonzero()[0])
                raise DGLError(
                    f"the batch sizes put edge {edge} in member {int(edges.owners[edge])}, "
                    f"but its node {int(ids[edge])} in another"
                )
            return shifted.split_with_sizes(edges.lengths)

    src, dst = local(adjacency.src, sources), local(adjacency.dst, destinations)
    return list(map(Adjacency, src, dst, sources.lengths, destinations.lengths))


def block(adjacency: Adjacency, sources: slice, destinations: slice, edges: slice) -> Adjacency:
    """One diagonal block, at a cost that follows its own size."""

    def local(ids: Tensor, nodes: slice) -> tuple[Tensor, int]:
        what = "the node ids of a member, counted from its first node,"
        return checked_ids(ids[edges] - nodes.start, nodes.stop - nodes.start, what)

    src, num_src = local(adjacency.src, sources)
    dst, num_dst = local(adjacency.dst, destinations)
    return Adjacency(src, dst, num_src, num_dst)
