"""Making a field from another, with torch's ops.

A graph holds its users' own tensors, which may be of any type and layout, or have been edited since
they were stored. torch checks too little, and its errors name no field.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from mpkernels._adjacency.selection import renumber
from mpkernels._backends.contraction import KERNEL_TYPES
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._tensors import check_storage
from mpkernels._tracing import is_traced

_Made = TypeVar("_Made")


def describe(field: Tensor, rows: int | None = None) -> str:
    """A tensor's type and shape, such as ``float32[34, 16]``; or that of some of its rows."""
    shape = list(field.shape) if rows is None else [rows, *field.shape[1:]]
    return f"{str(field.dtype).removeprefix('torch.')}{shape}"


def derived(what: str, field: Tensor, rows: int, make: Callable[[Tensor], _Made]) -> _Made:
    """``make(field)``, which needs memory for ``rows`` rows like the field's."""
    check_storage(field, what)
    is_dense = field.layout == torch.strided
    if is_dense:
        check_room(rows * math.prod(field.shape[1:]) * field.dtype.itemsize, what, field.device)
    try:
        return make(field)
    except (RuntimeError, TypeError) as error:
        if (is_dense and field.dtype in KERNEL_TYPES) or isinstance(error, torch.OutOfMemoryError):
            raise
        kind = describe(field) if is_dense else f"sparse {describe(field)}"
        raise DGLError(f"{what} is {kind}, which torch cannot use here: {error!s:.120}") from error


def gathered(what: str, field: Tensor, ids: Tensor) -> Tensor:
    """The rows ``ids``, which are in range."""
    ids = ids.long() if field.is_sparse else ids
    return derived(what, field, ids.shape[0], lambda x: x.index_select(0, ids))


def with_rows(old: Tensor, ids: Tensor, value: Tensor) -> Tensor:
    """``index_copy``, but if an id repeats, only its last row is kept and gets a gradient."""
    count = old.shape[0]
    if not is_traced() and (ids.shape[0] < 2 or len(renumber([ids], count)[0]) == len(ids)):
        return old.index_copy(0, ids, value)
    rows = torch.arange(count + ids.shape[0], device=ids.device)
    latest = rows[:count].scatter_reduce(0, ids, rows[count:], "amax")
    return torch.cat([old, value]).index_select(0, latest)
