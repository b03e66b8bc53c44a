"""Searches of a graph. They are sequential, so they run on the host for every device."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import _mpkernels as native
import numpy as np
from torch import Tensor

from mpkernels import _limits
from mpkernels._errors import DGLError
from mpkernels._limits import check_room

_VISIT_BYTES = 128
"""What a visit takes, with the copies that are made of it on its way into a frontier."""


class Visits(NamedTuple):
    """The events of a search, as columns of one int64 array: see traversal.h."""

    steps: np.ndarray
    nodes: np.ndarray
    edges: np.ndarray
    labels: np.ndarray


def breadth_first(csr: Sequence[Tensor], sources: np.ndarray, waits: np.ndarray) -> Visits:
    """Visits the sources, and then each node once ``waits[node]`` edges have led to it."""
    reached = len(sources) + min(len(waits), csr[1].shape[0])
    check_room(_VISIT_BYTES * reached, "a breadth-first search")
    remaining = waits.astype(np.int32)
    return _search(native.breadth_first, csr, sources, remaining.ctypes.data)


def depth_first(csr: Sequence[Tensor], sources: np.ndarray, reverse: bool, nontree: bool) -> Visits:
    """A search from each source in turn, with or without its reverse and non-tree edges."""
    options, count, most = (bool(reverse), bool(nontree)), len(sources), sys.maxsize
    # Each search may cover the graph or find nothing. A few of them show what all will take, and
    # should they mislead, the searches stop when the memory is spoken for.
    if count >= 8 and count * csr[1].shape[0] > 2**21:
        step, most = max(count // 16, 8), int(_limits.free_memory()) // _VISIT_BYTES
        sample = _search(native.depth_first, csr, sources[step // 2 :: step], *options, most)
        check_room(_VISIT_BYTES * step * len(sample.steps), f"{count} depth-first searches")
    visits = _search(native.depth_first, csr, sources, *options, most)
    if len(visits.steps) > most:
        raise DGLError(f"{count} depth-first searches would take more memory than is free")
    return visits


def _search(
    search: Callable[..., bytes], csr: Sequence[Tensor], sources: np.ndarray, *options: Any
) -> Visits:
    arrays = [ids.cpu() for ids in csr]
    starts = sources.astype(np.int32)
    graph = *map(Tensor.data_ptr, arrays), arrays[0].shape[0] - 1
    packed = search((*graph, starts.ctypes.data, len(starts)), *options)
    return Visits(*np.frombuffer(packed, np.int64).reshape(-1, len(Visits._fields)).T)
