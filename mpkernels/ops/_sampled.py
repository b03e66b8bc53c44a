"""A binary operator on rows that two lists of indices pair up."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import check_count, checked_ids
from mpkernels._errors import DGLError
from mpkernels.ops._derivatives import BINARY_OPS
from mpkernels.ops._messages import check_choice, check_field, compute


class _Pairs(Adjacency):
    """Edges that serve a single call."""

    __slots__ = ()

    def pairing_order(self) -> None:
        return None


def sampled_op(
    left: Tensor,
    right: Tensor,
    left_index: Tensor | None = None,
    right_index: Tensor | None = None,
    op: str = "add",
) -> Tensor:
    """``op(left[left_index], right[right_index])`` in one pass, with neither side gathered first.

    A side without an index is taken row by row. ``op`` is ``"add"``, ``"sub"``, ``"mul"``,
    ``"div"``, ``"dot"``, ``"lshift"`` or ``"rshift"``. Indices are checked on each call.
    """
    check_choice("op", op, BINARY_OPS)
    src, dst = _rows(left, left_index, "left"), _rows(right, right_index, "right")
    if len(src) != len(dst):
        raise DGLError(f"The left side has {len(src)} rows to pair up, but the right {len(dst)}")
    if left.device != right.device:
        raise DGLError(f"'left' is on {left.device}, but 'right' is on {right.device}")
    return compute(
        _Pairs(src, dst, len(left), len(right)),
        op,
        None,
        ("e" if left_index is None else "u", left, "left"),
        ("e" if right_index is None else "v", right, "right"),
    )


def _rows(tensor: Tensor, index: Any, name: str) -> Tensor:
    check_field(tensor, name)
    if index is not None:
        return checked_ids(index, len(tensor), f"{name}_index")[0].to(tensor.device)
    check_count(len(tensor), f"the rows of {name!r}")
    return torch.arange(len(tensor), dtype=torch.int32, device=tensor.device)
