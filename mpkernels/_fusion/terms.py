"""A user's tensor as an expression: which dimensions count edges or nodes, and what is in a row.

Whatever is not the same for each row, or for each node, is ``Unknown``.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mpkernels._backends.contraction import Shape
from mpkernels._backends.expression import Expr
from mpkernels._fusion import expressions
from mpkernels._primitives.programs import apply

Axes = Literal["", "e", "E", "S", "n", "nd", "m"]
"""The dimensions before a row's own: none for a shared tensor, edges, nodes, or nodes and degree.

``"m"`` is a mailbox's two as one. ``"E"`` is the edges and the row's first dimension as one, which
only a reshape or a matrix product takes. ``"S"`` is a stack, whose row's first dimension comes
before the edges. Only a sum or a mean over that takes it.
"""

Dims = int | Sequence[int]


class Unknown(Exception):
    """A call that cannot be recorded, and so runs as it is."""


def require(condition: object) -> None:
    if not condition:
        raise Unknown


@dataclass(frozen=True)
class Term:
    expr: Expr
    axes: Axes

    @property
    def row(self) -> Shape:
        return self.expr.shape

    @property
    def ndim(self) -> int:
        return len(self.axes) + len(self.row)

    def like(self, expr: Expr) -> "Term":
        return Term(expr, self.axes)

    def in_row(self, dim: int, more: int = 0) -> int:
        """The place in a row of a dimension of the tensor, or of one that has ``more``."""
        place = range(self.ndim + more)[dim] - len(self.axes)
        require(place >= 0 and self.axes)
        return place

    def dims(self, dims: Dims) -> tuple[list[int], bool]:
        """Those of ``dims`` that are in a row, and whether the mailbox's degree is among them."""
        given = [range(self.ndim)[dim] for dim in ([dims] if isinstance(dims, int) else dims)]
        require(given)
        has_degree = self.axes == "nd" and 1 in given
        return [self.in_row(dim) for dim in given if dim != 1 or not has_degree], has_degree

    def on_nodes(self, reduced: Expr, keepdim: bool) -> "Term":
        return Term(reduced.reshape((1, *reduced.shape)) if keepdim else reduced, "n")


def number(value: float) -> Expr:
    """A user's number. Its template makes it a constant, so that one plan serves all values."""
    return Expr("number", (), (), repr(float(value)))


def pointwise(op: str, *operands: Any) -> Term:
    """An elementwise operation, on terms and numbers that broadcast as in torch."""
    widest = max((x for x in operands if isinstance(x, Term)), key=lambda x: len(x.axes))
    require(widest.axes)

    def row(x: Any) -> Expr:
        if not isinstance(x, Term):
            return number(x)
        require(x.ndim == widest.ndim if x.axes else x.ndim <= widest.ndim)
        require(widest.axes.startswith(x.axes))
        return x.expr.reshape(x.row[max(len(x.row) - len(widest.row), 0) :])  # Only ones may go.

    return widest.like(apply(op, *map(row, operands)))


def total(x: Term, dims: Dims, keepdim: bool, reducer: str = "sum") -> Term:
    """The sum or the mean."""
    in_row, has_degree = x.dims(dims)
    result = x.expr.sum(in_row, keepdim)
    if reducer == "mean" and in_row:
        result = result / math.prod(x.row[dim] for dim in in_row)
    if has_degree:
        return x.on_nodes(expressions.reduce(result, reducer), keepdim)
    return x.like(result)


def rowwise(x: Term, shape: Sequence[int], args: Sequence[Expr], *call: Any) -> Term:
    """What a torch function gives for ``args`` and then its settings, which come in ``call``."""
    return x.like(Expr("rowwise", tuple(shape), tuple(args), *call))
