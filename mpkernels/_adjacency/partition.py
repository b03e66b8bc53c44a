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
from mpkernels._adjacency.segments import check_lengths, segments
from mpkernels._adjacency.tracing import (
    built_to_last,
    built_to_share,
    is_traced,
    outside_inference,
)
from mpkernels._errors import DGLError
from mpkernels._limits import check_room


class Partition(Handled):
    """Immutable, consecutive runs of rows.

    The lengths stay on the host, so reading them never waits for a device. Their tensor forms
    are built on first use. A traced program that reads ``lengths`` serves only those lengths,
    but ``count``, ``total`` and the tensors tie it to nothing.
    """

    _offsets: Tensor | None = None
    _owners: Tensor | None = None
    _segments: Adjacency | None = None
    _sizes: Tensor | None = None

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        if torch.compiler.is_dynamo_compiling():
            torch._dynamo.graph_break()  # Only a partition that really exists has a handle.
        self.lengths, self.count, self.total = lengths, len(lengths), sum(lengths)
        self.device = device

    @classmethod
    def checked(cls, values: Any, total: int, device: torch.device, what: str) -> Partition:
        """A user's lengths, which must cover exactly ``total`` rows."""
        lengths = as_integers(values, what)
        check_lengths(lengths, total, what)
        return cls(lengths.tolist(), device)

    @property
    def offsets(self) -> Tensor:
        """The first row of each run, and then the total."""
        if is_traced():
            return torch.nn.functional.pad(self.segments.degrees("v").cumsum(0), (1, 0))
        if self._offsets is None:
            # NumPy reads a list several times faster than torch does.
            offsets = np.array(list(accumulate(self.lengths, initial=0)), np.int64)
            self._offsets = built_to_last(lambda: torch.from_numpy(offsets).to(self.device))
        return self._offsets

    @property
    def owners(self) -> Tensor:
        """The run of each row."""
        if is_traced():
            return self.segments.dst
        if self._owners is None:
            check_room(4 * self.total, "the member of each row", self.device)
            self._owners = built_to_share(
                self.device,
                lambda: torch.repeat_interleave(self.offsets.diff().int(), output_size=self.total),
            )
        return self._owners

    @property
    def segments(self) -> Adjacency:
        """An edge from each row to its run."""
        if is_traced():
            return StandIn(self.handle, (self.total, self.count, self.total), self.device)
        if self._segments is None:
            self._segments = built_to_share(
                self.device, lambda: segments(self.offsets.diff(), self.total)
            )
        return self._segments

    @property
    def sizes(self) -> Tensor:
        """``[count, total, 0]`` of nothing, for ``torch.export`` to make the two sizes symbolic."""
        if self._sizes is None:
            with (
                outside_inference(),
                torch._C._DisableTorchDispatch(),
                torch._C._DisableFuncTorch(),
            ):
                self._sizes = torch.empty(self.count, self.total, 0, dtype=torch.int8, device="cpu")
        return self._sizes

    def spread(self, values: Tensor) -> Tensor:
        """One value for each run, repeated for each of its rows."""
        return values.index_select(0, self.owners)

    def span(self, run: int) -> slice:
        start = sum(self.lengths[:run])
        return slice(start, start + self.lengths[run])


class PartitionStandIn(Partition):
    """All that a tracer knows of a partition."""

    def __init__(self, handle: Tensor, sizes: Tensor, device: torch.device) -> None:
        self._given, self._sizes, self.device = handle, sizes, device
        # A map over a graph's leaves may have put anything in their place.
        self.count, self.total = sizes.shape[:2] if isinstance(sizes, Tensor) else (0, 0)

    @property
    def lengths(self) -> list[int]:  # type: ignore[override]
        raise DGLError("An exported program cannot split or join batches: do it beforehand")
