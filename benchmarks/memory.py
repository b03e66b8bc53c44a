"""Peak memory as the operating system sees it, so that native scratch counts too."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.contenders.base import forward_backward
from benchmarks.kernels import Arena
from benchmarks.ops import OPS, Workload
from benchmarks.results import Footprint
from mpkernels._backends.cpu.memory import empty_cache

Result = TypeVar("Result")
Gauge = Callable[[Callable[[], Any]], tuple[int, Any]]  # makes a call: its peak bytes and result


def can_measure() -> bool:
    """Whether this is Linux with glibc, and lets a process reset its own high-water mark."""
    try:
        peak_growth(lambda: None)
    except (OSError, AttributeError):
        return False
    return True


def peak_growth(call: Callable[[], Result]) -> tuple[int, Result]:
    """The most bytes by which resident memory grew during the call, and its result."""
    empty_cache()  # or the call would reuse freed pages unseen
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _high_water_mark()
    result = call()
    return _high_water_mark() - before, result


def _high_water_mark() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def measure_footprint(
    arena: Arena, name: str, graph: str, workload: Workload, gauge: Gauge = peak_growth
) -> Footprint:
    """Each library is credited with its leanest way."""
    op = OPS[name]
    inputs, upstream = workload.inputs(op), workload.upstream(op)
    peak: dict[str, int] = {}
    for library, way in arena.entries(op):
        size = gauge(partial(forward_backward, way.kernel(op), inputs, upstream))[0]
        peak[library] = min(size, peak.get(library, size))
    results = sum(tensor.nbytes for tensor in [upstream, *inputs])
    messages = len(workload.edges) * workload.width * upstream.element_size()
    return Footprint(name, graph, workload.width, results, messages, peak)
