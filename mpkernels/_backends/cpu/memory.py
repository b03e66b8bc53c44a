"""Memory for results. Large ones reuse the pages of those that were freed before them.

``malloc`` maps each large tensor afresh, and the system then zeroes every page at its first touch,
which can take longer than the kernel that fills it.
"""

import math
import mmap
import os
import resource
import weakref
from contextlib import suppress

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._limits import check_room
from mpkernels._tensors import check_memory

_CPU = torch.device("cpu")
_HUGE_BYTES = 4 << 20
_POOLED_BYTES = 16 << 20
_MOST_IDLE_BYTES = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4
_MADV_FREE = getattr(mmap, "MADV_FREE", 8)  # A Python built for an old glibc lacks Linux's number.

# Oldest first. A block may come back at any moment, even within `_take`, so a lock could deadlock.
_idle: list[mmap.mmap] = []


def empty(shape: Shape, dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_BYTES:  # By name, torch parses a shape in half the time.
        tensor = torch.empty(size=shape, dtype=dtype, device=_CPU)
        return tensor if type(tensor) is Tensor else _real(tensor)
    check_room(size, f"a result of shape {tuple(shape)}")
    if lease := _lease(size):
        # Detached, since autograd refuses edits of a view that a Function returns.
        tensor = _real(torch.frombuffer(lease, dtype=dtype).view(shape).detach())
    else:
        tensor = _real(torch.empty(shape, dtype=dtype, device=_CPU))
    native.advise_huge_pages(tensor.data_ptr(), size)
    return tensor


def empty_cache() -> None:
    """Gives the memory that is kept for the next large results back to the system.

    The system takes it anyway when it runs short, so this is mostly for measuring memory.
    """
    _idle.clear()


def _real(tensor: Tensor) -> Tensor:
    """A mode may fake its tensors."""
    check_memory(tensor)
    return tensor


def _lease(size: int) -> memoryview | None:
    """Pages that return to the pool with the view's last holder, or None where torch's serve."""
    if not _POOLED_BYTES <= size <= _MOST_IDLE_BYTES // 2:
        return None
    # Untouched and idle pages cost nothing but addresses, unless those are what is limited.
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return None
    try:
        block = _take(1 << (size - 1).bit_length())
    except OSError:
        empty_cache()
        return None
    lease = memoryview(block)[:size]
    weakref.finalize(lease, _keep, block).atexit = False
    return lease


def _take(size: int) -> mmap.mmap:
    for block in _idle[::-1]:
        if len(block) == size:
            with suppress(ValueError):  # another thread was quicker
                _idle.remove(block)
                return block
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


def _keep(block: mmap.mmap) -> None:
    with suppress(OSError):  # Only pages that the system may take back are kept.
        block.madvise(_MADV_FREE)
        _idle.append(block)
    while sum(map(len, _idle)) > _MOST_IDLE_BYTES:
        del _idle[:1]
