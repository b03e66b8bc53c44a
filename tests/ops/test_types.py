"""Promotion, exact integers, half precision, and copies of any type."""

import itertools
from functools import partial

import pytest
import torch

from mpkernels import DGLError, ops
from tests import oracle
from tests.ops import cases
from tests.ops.cases import DTYPES, INTEGERS, assert_same

pytestmark = pytest.mark.usefixtures("instruction_set")

HALVES = [torch.float16, torch.bfloat16]
NARROW = [torch.bool, torch.uint8, torch.int8, torch.int16]


@pytest.mark.parametrize(("left", "right"), list(itertools.permutations(DTYPES, 2)), ids=str)
@pytest.mark.slow_to_emulate
def test_mixed_operands_promote_as_in_torch(device, left, right):
    case = cases.small(device)
    for builtin, reducer in [("u_mul_e", "sum"), ("u_div_e", None), ("u_sub_e", "mean")]:
        case.check(builtin, reducer, case.field("u", (9,), left), case.field("e", (9,), right))


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_a_narrow_operand_promotes_to_its_partner(device, dtype):
    case = cases.small(device)
    case.check("u_mul_e", "sum", case.field("u", (9,)), case.field("e", (1,), dtype))


@pytest.mark.parametrize("dtype", [*NARROW, torch.complex64], ids=str)
def test_arithmetic_in_another_type_is_an_error(device, dtype):
    case = cases.small(device)
    x, w = case.field("u", (2,), dtype), case.field("e", (2,), dtype)
    for reducer in (None, "sum"):
        with pytest.raises(DGLError, match=str(dtype).removeprefix("torch.")):
            case.run("u_add_e", reducer, x, w)


def test_integer_division_and_mean_follow_the_default_float_type(device):
    case = cases.small(device)
    x, w = case.operands("u_div_e", [(3,), (3,)], torch.int32)
    torch.set_default_dtype(torch.float64)
    try:
        assert case.run("u_div_e", "max", x, w).dtype == torch.float64
        case.check("u_div_e", None, x, w)
        case.check("copy_u", "mean", x)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("reducer", [None, "sum", "max", "min"])
@pytest.mark.parametrize("op", ["add", "sub", "mul", "dot"])
def test_integers_are_exact_and_wrap_as_in_torch(device, op, reducer, dtype):
    info, case = torch.iinfo(dtype), cases.small(device)
    x, y = torch.randint(info.min, info.max, (2, 7, 19), dtype=dtype).to(device)
    case.check(f"u_{op}_v", reducer, x, y)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("reducer", ["mean", "max", "min"])
@pytest.mark.parametrize("degree", [3, 10_000])
def test_the_extreme_integers_survive(device, degree, reducer, dtype):
    info = torch.iinfo(dtype)
    x = torch.tensor([[info.min, info.max] * 9] * degree, dtype=dtype, device=device)
    cases.star(degree, device).check("copy_e", reducer, x)


@pytest.mark.parametrize("dtype", [*NARROW, *DTYPES, torch.complex64, torch.complex128], ids=str)
@pytest.mark.parametrize("shape", [(), (3,), (2, 35)], ids=str)
def test_copies_take_any_type(device, shape, dtype):
    case = cases.small(device)
    x = case.field("u", shape, torch.int64).clamp(min=0).to(dtype)
    assert_same(case.run("copy_u", None, x), x.cpu()[case.src])


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize("reducer", cases.REDUCERS)
def test_reducing_narrow_copies(device, reducer, dtype):
    case = cases.uniform(40, 200, device)
    x = (5 * case.field("u", (19,), torch.int64).clamp(min=-5) + 25).to(dtype)
    result = {"sum": torch.int64, "mean": torch.float32}.get(reducer, dtype)
    expected = case.expect("copy_u", reducer, x.cpu().long()).to(result)
    torch.testing.assert_close(case.run("copy_u", reducer, x).cpu(), expected)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("width", [1, 19])
def test_half_precision_accumulates_in_float32(device, width, dtype):
    case = cases.star(4096, device)
    ones = torch.ones(4097, width, dtype=dtype, device=device)
    assert_same(case.run("copy_u", "sum", ones)[0], [4096] * width)
    # This sum is past the largest float16, and its mean is not.
    assert_same(case.run("copy_u", "mean", 1024 * ones)[0], [1024] * width)
    _, _, gradient = cases.with_gradients(lambda x, y: ops.u_add_v(case.graph, x, y), ones, ones)
    assert_same(gradient[0], [4096] * width)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_half_precision_dot_accumulates_in_float32(device, dtype):
    ones = torch.ones(2, 2**15, dtype=dtype, device=device)
    assert_same(cases.star(1, device).run("u_dot_v", None, ones, ones), [[2**15]])


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_fused_half_precision_messages_are_not_rounded(device, dtype):
    eps = torch.finfo(dtype).eps
    x = torch.tensor([0, 1 + eps, -1], dtype=dtype, device=device)
    w = torch.tensor([1 + 4 * eps, 1 + 5 * eps], dtype=dtype, device=device)
    assert_same(cases.star(2, device).run("u_mul_e", "sum", x, w), [4 * eps**2, 0, 0])


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("op", ["add", "mul", "div"])
def test_every_half_precision_number_converts_and_rounds_as_in_torch(device, op, dtype):
    x = torch.arange(-(2**15), 2**15).short().view(dtype).reshape(-1, 32)
    y = x.flatten()[torch.randperm(2**16)].view_as(x)
    for other in (y, x.roll(1), torch.ones_like(x)):
        expected = oracle.binary(op, x.float(), other.float()).float().to(dtype)
        assert_same(ops.sampled_op(x.to(device), other.to(device), op=op), expected)


@pytest.mark.parametrize(("op", "right"), [("div", 1024.0), ("rshift", 10.0)])
def test_a_float16_gradient_does_not_overflow_on_the_way(device, op, right):
    # The left operands add up to more than the largest float16, and the gradient is far below it.
    x, y = (
        torch.full((129,), value, dtype=torch.float16, device=device) for value in (1024, right)
    )
    case = cases.star(128, device)
    run, expect = (partial(f, f"u_{op}_v", "sum") for f in (case.run, case.expect))
    expected = cases.with_gradients(expect, x.cpu().double(), y.cpu().double())[2]
    torch.testing.assert_close(cases.with_gradients(run, x, y)[2].cpu(), expected.half())


def test_a_float16_mean_shares_out_its_gradient_in_float32(device):
    # A share of this gradient is below the smallest float16, and the shares add up to the whole.
    degree, incoming = 2**14, 2**-12
    x = torch.ones(2, dtype=torch.float16, device=device, requires_grad=True)
    g = cases.Case([1] * degree, [0] * degree, 2, device).graph
    ops.copy_u_mean(g, x).backward(torch.full_like(x, incoming))
    assert_same(x.grad, [0, incoming])


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64], ids=str)
def test_wide_unsigned_integers_are_copied_exactly(device, dtype):
    largest = torch.iinfo(dtype).max
    graph = cases.Case([1, 0, 1], [0, 0, 1], 2, device).graph
    out = ops.copy_u(graph, torch.tensor([7, largest], dtype=dtype).to(device))
    assert (out.dtype, out.tolist()) == (dtype, [largest, 7, largest])
