"""How the rows of a batch divide among its members."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, StandIn
from mpkernels._adjacency.handle import Handled
from mpkernels._adjacency.ids import as_integers
from mpkernels._adjacency.streams import build_for_streams, wait_for_builds
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._limits import MAX_COUNT, check_count, check_room
from mpkernels._tracing import (
    build_for_cache,
    is_traced,
    outside_dispatch_modes,
    outside_inference,
    outside_transforms,
    unwrapped,
)


class Segments(Handled):
    """Immutable, consecutive runs of rows.

    The lengths stay on the host, so reading them never waits for a device. Their tensor forms
    are built on first use. A traced program that reads ``lengths`` serves only those lengths,
    but ``count``, ``total`` and the tensors tie it to nothing.
    """

    _starts: list[int] | None = None
    _offsets: Tensor | None = None
    _owners: Tensor | None = None
    _adjacency: Adjacency | None = None
    _sizes: Tensor | None = None

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        if torch.compiler.is_dynamo_compiling():
            # A graph break, since only segments that really exist have a handle.
            torch.compiler.disable(sum)(lengths)
        self.lengths, self.count, self.total = lengths, len(lengths), sum(lengths)
        self.device = device

    @classmethod
    def checked(cls, values: Any, total: int, device: torch.device, what: str) -> Segments:
        """A user's lengths, which must cover exactly ``total`` rows."""
        lengths = as_integers(values, what)
        check_lengths(lengths, total, what)
        return cls(lengths.tolist(), device)

    @property
    def offsets(self) -> Tensor:
        """The first row of each run, and then the total."""
        if is_traced():
            return torch.nn.functional.pad(self.adjacency.degrees("v").cumsum(0), (1, 0))
        if self._offsets is None:
            # NumPy reads a list several times faster than torch does.
            offsets = np.array(list(accumulate(self.lengths, initial=0)), np.int64)
            self._offsets = build_for_streams(
                self.device, lambda: torch.from_numpy(offsets).to(self.device, non_blocking=True)
            )
        wait_for_builds(self.device)
        return self._offsets

    @property
    def owners(self) -> Tensor:
        """The run of each row."""
        if is_traced():
            return self.adjacency.dst
        if self._owners is None:
            check_room(self.total * torch.int32.itemsize, "the member of each row", self.device)
            self._owners = build_for_streams(
                self.device,
                lambda: torch.repeat_interleave(self.offsets.diff().int(), output_size=self.total),
            )
        wait_for_builds(self.device)
        return self._owners

    @property
    def adjacency(self) -> Adjacency:
        """An edge from each row to its run."""
        if is_traced():
            return StandIn(self.handle, (self.total, self.count, self.total), self.device)
        if self._adjacency is None:
            self._adjacency = build_for_streams(
                self.device, lambda: _row_edges(self.offsets.diff(), self.total)
            )
        wait_for_builds(self.device)
        return self._adjacency

    @property
    def sizes(self) -> Tensor:
        """``[count, total, 0]`` of nothing, for ``torch.export`` to make the two sizes symbolic."""
        if self._sizes is None:
            with outside_inference(), outside_dispatch_modes(), outside_transforms():
                self._sizes = torch.empty(self.count, self.total, 0, dtype=torch.int8, device="cpu")
        return self._sizes

    def spread(self, values: Tensor) -> Tensor:
        """One value for each run, repeated for each of its rows."""
        return values.index_select(0, self.owners)

    def select(self, rows: Tensor) -> Segments:
        """The same runs, with only these of their rows, which are in order of their runs."""
        if len(self.lengths) == 1:
            return Segments([rows.shape[0]], self.device)
        lengths = self.owners.index_select(0, rows).bincount(minlength=len(self.lengths))
        return Segments(lengths.tolist(), self.device)

    def span(self, run: int) -> slice:
        if self._starts is None:
            self._starts = list(accumulate(self.lengths, initial=0))
        return slice(self._starts[run], self._starts[run + 1])


class SegmentsStandIn(Segments):
    """All that a tracer knows of a batch's segments."""

    def __init__(self, handle: Tensor, sizes: Tensor, device: torch.device) -> None:
        self._given, self._sizes, self.device = handle, sizes, device
        # A map over a graph's leaves may have put anything in their place.
        self.count, self.total = sizes.shape[:2] if isinstance(sizes, Tensor) else (0, 0)

    @property
    def lengths(self) -> list[int]:  # type: ignore[override]
        raise DGLError("An exported program cannot split or join batches: do it beforehand")


def _row_edges(lengths: Tensor, total: int) -> Adjacency:
    """An edge from each of ``total`` rows to its segment. Nothing is sorted.

    The caller has checked that ``lengths`` are not negative and add up to ``total``.
    """
    check_count(total, "rows")
    check_room(2 * total * torch.int32.itemsize, "an edge for each row", lengths.device)
    return build_for_cache(_segments, lengths, total)


def _segments(lengths: Tensor, total: int) -> Adjacency:
    lengths = unwrapped(lengths)
    rows = torch.arange(total, dtype=torch.int32, device=lengths.device)
    owners = torch.repeat_interleave(lengths.int(), output_size=total)
    adjacency = Adjacency(rows, owners, total, lengths.shape[0])
    adjacency.csrs["v"] = Csr(torch.nn.functional.pad(lengths.cumsum(0), (1, 0)), rows, rows)
    return adjacency


def checked_segments(seglen: Tensor, total: int, device: torch.device) -> Adjacency:
    """The same for a user's lengths."""
    if is_traced():
        handle = torch.ops.mpkernels.segments(seglen, total, device)
        return StandIn(handle, (total, seglen.shape[0], total), device)
    seglen = unwrapped(seglen)
    check_lengths(seglen, total, "seglen")
    return _row_edges(seglen.to(device), total)


def check_lengths(lengths: Tensor, total: int, what: str) -> None:
    """A user's lengths must cover exactly ``total`` rows."""
    shortest, longest = map(int, lengths.aminmax()) if len(lengths) else (0, 0)
    if shortest < 0:
        raise DGLError(f"{what} must not be negative, but found {shortest}")
    found = sum(lengths.tolist()) if longest > MAX_COUNT else int(lengths.sum())  # no overflow
    if found != total:
        raise DGLError(f"{what} must add up to {total}, but they add up to {found}")
