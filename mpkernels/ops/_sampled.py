"""A binary operator on rows that two lists of indices pair up."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids, id_range
from mpkernels._arguments import check_choice
from mpkernels._errors import DGLError
from mpkernels._limits import check_count
from mpkernels._primitives.compute import BINARY_OPS, check_field, compute
from mpkernels._tracing import is_traced


class _Pairs(Adjacency):
    """Edges that serve a single call."""

    def pairing_end(self) -> None:
        return None


def sampled_op(
    left: Tensor,
    right: Tensor,
    left_index: Tensor | None = None,
    right_index: Tensor | None = None,
    op: str = "add",
) -> Tensor:
    """``op(left[left_index], right[right_index])`` in one pass, with neither side gathered first.

    A side without an index is taken row by row. ``op`` is the operator of any binary builtin,
    such as ``"mul"`` or ``"dot"``. Indices are checked on each call.
    """
    check_choice("op", op, BINARY_OPS)
    src, dst = _rows(left, left_index, "left"), _rows(right, right_index, "right")
    if src.shape != dst.shape:
        raise DGLError(f"The left side has {len(src)} rows to pair up, but the right {len(dst)}")
    if left.device != right.device:
        raise DGLError(f"'left' is on {left.device}, but 'right' is on {right.device}")
    return compute(
        _Pairs(src, dst, left.shape[0], right.shape[0]),
        op,
        None,
        ("e" if left_index is None else "u", left, "left"),
        ("e" if right_index is None else "v", right, "right"),
    )


def _rows(tensor: Tensor, index: Any, name: str) -> Tensor:
    check_field(tensor, name)
    rows = tensor.shape[0]
    if index is not None:
        return checked_ids(index, rows, f"{name}_index")[0].to(tensor.device)
    if not is_traced():  # It would limit a symbolic size.
        check_count(rows, f"the rows of {name!r}")
    return id_range(rows, torch.int32, tensor.device, f"an index of the rows of {name!r}")
