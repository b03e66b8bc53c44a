"""The gate that users' ids pass on their way to the kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._errors import DGLError, shown
from mpkernels._limits import MAX_COUNT, check_count, check_room
from mpkernels._tensors import check_values, has_memory
from mpkernels._torch import in_transform
from mpkernels._tracing import is_traced, outside_inference

ALL = "__ALL__"
"""The default that stands for every node, edge or field."""


_FEW = 32
"""Up to this many ids, Python finds the extremes sooner than torch does."""

_INTEGERS = {
    *(torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
}


def is_all(selection: object) -> bool:
    return isinstance(selection, str) and selection == ALL


def as_integers(values: Any, what: str) -> Tensor:
    """A tensor, array, sequence or single number as a 1-D tensor of int32 or int64."""
    if not isinstance(values, Tensor):
        values = _as_tensor(values, what)
    elif not is_traced():
        check_values(values, what)
        _check_length(values.numel(), what, values.device)
        values = values if has_memory(values) else values.clone()  # torch's lazy zeros
    if values.dtype not in _INTEGERS and values.numel():
        raise DGLError(f"{what} must be integers, but got {values.dtype}")
    if values.dim() > 1:
        raise DGLError(f"{what} must have one dimension, but got shape {tuple(values.shape)}")
    ids = values if values.dtype in (torch.int64, torch.int32) else values.long()
    return ids if ids.dim() else ids.reshape(1)


def _as_tensor(values: Any, what: str) -> Tensor:
    try:
        if isinstance(values, range | np.ndarray):  # either may be far larger than its memory
            _check_length(len(values) if isinstance(values, range) else values.size, what, None)
        elif isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
            # NumPy would keep a dimension of size 1, and cannot read from a GPU.
            values = [v.item() if isinstance(v, Tensor) and v.numel() == 1 else v for v in values]
        array = np.array(values)
        return torch.from_numpy(array if array.size else array.astype(np.int64))
    except (TypeError, ValueError, RuntimeError, OverflowError, MemoryError) as error:
        raise DGLError(f"{what} must be integers, but got {shown(values)}") from error


def _check_length(count: int, what: str, device: torch.device | None) -> None:
    check_count(count, what)
    check_room(count * (torch.int64.itemsize + torch.int32.itemsize), f"copies of {what}", device)


def id_range(count: int, dtype: torch.dtype, device: torch.device, what: str) -> Tensor:
    check_room(count * dtype.itemsize, what, device)
    return torch.arange(count, dtype=dtype, device=device)


def checked_ids(ids: Any, count: int | None, what: str) -> tuple[Tensor, int]:
    """A private int32 copy of ``ids``, each in ``range(count)``, and that count.

    A count of ``None`` stands for one more than the largest id. Kernels trust the copy, which
    no later edit by the caller can reach.
    """
    ids = as_integers(ids, what)
    if count is not None and is_traced():
        return torch.ops.mpkernels.checked_ids(ids, count, what), count
    lowest, highest = _extremes(ids)
    if count is None:
        count = MAX_COUNT if lowest < 0 else min(highest + 1, MAX_COUNT)
    elif not 0 <= count <= MAX_COUNT:
        check_count(count, f"the range of {what}")
    if lowest < 0 or highest >= count:
        culprit = lowest if lowest < 0 else highest
        raise DGLError(f"{what} must be at least 0 and below {count}, but found {culprit}")
    with outside_inference():
        return ids.to(torch.int32, memory_format=torch.contiguous_format, copy=True), count


def _extremes(ids: Tensor) -> tuple[int, int]:
    if not ids.shape[0]:
        return 0, -1
    is_few = ids.shape[0] <= _FEW and type(ids) is Tensor and not (is_traced() or in_transform())
    values = ids.tolist() if is_few else list(map(int, ids.aminmax()))
    return min(values), max(values)
