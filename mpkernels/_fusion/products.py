"""Translations of matrix products."""

import math
from collections.abc import Callable
from typing import Any

from mpkernels._backends.expression import Expr
from mpkernels._fusion.expressions import linear, matmul, reduce, transposed
from mpkernels._fusion.terms import Term, require


def _linear(x: Term, weight: Term, bias: Term | None = None) -> Term:
    require(x.axes and x.row and not weight.axes and weight.ndim == 2)
    require(x.axes != "E" or len(x.row) > 1)
    if bias is None:
        return x.like(linear(x.expr, weight.expr))
    require(not bias.axes and bias.row == weight.row[:1])
    return x.like(linear(x.expr, weight.expr, bias.expr))


def _matmul(a: Term, b: Term) -> Term:
    if not b.axes and b.ndim == 1:
        return a.like(_linear(a, b.like(b.expr.reshape((1, *b.row)))).expr.reshape(a.row[:-1]))
    if not b.axes and b.ndim == 2:
        return _linear(a, b.like(transposed(b.expr)))
    rows = a if a.axes else b
    rank = len(rows.row) - (rows.axes == "E")
    for x in (a, b):
        require((x.axes, len(x.row)) == (rows.axes, len(rows.row)) if x.axes else x.ndim <= rank)
    require(rank >= 2)
    return rows.like(matmul(a.expr, b.expr))


def _einsum(equation: str, *operands: Any) -> Term:
    """Two operands, as a product of ``[batch, m, k]`` and ``[batch, k, n]``."""
    inputs, output = equation.replace(" ", "").split("->")
    given = zip(operands if operands[1:] else operands[0], inputs.split(","), strict=True)
    (a, of_a), (b, of_b) = sorted(given, key=lambda pair: -len(pair[0].axes))
    lead = of_a[: len(a.axes)]
    require(lead and of_a.isalpha() and of_b.isalpha() and a.axes.startswith(b.axes))
    require(of_b.startswith(lead[: len(b.axes)]) and output.startswith(lead[0]))
    is_reduced = not output.startswith(lead)
    of_a, of_b, output = of_a[len(lead) :], of_b[len(b.axes) :], output[len(lead) - is_reduced :]
    require(not set(lead) & set(of_a + of_b + output))
    sizes = dict(zip(of_a + of_b, a.row + b.row, strict=True))
    require(a.row == tuple(sizes[letter] for letter in of_a))  # torch would broadcast.

    def letters(*inside: bool) -> str:
        return "".join(c for c in sizes if (c in of_a, c in of_b, c in output) == inside)

    def arranged(x: Expr, own: str, *groups: str) -> Expr:
        x = x.permute([own.index(letter) for letter in "".join(groups)])
        return x.reshape([math.prod(sizes[letter] for letter in group) for group in groups])

    batch, k = letters(True, True, True), letters(True, True, False)
    m, n = letters(True, False, True), letters(False, True, True)
    if b.axes or batch:
        product = matmul(arranged(a.expr, of_a, batch, m, k), arranged(b.expr, of_b, batch, k, n))
    else:
        product = linear(arranged(a.expr, of_a, m, k), arranged(b.expr, of_b, n, k))
    order = batch + m + n
    result = product.reshape([sizes[c] for c in order]).permute([order.index(c) for c in output])
    return a.on_nodes(reduce(result, "sum"), False) if is_reduced else a.like(result)


BY_NAMES: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "matmul mm bmm mv": _matmul,
    "addmm": lambda bias, x, weight: _linear(x, weight.like(transposed(weight.expr)), bias),
    "einsum": _einsum,
}
