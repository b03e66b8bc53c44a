"""The one form that every builtin, and every derivative of one, takes."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from mpkernels._tensors import with_dense_rows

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


def readable(lhs: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor]:
    first = with_dense_rows(lhs)
    return first, first if rhs is lhs else with_dense_rows(rhs)
