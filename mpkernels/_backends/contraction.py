"""The one form that every builtin, and every derivative of one, takes."""

import math
from typing import Literal, NamedTuple

import torch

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

    @property
    def pairs_ends(self) -> bool:
        """Whether it is a dot product of both ends: node by node, that gathers one row, not two."""
        return {self.lhs.side, self.rhs.side} == {"u", "v"} and self.out.shape != self.terms

    @property
    def is_worth_caching(self) -> bool:
        """The plan for very wide rows is large, and cheap to make beside its work."""
        return math.prod(self.terms) <= 2**14

    def result_type(self, operands: torch.dtype) -> torch.dtype:
        """Kernels take the mean of integers in float64, where no sum overflows."""
        return (
            torch.float64 if self.reducer == "mean" and not operands.is_floating_point else operands
        )


def computed_type(dtype: torch.dtype) -> torch.dtype:
    """The float type to sum and scale in: float32, or float64 for float64."""
    return torch.promote_types(dtype, torch.float32)
