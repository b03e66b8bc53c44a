"""Lets every CUDA stream read what a graph has cached, while the host waits for nothing.

Each build on a device ends with an event, and comes after the build before it. So a stream that has
waited for the latest event may read any cache.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from mpkernels._adjacency.handle import Handled
from mpkernels._torch import raw_stream
from mpkernels._tracing import build_for_cache, is_capturing

_Result = TypeVar("_Result")


class _Build(NamedTuple):
    event: Any
    streams: set[int]  # those that have waited for it


_latest: dict[torch.device, _Build] = {}
_lock = threading.Lock()


def build_for_streams(
    device: torch.device, build: Callable[..., _Result], *args: object
) -> _Result:
    """``build_for_cache``, for a result whose later readers call ``wait_for_builds``."""
    result = build_for_cache(build, *args)
    if device.type == "cuda":
        with _lock:
            wait_for_builds(device)
            stream = torch.cuda.current_stream(device)
            _latest[device] = _Build(stream.record_event(), {stream.cuda_stream})
    return result


def wait_for_builds(device: torch.device) -> None:
    """Queues the wait on the current stream."""
    build = _latest.get(device) if _latest else None
    # A capture may not wait for work outside it, and torch.cuda.graph has synchronised already.
    if build and (stream := raw_stream(device.index)) not in build.streams and not is_capturing():
        torch.cuda.current_stream(device).wait_event(build.event)
        build.streams.add(stream)


def held_tensors(value: object, seen: set[int]) -> Iterator[Tensor]:
    """Those in ``value``, through containers, adjacencies and segments. Nothing is built."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Handled):
        yield from held_tensors(vars(value), seen)
    elif isinstance(value, dict | list | tuple):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from held_tensors(item, seen)
