"""First-dimension concat: many adjacencies as the diagonal blocks of one, and back."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Deferred
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._backends import backend_for, cpu
from mpkernels._backends.contraction import OTHER_END, End
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._limits import check_count
from mpkernels._torch import InferenceMode

_EDGES_WORTH_TENSORS = 4096
"""Parts with fewer edges, on average, keep packed CSRs, or on a GPU are sorted together."""


def concat_offsets(offsets: Sequence[Tensor], rows: list[int], entries: list[int]) -> Tensor:
    """The offsets of the CSR matrix whose rows are those of each part in turn."""
    # A part's last offset is the next one's first.
    lengths = [*rows[:-1], rows[-1] + 1]
    return backend_for(offsets[0].device).concat_shifted(offsets, lengths, entries)


class Concatenation(Deferred):
    """Adjacencies side by side, with node and edge ids shifted past those of earlier parts.

    Its CSR is the concat of the parts' CSRs, which they keep for later batches. A model that only
    aggregates reads nothing but the CSRs, so the ids are joined on first use.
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
        self.formats = parts[0].formats
        self._parts: list[Adjacency] = parts
        self._nodes, self._edges = {"u": sources, "v": destinations}, edges

    def _build_end(self, end: End) -> Tensor:
        ids = [part.src if end == "u" else part.dst for part in self._parts]
        return self._concat_ids(ids, self._nodes[end])

    def _build_csr(self, end: End) -> Csr:
        are_small = self.num_edges < _EDGES_WORTH_TENSORS * len(self._parts)
        if are_small and not all(end in part.csrs for part in self._parts):
            if backend_for(self.device) is not cpu:
                return super()._build_csr(end)
            packed = [part.packed_csrs.get(end) or part.pack_csr(end) for part in self._parts]
            return cpu.structure.concat_packed(packed, self.count(end), self.num_edges)
        offsets, neighbours, edge_ids = zip(*[part.csr(end) for part in self._parts], strict=True)
        return Csr(
            concat_offsets(offsets, self._nodes[end].lengths, self._edges.lengths),
            self._concat_ids(neighbours, self._nodes[OTHER_END[end]]),
            self._concat_ids(edge_ids, self._edges),
        )

    def _concat_ids(self, ids: Sequence[Tensor], of: Segments) -> Tensor:
        """Each part's id for each edge, shifted past the ids of the earlier parts."""
        return backend_for(self.device).concat_shifted(ids, self._edges.lengths, of.lengths)


def split(
    adjacency: Adjacency, sources: Segments, destinations: Segments, edges: Segments
) -> list[Adjacency]:
    """The diagonal blocks of an adjacency. An edge outside its block is an error."""

    def local(ids: Tensor, nodes: Segments) -> Sequence[Tensor]:
        with InferenceMode(False):
            shifted = ids - edges.spread(nodes.offsets.int())
            outside = (shifted < 0) | (shifted >= edges.spread(nodes.offsets.diff()))
            if outside.any():
                edge = int(outside.nonzero()[0])
                raise DGLError(
                    f"the batch sizes put edge {edge} in member {int(edges.owners[edge])}, "
                    f"but its node {int(ids[edge])} in another"
                )
            # Views would let one block keep the ids of all.
            return torch.ops.aten.split_with_sizes_copy(shifted, edges.lengths)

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
