"""The edges of one relation, in the user's order and grouped by either end."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import torch
from _mpkernels import PackedCsr
from torch import Tensor

from mpkernels._adjacency.handle import Handled, behind
from mpkernels._adjacency.streams import build_for_streams, wait_for_builds
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import OTHER_END, End, Side
from mpkernels._backends.cpu.structure import CACHED_BYTES, reorder_rows
from mpkernels._backends.edges import Csr, EdgeOrder
from mpkernels._errors import DGLError
from mpkernels._torch import in_transform
from mpkernels._tracing import build_for_cache, is_traced, outside_inference, unwrapped

_Cached = TypeVar("_Cached")

# Reordering rows costs about as much as one wide gather, and saves up to a third of each later one.
_GATHERS_BEFORE_REORDERING = 8


FORMATS = ("coo", "csr", "csc")


class Formats(NamedTuple):
    """Which sparse formats a user has ``allowed``, and which of them the edges were ``given`` in.

    They decide what is reported and saved. Kernels build whichever CSR they need.
    """

    allowed: tuple[str, ...] = FORMATS
    given: tuple[str, ...] = ("coo",)


class Adjacency(Handled):
    """An immutable list of edges from ``num_src`` sources to ``num_dst`` destinations.

    ``src`` and ``dst`` are contiguous int32 tensors that are in range and that no user holds:
    see ``checked_ids``. Kernels index with them unchecked, so only copies may be handed out.
    """

    formats = Formats()
    is_pinned = False  # An empty tensor never says that it is.

    def __init__(self, src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> None:
        self._set_counts((num_src, num_dst, src.shape[0]), src.device)
        if is_traced():
            self._given = torch.ops.mpkernels.adjacency(src, dst, num_src, num_dst)
        elif in_transform():
            src, dst = unwrapped(src), unwrapped(dst)
        self.src, self.dst = src, dst

    def _set_counts(self, counts: Sequence[int], device: torch.device) -> None:
        self.num_src, self.num_dst, self.num_edges = counts
        self.device = device
        self.csrs: dict[End, Csr] = {}
        self.packed_csrs: dict[End, PackedCsr] = {}
        self._orders: dict[End | None, EdgeOrder] = {}
        self._cache: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the caches."""
        return Adjacency, (self.src, self.dst, self.num_src, self.num_dst)

    def __setstate__(self, state: Any) -> None:
        """For pickles of version 0.1, which hold every attribute."""
        old = state[0] if isinstance(state, tuple) else state
        Adjacency.__init__(self, old["src"], old["dst"], old["num_src"], old["num_dst"])

    @property
    def counts(self) -> list[int]:
        return [self.num_src, self.num_dst, self.num_edges]

    def count(self, side: Side) -> int:
        """How many rows a field on this side has."""
        return self.num_src if side == "u" else self.num_dst if side == "v" else self.num_edges

    def csr(self, end: End) -> Csr:
        """The edges with a row for each source (``"u"``) or each destination (``"v"``)."""
        csr = self.csrs.get(end)
        if csr is None:
            csr = self.csrs.setdefault(end, build_for_streams(self.device, self._build_csr, end))
        wait_for_builds(self.device)
        return csr

    def _build_csr(self, end: End) -> Csr:
        rows, neighbours = (self.src, self.dst) if end == "u" else (self.dst, self.src)
        return backend_for(self.device).sort_edges(rows, neighbours, self.count(end))

    def pack_csr(self, end: End) -> PackedCsr:
        """The CSR in the form that only a batch on the CPU reads, which costs less to make."""
        ids = (self.src, self.dst) if end == "u" else (self.dst, self.src)
        packed = PackedCsr(*ids, self.num_edges, self.count(end), self.count(OTHER_END[end]))
        return self.packed_csrs.setdefault(end, packed)

    def cached(self, build: Callable[..., _Cached], *args: Hashable) -> _Cached:
        """``build(self, *args)``, kept. Later calls never wait for a GPU.

        The result must not refer to this adjacency, which would then be in a cycle.
        """
        key = build, *args
        if key not in self._cache:
            self._cache.setdefault(key, build_for_streams(self.device, build, self, *args))
        wait_for_builds(self.device)
        return self._cache[key]

    def order(self, end: End | None, gathered: int = 0) -> EdgeOrder:
        """The edges for a kernel: grouped by the node at ``end``, or for ``None`` as stored.

        A CPU kernel that ``gathered`` so many bytes from each neighbour takes rows in any order.
        """
        if gathered and end and gathered * self.count(OTHER_END[end]) > CACHED_BYTES:
            is_due = next(self.cached(_count_gathers, end)) >= _GATHERS_BEFORE_REORDERING
            if is_due and (reordered := self.cached(_reordered, end)):
                return reordered
        order = self._orders.get(end)
        if order is None:
            ids = (self.src, self.dst) if end is None else self.csr(end)
            order = self._orders[end] = EdgeOrder(end, ids)
        wait_for_builds(self.device)
        return order

    def pairing_end(self) -> End | None:
        """The end whose nodes to go by when pairing both ends' rows, if that gains anything."""
        if self.num_edges < max(2 * max(self.num_src, self.num_dst), 2**15):
            return None
        # On a GPU, a look at the ids would make the host wait.
        return self.cached(Adjacency._grouping_end) if self.device.type == "cpu" else "v"

    def _grouping_end(self) -> End:
        """Many edge lists come grouped by source. Going by source then writes results in order."""
        sample = torch.arange(0, self.num_edges - 1, self.num_edges // 1024, device=self.device)
        src, dst = ((ids[sample] == ids[sample + 1]).sum() for ids in (self.src, self.dst))
        return "u" if src > dst + len(sample) // 2 else "v"

    def degrees(self, end: End) -> Tensor:
        if is_traced():
            return torch.ops.mpkernels.degrees(self.handle, self.counts, self.device, end)
        return self.csr(end).offsets.diff()

    def degrees_at(self, end: End, nodes: Tensor) -> Tensor:
        if is_traced():
            return self.degrees(end)[nodes]
        offsets = self.csr(end).offsets
        return offsets[1:][nodes] - offsets[nodes]

    def select(self, edge_ids: Tensor) -> Adjacency:
        """Some of the edges, in the given order, between the same nodes."""
        with outside_inference():
            src, dst = self.src.index_select(0, edge_ids), self.dst.index_select(0, edge_ids)
        return Adjacency(src, dst, self.num_src, self.num_dst)

    def to(self, device: torch.device, non_blocking: bool = False) -> Adjacency:
        """The same edges on another device. The CSRs built so far go with them."""

        def move(ids: Tensor) -> Tensor:
            # A kernel on the host would read a copy that is still under way.
            return ids.to(device, non_blocking=non_blocking and device.type != "cpu")

        return build_for_cache(self.copy, move)

    def copy(self, move: Callable[[Tensor], Tensor]) -> Adjacency:
        """The same edges, CSRs and formats, in the tensors that ``move`` gives."""
        wait_for_builds(self.device)
        copy = Adjacency(move(self.src), move(self.dst), self.num_src, self.num_dst)
        copy.csrs = {end: Csr(*map(move, csr)) for end, csr in self.csrs.items()}
        copy.formats = self.formats
        return copy

    def reversed(self) -> Adjacency:
        """Every edge turned round. The CSRs built so far are shared."""
        if is_traced():
            handle = torch.ops.mpkernels.reversed(self.handle, self.counts, self.device)
            return StandIn(handle, (self.num_dst, self.num_src, self.num_edges), self.device)
        flipped = Adjacency(self.dst, self.src, self.num_dst, self.num_src)
        flipped.csrs = {OTHER_END[end]: csr for end, csr in self.csrs.items()}
        return flipped


def _count_gathers(adjacency: Adjacency, end: End) -> Iterator[int]:
    return itertools.count()


def _reordered(adjacency: Adjacency, end: End) -> EdgeOrder | None:
    if adjacency.num_edges <= adjacency.num_src + adjacency.num_dst:  # too few to share much
        return None
    with suppress(MemoryError):  # Without the memory, the CSR serves.
        if found := reorder_rows(adjacency.csr(end), adjacency.count(OTHER_END[end])):
            return EdgeOrder(end, *found)
    return None


class Deferred(Adjacency):
    """An adjacency that finds its ids only when they are first read."""

    src = property(lambda self: self._end("u"))
    dst = property(lambda self: self._end("v"))

    def _end(self, end: End) -> Tensor:
        if is_traced():
            return torch.ops.mpkernels.ends(self.handle, self.counts, self.device, end)
        return self.cached(type(self)._build_end, end)

    def _build_end(self, end: End) -> Tensor:
        raise NotImplementedError


class StandIn(Deferred):
    """All that a tracer knows of an adjacency. If it outlives the trace, it finds the real one."""

    def __init__(self, handle: Tensor, counts: Sequence[int], device: torch.device) -> None:
        self._set_counts(counts, device)
        self._given = handle

    def _build_end(self, end: End) -> Tensor:
        real = adjacency_behind(self.handle, self.counts, self.device)
        return real.src if end == "u" else real.dst

    def _build_csr(self, end: End) -> Csr:
        return adjacency_behind(self.handle, self.counts, self.device).csr(end)


def adjacency_behind(handle: Tensor, counts: Sequence[int], device: torch.device) -> Adjacency:
    """The adjacency that ``handle`` stands for, or that of its segments, of the traced sizes."""
    found = behind(handle)
    adjacency = found if isinstance(found, Adjacency) else found.adjacency
    if adjacency.counts != list(counts) or adjacency.device != device:
        raise DGLError(
            f"This program expects {list(counts)} sources, destinations and edges on {device}, "
            f"but the graph has {adjacency.counts} on {adjacency.device}"
        )
    return adjacency
