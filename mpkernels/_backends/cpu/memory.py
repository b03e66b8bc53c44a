"""Memory for results. Large ones reuse the pages of those that were freed before them.

``malloc`` maps each large tensor afresh, and the system then zeroes every page at its first touch,
which can take longer than the kernel that fills it.
"""

import math
import os

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._limits import check_room
from mpkernels._tensors import check_memory

_CPU = torch.device("cpu")
_HUGE_BYTES = 4 << 20
POOLED_BYTES = 16 << 20

# Native, since Python drops what a signal handler raises while a finaliser runs.
_pool = native.PagePool(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4)


def empty(shape: Shape, dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_BYTES:  # By name, torch parses a shape in half the time.
        tensor = torch.empty(size=shape, dtype=dtype, device=_CPU)
        return tensor if type(tensor) is Tensor else _real(tensor)
    check_room(size, f"a result of shape {tuple(shape)}")
    if size >= POOLED_BYTES and (lease := _pool.lease(size)):
        # Detached, since autograd refuses edits of a view that a Function returns.
        tensor = _real(torch.frombuffer(lease, dtype=dtype).view(shape).detach())
    else:
        tensor = _real(torch.empty(shape, dtype=dtype, device=_CPU))
    native.advise_huge_pages(tensor, size)
    return tensor


def empty_cache() -> None:
    """Gives the memory that is kept for the next large results back to the system.

    The system takes it anyway when it runs short, so this is mostly for measuring memory.
    """
    _pool.clear()


def _real(tensor: Tensor) -> Tensor:
    """A mode may fake its tensors."""
    check_memory(tensor)
    return tensor
