"""Each operation has torch's values and gradients, at kinks, infinities and NaN too."""

import math
from functools import partial
from inspect import signature

import pytest
import torch
import torch.nn.functional as F

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._primitives.programs import (
    EXACT_POWERS,
    FORMULAS,
    OPERATIONS,
    Output,
    apply,
    composed,
    norm,
    operand,
    run,
)

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 6.0, math.inf, -math.inf, math.nan]
# Those that torch knows by another name or only with settings, and those settings.
OTHERWISE = {
    "where": (lambda c, a, b: torch.where(c != 0, a, b),),
    "root": (lambda x: x.masked_fill(x == 0, 1).sqrt() * (x != 0),),
    "sigmoid_backward": (torch.ops.aten.sigmoid_backward,),
    "relu_backward": (lambda grad, y: torch.where(y <= 0, 0, grad),),
    "gelu_backward": (torch.ops.aten.gelu_backward,),
    "leaky_relu": (F.leaky_relu, 0.2),
    "elu": (F.elu, 0.7),
    "celu": (F.celu, 0.5),
    "hardtanh": (F.hardtanh, -1.0, 2.0),
    "clamp": (torch.clamp, -1.0, 2.0),
    "softplus": (F.softplus, 2.0, 20.0),
    "log1p_exp": (lambda x, threshold: F.softplus(x, 1, threshold), 20.0),
    "gelu_tanh": (partial(F.gelu, approximate="tanh"),),
}
NAMES = [*OPERATIONS, *FORMULAS]


def in_torch(name):
    """The function, its settings, and how many operands come before them."""
    function, *settings = OTHERWISE.get(name) or [getattr(torch, name, None) or getattr(F, name)]
    if name in FORMULAS:
        count = len(signature(FORMULAS[name]).parameters)
    elif rule := OPERATIONS[name].rule:
        count = len(signature(rule).parameters) - 2
    else:
        count = 1 if name == "detach" else 2
    return function, settings, count - len(settings)


def on_edges(value, *columns, way=run):
    ids = torch.zeros(len(columns[0]), dtype=torch.int32)
    # A second output keeps a lone operator from going to a contraction.
    return way(Adjacency(ids, ids, 1, 1), [Output(value, "e")] * 2, columns)[0]


def with_gradients(function, columns):
    inputs = [x.clone().requires_grad_() for x in columns]
    out = function(*inputs).to(columns[0].dtype)
    total = out.sum() + sum(x[:0].sum() for x in inputs)
    return out.detach(), *torch.autograd.grad(total, inputs)


def compare(name, columns, way=run, **tolerance):
    function, settings, count = in_torch(name)
    value = apply(name, *[operand(i, "e", ()) for i in range(count)], *settings)
    actual = with_gradients(partial(on_edges, value, way=way), columns)
    expected = with_gradients(lambda *xs: function(*xs, *settings), [x.double() for x in columns])
    expected = [x.to(columns[0].dtype) for x in expected]
    torch.testing.assert_close(list(actual), expected, equal_nan=True, **tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_special_values(instruction_set, without_onednn, name):
    count = in_torch(name)[2]
    for dtype in (torch.float32, torch.float64):
        columns = torch.cartesian_prod(*[torch.tensor(SPECIAL, dtype=dtype)] * count)
        for way in (run, composed):
            compare(name, columns.view(-1, count).unbind(1), way)


@pytest.mark.parametrize("name", NAMES)
def test_second_derivatives(name):
    _, settings, count = in_torch(name)
    value = apply(name, *[operand(i, "e", ()) for i in range(count)], *settings)
    columns = torch.rand(count, 5, dtype=torch.float64) * 0.8 + 0.1
    if name not in ("pow", "root") and "log" not in name and "sqrt" not in name:
        columns[:, :2] *= -1

    def cubed(*inputs):  # which also has gradients if the operation has none
        return on_edges(value, *inputs) * inputs[0] ** 3

    inputs = [x.clone().requires_grad_() for x in columns]
    assert name == "detach" or torch.autograd.gradgradcheck(cubed, inputs, fast_mode=True)


ELEMENTARY = "exp expm1 log log1p sqrt sin cos tan asin acos atan tanh erf sigmoid floor"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_functions_are_good_to_a_few_units_in_the_last_place(instruction_set, dtype):
    limits = torch.finfo(dtype)
    everywhere = torch.linspace(math.log(limits.tiny) - 10, math.log(limits.max), 2000).double()
    ordinary = torch.linspace(-10, 9, 20000, dtype=torch.float64)
    x = torch.cat([everywhere.exp(), ordinary.exp(), torch.arange(2000) * (math.pi / 2)]).to(dtype)
    x = torch.cat([x, -x])
    for name in ELEMENTARY.split():
        torch.testing.assert_close(
            on_edges(apply(name, operand(0, "e", ())), x),
            getattr(torch, name)(x.double()).to(dtype),
            rtol=4 * limits.eps,
            atol=limits.tiny,
            equal_nan=True,
            msg=lambda text, name=name: f"{name}: {text}",
        )


def test_single_precision_powers_keep_their_digits(instruction_set):
    bases = torch.cat([torch.arange(-12.0, 13), torch.logspace(-44, 38, 200)])
    x, y = torch.cartesian_prod(bases, torch.tensor([-7, -0.3, 1.7, 2, 3, 5, 80.5, 2.0**24 - 1])).T
    actual = on_edges(apply("pow", operand(0, "e", ()), operand(1, "e", ())), x, y)
    expected = (x.double() ** y.double()).float()
    torch.testing.assert_close(actual, expected, rtol=1.2e-7, atol=2e-45, equal_nan=True)
    is_exact = (x.abs() < 13) & (x == x.round()) & (y > 1.9) & (y < 6)
    assert torch.equal(actual[is_exact], expected[is_exact])


def test_gelu_and_its_slope_are_good_to_six_places(instruction_set):
    compare("gelu", [torch.linspace(-15, 15, 5001)], rtol=3e-7, atol=1e-6)


@pytest.mark.parametrize("exponent", EXACT_POWERS)
def test_exact_powers(exponent):
    value, x = apply("pow", operand(0, "e", ()), exponent), torch.tensor([0.25, 2, -3, math.nan])
    actual = with_gradients(partial(on_edges, value), [x])
    expected = with_gradients(lambda x: x**exponent, [x])
    torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("order", [1, 2])
def test_a_norm_of_zeros_passes_no_gradient(order):
    x = torch.tensor([[3.0, -4.0], [0.0, 0.0]])
    actual = with_gradients(partial(on_edges, norm(operand(0, "e", [2]), [0], order=order)), [x])
    torch.testing.assert_close(actual, with_gradients(lambda x: x.norm(order, dim=1), [x]))
