"""Outputs and scratch, from torch's allocator."""

import torch
from _mpkernels import Held
from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._backends.edges import Topology
from mpkernels._tensors import check_memory


def empty(shape: Shape, dtype: torch.dtype, like: Tensor | Topology) -> Tensor:
    tensor = torch.empty(size=shape, dtype=dtype, device=like.device)  # by keyword parses faster
    if type(tensor) is not Tensor:  # under a mode that fakes its tensors
        check_memory(tensor)
    return tensor


def scratch(cuts: int, width: int, dtype: torch.dtype, like: Tensor | Topology) -> Tensor | None:
    """Two rows for each cut. It may be freed after the launch: torch reuses it in stream order."""
    return empty((2 * cuts * width,), dtype, like) if cuts else None


def address(tensor: Tensor | Held | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
