"""Message passing on plain tensors, with the operator given by name."""

from typing import Any, cast

from torch import Tensor

from mpkernels._arguments import check_choice
from mpkernels._primitives.compute import (
    BINARY_OPS,
    REDUCERS,
    SIDES,
    Operand,
    adjacency_of,
    compute,
)

_OPS = (*BINARY_OPS, "copy_lhs", "copy_rhs")


def gspmm(
    g: Any, op: str, reduce_op: str, lhs_data: Tensor | None, rhs_data: Tensor | None
) -> Tensor:
    """For each destination, ``reduce_op`` over its edges of ``op(source's lhs, edge's rhs)``.

    No message is stored. A destination without in-edges gets 0.

    Args:
        g: A graph with one relation.
        op: As in ``gsddmm``.
        reduce_op: ``"sum"``, ``"mean"``, ``"max"`` or ``"min"``.
        lhs_data: A row for each source.
        rhs_data: A row for each edge.
    """
    check_choice("reduce_op", reduce_op, REDUCERS)
    return _run(g, op, reduce_op, ("u", lhs_data, "lhs_data"), ("e", rhs_data, "rhs_data"))


def gsddmm(
    g: Any,
    op: str,
    lhs_data: Tensor | None,
    rhs_data: Tensor | None,
    lhs_target: str = "u",
    rhs_target: str = "v",
) -> Tensor:
    """For each edge, ``op(lhs, rhs)``. The dimensions after the first broadcast.

    Args:
        g: A graph with one relation.
        op: The operator of any binary builtin, such as ``"add"``, ``"mul"`` or ``"dot"``. Or
            ``"copy_lhs"`` or ``"copy_rhs"``, whose other operand may be ``None``.
        lhs_target: Whether ``lhs_data`` has a row for each source (``"u"``), each destination
            (``"v"``) or each edge (``"e"``).
        rhs_target: The same for ``rhs_data``.
    """
    check_choice("lhs_target", lhs_target, SIDES)
    check_choice("rhs_target", rhs_target, SIDES)
    lhs, rhs = (lhs_target, lhs_data, "lhs_data"), (rhs_target, rhs_data, "rhs_data")
    return _run(g, op, None, lhs, rhs)


def _run(g: Any, op: str, reducer: str | None, *given: tuple[str, Tensor | None, str]) -> Tensor:
    check_choice("op", op, _OPS)
    lhs, rhs = cast("tuple[Operand, Operand]", given)
    if op in BINARY_OPS:
        return compute(adjacency_of(g), op, reducer, lhs, rhs)
    return compute(adjacency_of(g), "copy", reducer, lhs if op == "copy_lhs" else rhs)
