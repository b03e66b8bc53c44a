"""How the rows of a batch divide among its members."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import as_integers
from mpkernels._adjacency.segments import segments
from mpkernels._errors import DGLError


class Partition:
    """Immutable, consecutive runs of rows.

    The lengths stay on the host, so reading them never waits for a device. Their tensor forms
    are built on first use.
    """

    __slots__ = ("_offsets", "_owners", "_segments", "device", "lengths", "total")

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.lengths, self.total, self.device = lengths, sum(lengths), device
        self._offsets: Tensor | None = None
        self._owners: Tensor | None = None
        self._segments: Adjacency | None = None

    @classmethod
    def checked(cls, values: Any, total: int, device: torch.device, what: str) -> Partition:
        """A user's lengths, which must cover exactly ``total`` rows."""
        lengths = as_integers(values, what).tolist()
        if min(lengths, default=0) < 0:
            raise DGLError(f"{what} must not be negative, but found {min(lengths)}")
        if sum(lengths) != total:
            raise DGLError(f"{what} must add up to {total}, but they add up to {sum(lengths)}")
        return cls(lengths, device)

    @property
    def offsets(self) -> Tensor:
        """The first row of each run, and then the total."""
        if self._offsets is None:
            # NumPy reads a list several times faster than torch does.
            offsets = np.array(list(accumulate(self.lengths, initial=0)), np.int64)
            with torch.inference_mode(False):
                self._offsets = torch.from_numpy(offsets).to(self.device)
        return self._offsets

    @property
    def owners(self) -> Tensor:
        """The run of each row."""
        if self._owners is None:
            with torch.inference_mode(False):
                lengths = self.offsets.diff().int()
                self._owners = torch.repeat_interleave(lengths, output_size=self.total)
        return self._owners

    @property
    def segments(self) -> Adjacency:
        """An edge from each row to its run."""
        if self._segments is None:
            self._segments = segments(self.offsets.diff(), self.total)
        return self._segments

    def spread(self, values: Tensor) -> Tensor:
        """One value for each run, repeated for each of its rows."""
        return values.index_select(0, self.owners)

    def span(self, run: int) -> slice:
        start = sum(self.lengths[:run])
        return slice(start, start + self.lengths[run])
