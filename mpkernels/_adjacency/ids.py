"""The gate that users' ids pass on their way to the kernels."""

import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.tracing import is_traced, outside_inference
from mpkernels._errors import DGLError
from mpkernels._limits import MAX_COUNT, check_count

ALL = "__ALL__"
"""The default that stands for every node, edge or field."""


def is_all(selection: object) -> bool:
    return isinstance(selection, str) and selection == ALL


def as_integers(values: Any, what: str) -> Tensor:
    """A tensor, array, sequence or single number as a 1-D tensor of int32 or int64."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        # NumPy would keep a dimension of size 1, and cannot read from a GPU.
        values = [v.item() if isinstance(v, Tensor) and v.numel() == 1 else v for v in values]
    if not isinstance(values, Tensor):
        try:
            array = np.array(values)
            values = torch.from_numpy(array if array.size else array.astype(np.int64))
        except (TypeError, ValueError) as error:
            raise DGLError(f"{what} must be integers, but got {values!r:.80}") from error
    integral = not (values.is_floating_point() or values.is_complex() or values.dtype == torch.bool)
    if not integral and values.numel():
        raise DGLError(f"{what} must be integers, but got {values.dtype}")
    if values.dim() > 1:
        raise DGLError(f"{what} must have one dimension, but got shape {tuple(values.shape)}")
    ids = values if values.dtype in (torch.int32, torch.int64) else values.long()
    return ids if ids.dim() else ids.reshape(1)


def as_integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise DGLError(f"{what} must be an integer, but got {value!r:.80}") from None


def checked_ids(ids: Any, count: int | None, what: str) -> tuple[Tensor, int]:
    """A private int32 copy of ``ids``, each in ``range(count)``, and that count.

    A count of ``None`` stands for one more than the largest id. Kernels trust the copy, which
    no later edit by the caller can reach.
    """
    ids = as_integers(ids, what)
    if count is not None and is_traced():
        return torch.ops.mpkernels.checked_ids(ids, count, what), count
    check_count(ids.numel(), what)
    lowest, highest = map(int, ids.aminmax()) if ids.numel() else (0, -1)
    if count is None:
        count = min(max(highest + 1, 0), MAX_COUNT)
    check_count(count, f"the range of {what}")
    if lowest < 0 or highest >= count:
        culprit = lowest if lowest < 0 else highest
        raise DGLError(f"{what} must be at least 0 and below {count}, but found {culprit}")
    with outside_inference():
        return ids.to(torch.int32, memory_format=torch.contiguous_format, copy=True), count
