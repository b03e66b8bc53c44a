"""The torch calls that are recorded: for each name, a function from its arguments to a term.

These take torch's arguments, with terms for tensors. They need not check them: a call counts as
unknown if its translation raises anything, or if torch refuses it or gives another shape.
"""

from collections.abc import Callable, Sequence
from functools import partial
from functools import reduce as fold
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels._backends.expression import Expr
from mpkernels._fusion import products, views
from mpkernels._fusion.expressions import DEGREE, reduce, stored
from mpkernels._fusion.terms import Dims, Term, pointwise, require, rowwise, total
from mpkernels._primitives.programs import EXACT_POWERS, apply

_MOST_FACTORS = 8  # Each is a step of a program.

# Elementwise operations.


def _plain(op: str, *settings: tuple[str, float]) -> Callable[..., Term]:
    """An operation on one tensor, whose settings have these names and defaults."""

    def translate(x: Term, *given: Any, inplace: bool = False, **named: Any) -> Term:
        rest = [named.pop(name, default) for name, default in settings[len(given) :]]
        require(not named and len(given) <= len(settings))
        return pointwise(op, x, *given, *rest)

    return translate


def _binary(op: str) -> Callable[..., Term]:
    return lambda x, other: pointwise(op, x, other)


def _reflected(op: str) -> Callable[..., Term]:
    return lambda x, other: pointwise(op, other, x)


def _power(x: Any, exponent: Any) -> Term:
    if not isinstance(exponent, Term) and exponent == 0:  # All its derivatives are 0, at 0 too.
        return pointwise("where", 0, x, 1)
    if not isinstance(exponent, Term) and exponent in EXACT_POWERS:
        return x.like(apply("pow", x.expr, exponent))
    return pointwise("pow", x, exponent)


def _clamp(x: Term, min: Any = None, max: Any = None) -> Term:
    x = x if min is None else pointwise("clamp_min", x, min)
    return x if max is None else pointwise("clamp_max", x, max)


def _gelu(x: Term, approximate: str = "none") -> Term:
    return pointwise("gelu_tanh" if approximate == "tanh" else "gelu", x)


def _sign(x: Term) -> Term:
    """With a gradient of zeros, where a program would give none."""
    return x.like(apply("where", 0, x.expr, apply("sign", x.expr)))


def _full_like(x: Term, fill_value: float) -> Term:
    return pointwise("where", 0, pointwise("detach", x), fill_value)


# Reductions, over dimensions of a row or over a mailbox's messages.


def _total(reducer: str, x: Term, dim: Dims, keepdim: bool = False) -> Term:
    if x.axes == "S":
        require(dim == 0 and not keepdim)
        x, dim = Term(x.expr, "e"), 1
    return total(x, dim, keepdim, reducer)


def _product(x: Term, dim: int, keepdim: bool = False) -> Term:
    first, *others = views.unbind(x, dim)
    require(len(others) < _MOST_FACTORS)
    shape = x.expr.sum([x.in_row(dim)], keepdim).shape
    return x.like(fold(Expr.__mul__, [each.expr for each in others], first.expr).reshape(shape))


def _values(x: Tensor, reducer: str, dim: int) -> Tensor:
    return getattr(x, reducer)(dim, keepdim=True).values


def _in_rows(x: Term, dims: Sequence[int], keepdim: bool, *call: Any) -> Term:
    kept = [1 if i in dims else n for i, n in enumerate(x.row)]
    left = kept if keepdim else [n for i, n in enumerate(x.row) if i not in dims]
    return x.like(rowwise(x, kept, [x.expr], *call).expr.reshape(left))


def _extreme(reducer: str, x: Term, dim: Any, keepdim: bool = False) -> Any:
    """The values. Their positions, if anything reads them, come from torch."""
    if isinstance(dim, Term):
        return pointwise(f"{reducer}imum", x, dim)
    in_row, has_degree = x.dims(dim)
    if has_degree:
        return x.on_nodes(reduce(x.expr, reducer), keepdim), None
    return _in_rows(x, in_row, keepdim, _values, reducer, in_row[0] - len(x.row)), None


def _tied_extreme(reducer: str, x: Term, dim: Dims, keepdim: bool = False) -> Term:
    """``amax`` and ``amin`` share the gradient among ties."""
    in_row, has_degree = x.dims(dim)
    if not has_degree:
        dims = tuple(dim - len(x.row) for dim in in_row)
        return _in_rows(x, in_row, keepdim, getattr(torch, f"a{reducer}"), dims, True)
    require(not in_row)
    messages = stored(x.expr)
    best = reduce(apply("detach", messages), reducer)
    loses = messages < best if reducer == "max" else messages > best
    shares = apply("where", loses, 0, messages / reduce(1 - loses, "sum"))
    rounded = reduce(shares, "sum")  # It has the right gradient, and ``best`` the right bits.
    zero = rounded - apply("detach", rounded)
    return x.on_nodes(apply("where", zero.eq(0), best + zero, rounded), keepdim)


def _variance(
    x: Term, dim: Dims, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Term:
    require(not isinstance(dim, bool))
    correction = int(unbiased) if correction is None else correction
    in_row, has_degree = x.dims(dim)
    require(has_degree and not in_row)
    # Equal messages must give exactly 0, as in torch: the root would magnify any rounding.
    messages = stored(x.expr)
    shifted = messages - reduce(apply("detach", messages), "max")
    squares = reduce(apply("square", shifted - reduce(shifted, "mean")), "sum")
    return x.on_nodes(squares / apply("relu", DEGREE - correction), keepdim)


def _deviation(*args: Any, **kwargs: Any) -> Term:
    return pointwise("root", _variance(*args, **kwargs))


def _softmax(x: Term, dim: int, dtype: None = None, *, _stacklevel: int = 0) -> Term:
    require(dtype is None)
    if x.dims(dim)[1]:
        return x.like(Expr("softmax", x.row, (x.expr,), "mailbox"))
    return rowwise(x, x.row, [x.expr], torch.softmax, x.in_row(dim) - len(x.row))


def _norm(
    x: Term, p: Any = 2, dim: Any = None, keepdim: bool = False, out: None = None, dtype: Any = None
) -> Term:
    require(p in (1, 2, "fro") and dtype is None)
    if p == 1:
        return total(pointwise("abs", x), dim, keepdim)
    return pointwise("root", total(pointwise("square", x), dim, keepdim))


def _vector_norm(x: Term, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Term:
    require(ord is None or isinstance(dim, int))  # Those of matrices differ.
    return _norm(x, 2 if ord is None else ord, dim, keepdim)


def _normalize(x: Term, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Term:
    return pointwise("div", x, _clamp(_norm(x, p, dim, True), eps))


def _cosine_similarity(x1: Term, x2: Term, dim: int = 1, eps: float = 1e-8) -> Term:
    require(x1.row == x2.row)
    return total(pointwise("mul", *(_normalize(x, 2, dim, eps) for x in (x1, x2))), dim, False)


def _normed(x: Tensor, *rest: Any) -> Tensor:
    *affine, shape, eps = rest
    weight, bias = [*affine, None, None][:2]
    return F.layer_norm(x, shape, weight, bias, eps)


def _layer_norm(
    x: Term, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Term:
    """torch's own kernel is faster than a program's two sums."""
    affine = [each for each in (weight, bias) if each]
    require(len(shape) <= len(x.row) and (weight or not bias) and not any(a.axes for a in affine))
    return rowwise(x, x.row, [each.expr for each in (x, *affine)], _normed, tuple(shape), eps)


def _same(x: Term) -> Term:
    return x


_UNARY = """
    abs acos asin atan cos detach erf exp expm1 log log10 log1p log2 logsigmoid mish neg reciprocal
    relu relu6 rsqrt selu sigmoid silu sin softsign sqrt square tan tanh
"""
_COMPARISONS = {
    **{f"{op} __{op}__": _binary(op) for op in ("lt", "le", "gt", "ge", "eq", "ne")},
    "logical_and __and__": _binary("logical_and"),
    "logical_or __or__": _binary("logical_or"),
    "logical_not __invert__": _plain("logical_not"),
}
_BY_NAMES: dict[str, Callable[..., Any]] = {
    **{op: _plain(op) for op in _UNARY.split()},
    **{op: _binary(op) for op in ("add", "maximum", "minimum", "atan2")},
    **_COMPARISONS,
    "sub subtract": _binary("sub"),
    "mul multiply": _binary("mul"),
    "div divide true_divide": _binary("div"),
    "rsub __rsub__": _reflected("sub"),
    "__rdiv__": _reflected("div"),
    "pow __pow__": _power,
    "__rpow__": _reflected("pow"),
    "clamp clip clamp_min": _clamp,
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "leaky_relu": _plain("leaky_relu", ("negative_slope", 0.01)),
    "elu": _plain("elu", ("alpha", 1)),
    "celu": _plain("celu", ("alpha", 1)),
    "softplus": _plain("softplus", ("beta", 1), ("threshold", 20)),
    "hardtanh": _plain("hardtanh", ("min_val", -1), ("max_val", 1)),
    "gelu": _gelu,
    "sign": _sign,
    "masked_fill": lambda x, mask, value: pointwise("where", mask, value, x),
    "zeros_like": lambda x: _full_like(x, 0),
    "ones_like": lambda x: _full_like(x, 1),
    "full_like": _full_like,
    "clone contiguous": _same,
    **{name: partial(_total, name) for name in ("sum", "mean")},
    **{name: partial(_extreme, name) for name in ("max", "min")},
    **{f"a{name}": partial(_tied_extreme, name) for name in ("max", "min")},
    "prod": _product,
    "var": _variance,
    "std": _deviation,
    "softmax": _softmax,
    "norm": _norm,
    "normalize": _normalize,
    "cosine_similarity": _cosine_similarity,
    "layer_norm": _layer_norm,
    **products.BY_NAMES,
    **views.BY_NAMES,
}


def spellings(names: str) -> list[Any]:
    """The functions and methods that have one of these names."""
    found = [getattr(owner, name, None) for owner in (torch, Tensor, F) for name in names.split()]
    return list(filter(callable, found))


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    **{func: translate for names, translate in _BY_NAMES.items() for func in spellings(names)},
    **views.SIZED,
    torch.where: lambda condition, x, other: pointwise("where", condition, x, other),
    Tensor.where: lambda x, condition, other: pointwise("where", condition, x, other),
    torch.linalg.norm: _vector_norm,
    torch.linalg.vector_norm: _vector_norm,
}
COMPARISONS = set(spellings(" ".join(_COMPARISONS)))
TAKERS = {
    "E": {views.view, views.reshape, *spellings("linear mm bmm matmul")},
    "S": set(spellings("sum mean")),
}
"""The only calls that take a tensor with these axes, whose first size is not that of the edges."""
