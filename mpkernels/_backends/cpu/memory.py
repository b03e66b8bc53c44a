"""Memory for results. Large ones reuse the pages of those that were freed before them.

``malloc`` maps each large tensor afresh, and the system then zeroes every page at its first touch,
which can take longer than the kernel that fills it.
"""

import math
import mmap
import os
import weakref
from contextlib import suppress

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import Shape, check_memory
from mpkernels._limits import check_room

_CPU = torch.device("cpu")
_HUGE_BYTES = 4 << 20
_POOLED_BYTES = 16 << 20
_MOST_IDLE_BYTES = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 4

# Oldest first. A block may come back at any moment, even within `_take`, so a lock could deadlock.
_idle: list[mmap.mmap] = []


def empty(shape: Shape, dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_BYTES:
        return _from_torch(shape, dtype)
    check_room(size, f"a result of shape {tuple(shape)}")
    if _POOLED_BYTES <= size <= _MOST_IDLE_BYTES // 2:
        tensor = _from_torch((1,), dtype).set_(_lease(size)).resize_(shape)
    else:
        tensor = _from_torch(shape, dtype)
    native.advise_huge_pages(tensor.data_ptr(), size)
    return tensor


def empty_cache() -> None:
    """Gives the memory that is kept for the next large results back to the system.

    The system takes it anyway when it runs short, so this matters only for measuring memory.
    """
    _idle.clear()


def _from_torch(shape: Shape, dtype: torch.dtype) -> Tensor:
    tensor = torch.empty(shape, dtype=dtype, device=_CPU)
    if type(tensor) is not Tensor:  # under a mode that fakes its tensors
        check_memory(tensor)
    return tensor


def _lease(size: int) -> torch.UntypedStorage:
    block = _take(1 << (size - 1).bit_length())  # Pages that stay untouched cost nothing.
    lease = memoryview(block)[:size]
    weakref.finalize(lease, _keep, block).atexit = False
    return torch.frombuffer(lease, dtype=torch.uint8).untyped_storage()


def _take(size: int) -> mmap.mmap:
    for block in _idle[::-1]:
        if len(block) == size:
            with suppress(ValueError):  # another thread was quicker
                _idle.remove(block)
                return block
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


def _keep(block: mmap.mmap) -> None:
    with suppress(OSError):  # Only pages that the system may take back are kept.
        block.madvise(mmap.MADV_FREE)
        _idle.append(block)
    while sum(map(len, _idle)) > _MOST_IDLE_BYTES:
        del _idle[:1]
