"""Tensors that touch a page which can be neither read nor written."""

import ctypes
import mmap

import torch


def fenced(x, at_end):
    """A copy of ``x`` that ends, or starts, at a forbidden page."""
    page = mmap.PAGESIZE
    size = -(-x.nbytes // page) * page
    memory = torch.frombuffer(mmap.mmap(-1, size + 2 * page), dtype=torch.uint8)
    for start in (0, page + size):
        address = ctypes.c_void_p(memory.data_ptr() + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (size - x.nbytes if at_end else 0)
    return memory[start : start + x.nbytes].view(x.dtype).view(x.shape).copy_(x)
