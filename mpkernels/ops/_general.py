"""Message passing on plain tensors, with the operator given by name."""

from typing import Any, cast

from torch import Tensor

from mpkernels.ops._derivatives import BINARY_OPS
from mpkernels.ops._messages import REDUCERS, Operand, adjacency_of, check_choice, compute

_OPS = (*BINARY_OPS, "copy_lhs", "copy_rhs")
_SIDES = ("u", "v", "e")


def gspmm(
    g: Any, op: str, reduce_op: str, lhs_data: Tensor | None, rhs_data: Tensor | None
) -> Tensor:
    """For each destination, ``reduce_op`` over its edges of ``op(source's lhs, edge's rhs)``.

    ``op`` is a binary operator, ``"copy_lhs"`` or ``"copy_rhs"``. No message is stored.
    """
    check_choice("reduce_op", reduce_op, REDUCERS)
    return run(g, op, reduce_op, ("u", lhs_data, "lhs_data"), ("e", rhs_data, "rhs_data"))


def gsddmm(
    g: Any,
    op: str,
    lhs_data: Tensor | None,
    rhs_data: Tensor | None,
    lhs_target: str = "u",
    rhs_target: str = "v",
) -> Tensor:
    """For each edge, ``op(lhs, rhs)``. A target, ``"u"``, ``"v"`` or ``"e"``, is an operand's side.

    ``op`` is a binary operator, ``"copy_lhs"`` or ``"copy_rhs"``.
    """
    check_choice("lhs_target", lhs_target, _SIDES)
    check_choice("rhs_target", rhs_target, _SIDES)
    lhs, rhs = (lhs_target, lhs_data, "lhs_data"), (rhs_target, rhs_data, "rhs_data")
    return run(g, op, None, lhs, rhs)


def run(g: Any, op: str, reducer: str | None, *given: tuple[str, Tensor | None, str]) -> Tensor:
    check_choice("op", op, _OPS)
    lhs, rhs = cast("tuple[Operand, Operand]", given)
    if op in BINARY_OPS:
        return compute(adjacency_of(g), op, reducer, lhs, rhs)
    return compute(adjacency_of(g), "copy", reducer, lhs if op == "copy_lhs" else rhs)
