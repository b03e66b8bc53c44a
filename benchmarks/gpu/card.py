"""A GPU, its two clocks and its memory gauge. Nothing else in the benchmark calls CUDA."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.memory import Gauge
from benchmarks.timing import Clock, timed

_FLUSH_BYTES = 256 << 20  # more than any card's L2 cache


class Card(NamedTuple):
    description: str
    device: torch.device
    device_clock: Clock
    host_clock: Clock
    gauge: Gauge

    @staticmethod
    def current() -> Card:
        flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device="cuda")
        card = torch.cuda.get_device_properties(flush.device)
        description = f"{card.name}, {card.total_memory / 2**30:.0f} GiB, CUDA {torch.version.cuda}"
        clock = partial(_between_events, flush)
        return Card(description, flush.device, clock, _until_launched, _peak_growth)


def _between_events(flush: Tensor, call: Callable[[], Any]) -> tuple[float, Any]:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    flush.zero_()  # Empties the cache, and lets the host run ahead as it does in training.
    start.record()
    result = call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3, result


def _until_launched(call: Callable[[], Any]) -> tuple[float, Any]:
    torch.cuda.synchronize()  # or a full queue would hold the host up
    return timed(call)


def _peak_growth(call: Callable[[], Any]) -> tuple[int, Any]:
    """Our kernels take their scratch from torch, so its count is complete."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = call()
    return torch.cuda.max_memory_allocated() - before, result
