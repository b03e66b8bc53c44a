"""Operations that are written with others, and so need neither a functor nor a derivative."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate

from mpkernels._backends.expression import Expr, as_expr, elementwise, uniform
from mpkernels._primitives.programs.operations import OPERATIONS

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def apply(name: str, *operands: Expr | float) -> Expr:
    """An elementwise operation by its name in torch. Its settings follow its operands, in full."""
    if name == "pow" and operands[1] in EXACT_POWERS:
        return EXACT_POWERS[operands[1]](as_expr(operands[0]))
    if name in FORMULAS:
        return FORMULAS[name](*map(as_expr, operands))
    if name not in OPERATIONS:
        raise ValueError(f"Edge programs have no operation {name!r}")
    return elementwise(name, *operands)


def _gelu_tanh(x: Expr) -> Expr:
    return x * 0.5 * (apply("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)


EXACT_POWERS: dict[Expr | float, Callable[[Expr], Expr]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    5: lambda x: (x * x) * (x * x) * x,
    6: lambda x: (x * x * x) * (x * x * x),
    0.5: lambda x: apply("sqrt", x),
    -0.5: lambda x: apply("rsqrt", x),
    -1: lambda x: 1 / x,
    -2: lambda x: (1 / x) * (1 / x),  # The derivative of 1 / (x * x) overflows too soon.
}

FORMULAS: dict[str, Callable[..., Expr]] = {
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "logical_not": lambda x: x.eq(0),
    "logical_and": lambda a, b: a.ne(0) * b.ne(0),
    "logical_or": lambda a, b: (a.ne(0) + b.ne(0)).ne(0),
    "ceil": lambda x: -apply("floor", -x),
    "clamp": lambda x, low, high: apply("clamp_max", apply("clamp_min", x, low), high),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "log2": lambda x: apply("log", x) / math.log(2),
    "log10": lambda x: apply("log", x) / math.log(10),
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "relu6": lambda x: apply("hardtanh", x, 0, 6),
    "selu": lambda x: apply("elu", x, _SELU_ALPHA) * _SELU_SCALE,
    "celu": lambda x, alpha: apply("elu", x / alpha, 1) * alpha,
    "silu": lambda x: x * apply("sigmoid", x),
    "gelu_tanh": _gelu_tanh,
    "mish": lambda x: x * apply("tanh", apply("log1p_exp", x, 40)),
    "logsigmoid": lambda x: -apply("log1p_exp", -x, 40),
    "softsign": lambda x: x / (apply("abs", x) + 1),
    "softplus": lambda x, beta, threshold: apply("log1p_exp", x * beta, threshold) / beta,
}


def norm(x: Expr, dims: Sequence[int], keepdim: bool = False, order: int = 2) -> Expr:
    """The norm of order 1 or 2."""
    if order == 1:
        return apply("abs", x).sum(dims, keepdim)
    return apply("root", (x * x).sum(dims, keepdim))


def dropout(x: Expr, rate: Expr | float, seed: int) -> Expr:
    """``tensors[seed]`` is an int64 that decides the mask. Each dropout needs its own."""
    return x * apply("where", uniform(seed, x.shape) < rate, 0, 1 / (1 - as_expr(rate)))


def cat(parts: Sequence[Expr], dim: int) -> Expr:
    *starts, size = accumulate((part.shape[dim] for part in parts), initial=0)
    padded = [part.pad(dim, size, start) for part, start in zip(parts, starts, strict=True)]
    return reduce(Expr.__add__, padded)
