"""The elementwise operations that have a functor: their meaning in torch, and their derivatives."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mpkernels._backends.expression import as_expr, elementwise


class Operation(NamedTuple):
    """``rule(g, y, *args)`` gives each argument's gradient, from the result and its gradient.

    The rules take torch's side at kinks. ``None`` stands for no gradient.
    """

    meaning: Callable[..., Tensor]
    rule: Callable[..., Any] | None = None


where, exp, log, sin, cos, sqrt, sign, sigmoid, power = (
    partial(elementwise, op)
    for op in "where exp log sin cos sqrt sign sigmoid pow".split()  # noqa: SIM905
)


def _flat(g: Any, y: Any, x: Any) -> Any:
    return [as_expr(0).broadcast_to(x.shape)]


def _split(g: Any, condition: Any) -> Any:
    return where(condition, g, 0), where(condition, 0, g)


def _of_larger(g: Any, a: Any, b: Any) -> Any:
    shared = where(a.eq(b), g * 0.5, g)
    return where(a < b, 0, shared), where(a > b, 0, shared)


def _of_power(g: Any, y: Any, a: Any, b: Any) -> Any:
    by_base = where(b.eq(0), 0, g * (b * power(a, b - 1)))
    return by_base, g * where(a.eq(0) * (b >= 0), 0, y * log(a))


def _of_angle(g: Any, a: Any, b: Any) -> Any:
    squares = a * a + b * b
    scale = where(squares.eq(0), 0, g / where(squares.eq(0), 1, squares))
    return scale * b, -(scale * a)


def _of_gelu_backward(g: Any, y: Any, a: Any, x: Any) -> Any:
    density = exp(x * x * -0.5) * (2 * math.pi) ** -0.5
    return elementwise("gelu_backward", g, x), g * a * (density * (2 - x * x))


def _elu(x: Tensor, alpha: Tensor) -> Tensor:
    return torch.where(x <= 0, alpha * x.where(x <= 0, 0).expm1(), x)


def _log1p_exp(x: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(x > threshold, x, x.masked_fill(x > threshold, 0).exp().log1p())


def _hardtanh(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return torch.where(x <= low, low.detach(), torch.where(x >= high, high.detach(), x))


def _root(x: Tensor) -> Tensor:
    return x.masked_fill(x == 0, 1).sqrt().masked_fill(x == 0, 0)


OPERATIONS = {
    "detach": Operation(torch.detach),
    "add": Operation(torch.add, lambda g, y, a, b: (g, g)),
    "sub": Operation(torch.sub, lambda g, y, a, b: (g, -g)),
    "mul": Operation(torch.mul, lambda g, y, a, b: (g * b, g * a)),
    "div": Operation(torch.div, lambda g, y, a, b: (g / b, -g * (y / b))),
    "neg": Operation(torch.neg, lambda g, y, x: [-g]),
    "abs": Operation(torch.abs, lambda g, y, x: [g * sign(x)]),
    "sign": Operation(torch.sign, _flat),
    "floor": Operation(torch.floor, _flat),
    "lt": Operation(torch.lt),
    "le": Operation(torch.le),
    "eq": Operation(torch.eq),
    "ne": Operation(torch.ne),
    "where": Operation(
        lambda c, a, b: torch.where(c != 0, a, b), lambda g, y, c, a, b: (None, *_split(g, c))
    ),
    "maximum": Operation(torch.maximum, lambda g, y, a, b: _of_larger(g, a, b)),
    "minimum": Operation(torch.minimum, lambda g, y, a, b: _of_larger(g, b, a)),
    "clamp_min": Operation(
        torch.clamp_min, lambda g, y, x, low: (where(x >= low, g, 0), where(x < low, g, 0))
    ),
    "clamp_max": Operation(
        torch.clamp_max, lambda g, y, x, high: (where(x <= high, g, 0), where(x > high, g, 0))
    ),
    "pow": Operation(torch.pow, _of_power),
    "sqrt": Operation(torch.sqrt, lambda g, y, x: [g / (y + y)]),
    # The square root in a norm, whose gradient at 0 is 0.
    "root": Operation(_root, lambda g, y, x: [where(x.eq(0), 0, g / where(x.eq(0), 1, y + y))]),
    "exp": Operation(torch.exp, lambda g, y, x: [g * y]),
    "expm1": Operation(torch.expm1, lambda g, y, x: [g * (y + 1)]),
    "log": Operation(torch.log, lambda g, y, x: [g / x]),
    "log1p": Operation(torch.log1p, lambda g, y, x: [g / (x + 1)]),
    "sin": Operation(torch.sin, lambda g, y, x: [g * cos(x)]),
    "cos": Operation(torch.cos, lambda g, y, x: [-g * sin(x)]),
    "asin": Operation(torch.asin, lambda g, y, x: [g / sqrt(1 - x * x)]),
    "acos": Operation(torch.acos, lambda g, y, x: [-g / sqrt(1 - x * x)]),
    "atan": Operation(torch.atan, lambda g, y, x: [g / (x * x + 1)]),
    "atan2": Operation(torch.atan2, lambda g, y, a, b: _of_angle(g, a, b)),
    "tanh": Operation(torch.tanh, lambda g, y, x: [g * (1 - y * y)]),
    "erf": Operation(torch.erf, lambda g, y, x: [g * exp(-(x * x)) * (2 / math.sqrt(math.pi))]),
    "sigmoid": Operation(torch.sigmoid, lambda g, y, x: [elementwise("sigmoid_backward", g, y)]),
    "sigmoid_backward": Operation(
        torch.ops.aten.sigmoid_backward,
        lambda g, y, a, s: (elementwise("sigmoid_backward", g, s), g * a * (1 - (s + s))),
    ),
    "relu": Operation(torch.relu, lambda g, y, x: [elementwise("relu_backward", g, y)]),
    "relu_backward": Operation(
        lambda a, r: torch.where(r <= 0, 0, a),
        lambda g, y, a, r: (elementwise("relu_backward", g, r), None),
    ),
    "gelu": Operation(
        torch.nn.functional.gelu, lambda g, y, x: [elementwise("gelu_backward", g, x)]
    ),
    "gelu_backward": Operation(torch.ops.aten.gelu_backward, _of_gelu_backward),
    "leaky_relu": Operation(
        lambda x, slope: torch.where(x > 0, x, x * slope),
        lambda g, y, x, slope: (where(x > 0, g, g * slope), where(x > 0, 0, g) * x),
    ),
    "elu": Operation(
        _elu,
        lambda g, y, x, alpha: (
            where(x <= 0, g * alpha * exp(where(x <= 0, x, 0)), g),
            g * elementwise("expm1", where(x > 0, 0, x)),
        ),
    ),
    "log1p_exp": Operation(
        _log1p_exp, lambda g, y, x, threshold: (where(x > threshold, g, g * sigmoid(x)), None)
    ),
    "hardtanh": Operation(
        _hardtanh, lambda g, y, x, low, high: (where((x <= low) + (x >= high), 0, g), None, None)
    ),
}
