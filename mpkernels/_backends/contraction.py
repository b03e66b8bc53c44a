"""The one form that every builtin, and every derivative of one, takes."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from mpkernels._backends.storage import check_storage
from mpkernels._errors import DGLError
from mpkernels._limits import check_room

Shape = tuple[int, ...]
End = Literal["u", "v"]
Side = Literal["u", "v", "e"]

OTHER_END: dict[End, End] = {"u": "v", "v": "u"}
FLOAT_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
KERNEL_TYPES = (*FLOAT_TYPES, torch.int32, torch.int64)


class Slot(NamedTuple):
    """Where a tensor lives, and the shape of one of its rows."""

    side: Side
    shape: Shape


class Contraction(NamedTuple):
    """``out = op(lhs, rhs)`` for each edge, reduced over a node's edges if ``out`` is on nodes.

    The operands' rows broadcast to the shape ``terms``, and ``out`` sums the dimensions of that
    shape which it lacks or has as 1. So ``dot`` is ``mul`` with a narrower output, as is the
    gradient of a broadcast weight.
    """

    op: str
    reducer: str
    terms: Shape
    lhs: Slot
    rhs: Slot  # A copy repeats its one operand here.
    out: Slot

    def result_type(self, operands: torch.dtype) -> torch.dtype:
        """Kernels take the mean of integers in float64, where no sum overflows."""
        return (
            torch.float64 if self.reducer == "mean" and not operands.is_floating_point else operands
        )


def computed_type(dtype: torch.dtype) -> torch.dtype:
    """The float type to sum and scale in: float32, or float64 for float64."""
    return torch.promote_types(dtype, torch.float32)


def has_memory(tensor: Tensor) -> bool:
    """Fake tensors, wrappers such as ``MaskedTensor`` and torch's lazy zeros have none."""
    try:
        return tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize
    except RuntimeError:  # a field that was set inside a transform, and is still wrapped
        return False


def check_memory(tensor: Tensor) -> None:
    if tensor.numel() and not has_memory(tensor):
        raise DGLError(f"Kernels need a tensor's memory, but this {type(tensor).__name__} has none")


def with_dense_rows(tensor: Tensor, keep_broadcast: bool = True) -> Tensor:
    """The same values in memory that kernels can read, copied only if there is no other way.

    Rows may stand at any stride. With ``keep_broadcast``, an expanded dimension of a row comes
    back with size 1.
    """
    check_storage(tensor, "a kernel's operand")
    if tensor.is_neg() or not has_memory(tensor):  # torch defers negation, and filling with zeros
        check_room(tensor.nbytes, "a dense copy of an operand", tensor.device)
        tensor = tensor.clone()
        check_memory(tensor)
    if tensor.is_contiguous():
        return tensor
    steps = enumerate(tensor.stride())
    expanded = [step == 0 and (keep_broadcast or dim == 0) for dim, step in steps]
    distinct = tensor[tuple(slice(1 if repeats else None) for repeats in expanded)]
    if not distinct[:1].is_contiguous():
        check_room(distinct.nbytes, "a dense copy of an operand", tensor.device)
        distinct = distinct.contiguous()
    return distinct.expand(tensor.shape[0], *distinct.shape[1:])


def readable(lhs: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor]:
    first = with_dense_rows(lhs)
    return first, first if rhs is lhs else with_dense_rows(rhs)
