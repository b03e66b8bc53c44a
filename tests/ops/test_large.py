"""Sizes at which the kernels change their plan: cut rows, threads, big outputs, 64-bit offsets."""

from functools import partial
from math import inf, nan

import pytest
import torch

import mpkernels
from mpkernels import ops
from tests.ops import cases
from tests.ops.cases import assert_same, with_gradients

DEGREE = 9001


@pytest.fixture(autouse=True)
def _threaded(set_threads):
    set_threads(2)


@pytest.mark.parametrize(
    ("builtin", "reducer", "shapes", "dtype"),
    [
        ("copy_u", "sum", [(17,)], torch.float32),
        ("copy_u", "sum", [(9,)], torch.bfloat16),
        ("copy_u", "mean", [()], torch.float32),
        ("copy_u", "mean", [(3,)], torch.int32),
        ("copy_u", "max", [(17,)], torch.float32),
        ("copy_e", "sum", [(3,)], torch.int64),
        ("copy_e", "min", [(3,)], torch.float16),
        ("u_mul_e", "sum", [(2, 8), (2, 1)], torch.float32),
        ("u_mul_e", "max", [(5, 1), (1, 3)], torch.float64),
        ("e_div_v", "mean", [(3,), (3,)], torch.float64),
        ("u_sub_v", "min", [(3,), (3,)], torch.int32),
        ("u_add_v", None, [(9,), (9,)], torch.float32),
        ("u_dot_v", None, [(17,), (17,)], torch.float32),
        ("v_dot_e", None, [(2, 5), (5,)], torch.float64),
        ("e_dot_u", None, [(5,), (5,)], torch.int32),
        ("u_dot_v", "sum", [(2, 8), (2, 8)], torch.float32),
        ("u_dot_e", "max", [(9,), (9,)], torch.float64),
    ],
    ids=str,
)
@pytest.mark.usefixtures("instruction_set")
@pytest.mark.slow_to_emulate  # tests/cuda has smaller hubs.
def test_hubs(device, builtin, reducer, shapes, dtype):
    case = cases.hubs(DEGREE, device)
    case.check(builtin, reducer, *case.operands(builtin, shapes, dtype))


@pytest.mark.parametrize("reducer", ["mean", "max"])
@pytest.mark.usefixtures("instruction_set")
def test_a_hub_wider_than_a_tile(device, reducer):
    case = cases.star(5000, device)
    case.check("copy_e", reducer, torch.randn(5000, 150).to(device))


@pytest.mark.parametrize("reducer", ["sum", "min"])
def test_degrees_on_and_beside_powers_of_two(device, reducer):
    degrees = torch.tensor([2**power + step for power in range(7, 14) for step in (-1, 0, 1)])
    dst = torch.repeat_interleave(degrees)
    case = cases.Case(torch.randint(21, dst.shape), dst, 21, device)
    case.check("u_add_e", reducer, *case.operands("u_add_e", [(2,), (2,)]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("width", [3, 16, 75])
@pytest.mark.parametrize("builtin", ["copy_u", "copy_e", "u_add_v"])
@pytest.mark.usefixtures("instruction_set")
def test_the_gradient_of_max_in_short_and_long_rows(builtin, width, dtype):
    dst = torch.repeat_interleave(torch.randperm(40))
    case = cases.Case(torch.randint(40, dst.shape), dst, 40, torch.device("cpu"))
    case.check(builtin, "max", *case.operands(builtin, [(width,), (width,)], dtype))


def test_an_infinite_gradient_reaches_the_argmax_alone(device):
    x = torch.eye(3, device=device).repeat(1, 8).requires_grad_()
    out = cases.star(3, device).run("copy_e", "max", x)
    (grad,) = torch.autograd.grad(out, x, torch.full_like(out, inf))
    assert_same(grad, torch.where(x == 1, inf, 0))


@pytest.mark.parametrize(("reducer", "sign"), [("max", 1), ("min", -1)])
@pytest.mark.usefixtures("instruction_set")
def test_the_argmax_across_the_chunks_of_a_hub(device, reducer, sign):
    early, middle, late = 3, DEGREE // 2, DEGREE - 1
    # The value of most edges, the exceptions, and the edge that must win.
    columns = [
        (1, {}, 0),
        (-inf, {}, 0),
        (-inf, {late: -5}, late),
        (1, {middle: 2, late: 2}, middle),
        (1, {middle: inf, late: inf}, middle),
        (1, {early: inf, late: nan}, late),
        (1, {early: nan, late: inf}, early),
        (1, {middle: nan, late: nan}, middle),
    ]
    x = torch.tensor([usual for usual, _, _ in columns]).repeat(DEGREE, 1)
    expected = torch.zeros_like(x)
    for column, (_, exceptions, argmax) in enumerate(columns):
        for edge, value in exceptions.items():
            x[edge, column] = value
        expected[argmax, column] = 1
    run = partial(cases.star(DEGREE, device).run, "copy_e", reducer)
    out, grad = with_gradients(run, sign * x.to(device))
    assert_same(sign * out[0], [1, -inf, -5, 2, inf, nan, nan, nan])
    assert_same(grad, expected)
    assert_same(run(sign * x.to(device)), out)


@pytest.mark.parametrize("reducer", ["sum", "mean"])
@pytest.mark.usefixtures("instruction_set")
def test_infinities_add_up_across_the_chunks_of_a_hub(device, reducer):
    x = torch.zeros(DEGREE, 4, device=device)
    x[0], x[-1] = torch.tensor([[inf, 0, inf, 0], [0, -inf, -inf, nan]])
    assert_same(cases.star(DEGREE, device).run("copy_e", reducer, x)[0], [inf, -inf, nan, nan])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
@pytest.mark.parametrize("width", [64, 67])
@pytest.mark.usefixtures("instruction_set")
@pytest.mark.not_emulated
def test_outputs_of_many_megabytes(device, width, dtype):
    rows = 12 * 2**20 // (width * dtype.itemsize)
    src, dst = torch.randint(50, (rows,)), torch.randperm(rows)
    g = cases.Case(src, dst, rows, device).graph
    x = torch.empty(rows, width, dtype=dtype).random_(100)
    on_device = x.to(device)
    assert torch.equal(ops.copy_u(g, on_device).cpu(), x[src])
    assert torch.equal(ops.u_add_v(g, on_device, on_device).cpu(), x[src] + x[dst])
    assert torch.equal(ops.copy_u_sum(g, on_device).cpu()[dst], x[src])


@pytest.mark.not_emulated
@pytest.mark.slow  # tests/cuda has a sparser form, which runs on the CPU too.
def test_rows_times_width_may_pass_two_to_the_31(device):
    rows, width = 2**17 + 2, 2**14
    # Of the input, only the rows that edges read are ever touched.
    x = torch.empty(rows, width, dtype=torch.float16, device=device)
    x[0], x[-2], x[-1] = 1, 2, 3
    g = cases.Case([rows - 1, 0, rows - 2], [0, rows - 1, rows - 1], rows, device).graph
    assert_same(ops.u_sub_v(g, x, x)[:, -1], [2, -2, -1])
    assert_same(ops.u_dot_v(g, x, x)[:2], [[3 * width]] * 2)
    assert_same(ops.copy_u_max(g, x)[[0, -2, -1], -1], [3, 0, 2])

    # As many edges. This is one test, so that two workers never hold 4.3 GB each.
    src = torch.zeros(rows, dtype=torch.int64)
    src[-1] = 1
    x = torch.tensor([[5], [7]], dtype=torch.float16, device=device).repeat(1, width)
    out = ops.copy_u(cases.Case(src, src, 2, device).graph, x)
    assert_same(out[[0, -2, -1]], x[[0, 0, 1]])


@pytest.mark.parametrize("grouped_by", ["u", "v"])
def test_a_dot_product_goes_by_the_end_that_groups_the_edges(device, grouped_by):
    grouped, scattered = torch.randint(6000, (2, 40_000), device=device)
    ends = grouped.sort().values, scattered
    src, dst = ends if grouped_by == "u" else ends[::-1]
    g = mpkernels.graph((src, dst), num_nodes=6000)
    x, y = torch.randn(2, 6000, 50, device=device)  # The CPU gathers less than 1 MiB in any order.
    torch.testing.assert_close(ops.u_dot_v(g, x, y), (x[src] * y[dst]).sum(-1, keepdim=True))
    assert set(g._adjacency.csrs) == {grouped_by if device.type == "cpu" else "v"}
