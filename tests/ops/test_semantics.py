"""Answers known by hand, at the corners where message passing tends to go wrong."""

import math
from functools import partial
from math import inf, nan

import pytest
import torch

from mpkernels import ops
from tests.ops import cases
from tests.ops.cases import FLOATS, INTEGERS, REDUCERS, Case, assert_same, with_gradients

pytestmark = [pytest.mark.unsampled, pytest.mark.usefixtures("instruction_set")]


@pytest.fixture
def tensor(device):
    return partial(torch.tensor, device=device)


@pytest.mark.parametrize("reducer", REDUCERS)
def test_no_in_edges_gives_zero_and_no_gradient(device, tensor, reducer):
    run = partial(Case([0], [1], 2, device).run, "copy_u", reducer)
    out, grad = with_gradients(run, tensor([-3.0, 5.0]))
    assert_same(out, [0, -3])
    assert_same(grad, [1, 0])


@pytest.mark.parametrize("junk", [0.0, inf, nan])
@pytest.mark.parametrize("reducer", cases.ENDINGS)
@pytest.mark.parametrize("op", cases.OPERATORS)
def test_values_that_no_edge_reads_have_no_effect(device, tensor, op, reducer, junk):
    run = partial(Case([0], [1], 3, device).run, f"u_{op}_v", reducer)
    dirty = with_gradients(run, tensor([[3.0], [junk], [junk]]), tensor([[junk], [2.0], [junk]]))
    clean = with_gradients(run, tensor([[3.0], [1.0], [1.0]]), tensor([[1.0], [2.0], [1.0]]))
    for actual, expected in zip(dirty, clean, strict=True):
        assert_same(actual, expected)
    assert_same(dirty[1][1:], [[0], [0]])


@pytest.mark.parametrize("reducer", REDUCERS)
def test_gradient_sent_to_a_node_with_no_in_edges_goes_nowhere(device, tensor, reducer):
    x, y = (tensor([3.0, 5.0], requires_grad=True) for _ in range(2))
    Case([0], [1], 2, device).run("u_add_v", reducer, x, y).backward(tensor([nan, 1.0]))
    assert_same(x.grad, [1, 0])
    assert_same(y.grad, [0, 1])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("infinity", [inf, -inf])
@pytest.mark.parametrize("reducer", REDUCERS)
def test_a_real_infinity_is_kept(device, tensor, reducer, infinity, dtype):
    run = partial(Case([0], [1], 2, device).run, "copy_u", reducer)
    out, grad = with_gradients(run, tensor([infinity, 2], dtype=dtype))
    assert_same(out, [0, infinity])
    assert_same(grad, [1, 0])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("reducer", ["max", "min"])
def test_the_first_nan_wins_wherever_it_stands(device, reducer, dtype):
    run = partial(cases.star(19, device).run, "copy_e", reducer)
    first = torch.eye(19, dtype=dtype, device=device)
    x = cases.values((19, 19), dtype, device)
    x[::2], x[1::4] = inf, -inf
    x[first.bool()] = x[-1] = nan
    out, grad = with_gradients(run, x)
    assert out[0].isnan().all()
    assert_same(grad, first)
    assert_same(run(x), out)


@pytest.mark.parametrize("reducer", ["max", "min"])
def test_a_tie_goes_to_the_lowest_edge_id(device, tensor, reducer):
    run = partial(Case([2, 1], [0, 0], 3, device).run, "copy_u", reducer)
    assert_same(with_gradients(run, tensor([0.0, 4.0, 4.0]))[1], [0, 0, 1])
    assert_same(with_gradients(run, tensor([0.0, 0.0, -0.0]))[1], [0, 0, 1])
    assert_same(with_gradients(run, tensor([0.0, -0.0, 0.0]))[1], [0, 0, 1])


@pytest.mark.parametrize("reducer", ["max", "min"])
def test_a_tie_between_parallel_edges_counts_once(device, tensor, reducer):
    run = partial(Case([1, 1], [0, 0], 2, device).run, "u_mul_e", reducer)
    _, to_nodes, to_edges = with_gradients(run, tensor([0.0, 4.0]), tensor([3.0, 3.0]))
    assert_same(to_nodes, [0, 3])
    assert_same(to_edges, [4, 0])


@pytest.mark.parametrize(
    ("op", "loser", "gradients"),
    [("mul", inf, (2, -6)), ("div", 0.0, (0.5, 1.5)), ("lshift", 200.0, (4, -24 * math.log(2)))],
)
def test_an_infinite_loser_passes_no_gradient(device, tensor, op, loser, gradients):
    run = partial(cases.star(2, device).run, f"u_{op}_e", "max")
    _, to_nodes, to_edges = with_gradients(run, tensor([1.0, -5.0, -6.0]), tensor([loser, 2.0]))
    assert_same(to_nodes, [0, 0, gradients[0]])
    assert to_edges.tolist() == pytest.approx([0, gradients[1]])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("reducer", cases.ENDINGS)
@pytest.mark.parametrize("width", [1, 19])
def test_division_is_real(device, width, reducer, dtype):
    info = torch.finfo(dtype)
    # The reciprocal of the first overflows, and those of 41 and 49 round the wrong way.
    numbers = [info.tiny / 8, info.tiny * 7, 7, 41, 49, info.max / 7, info.max]
    x = torch.tensor(numbers, dtype=dtype, device=device)[:, None]
    loops = Case(range(7), range(7), 7, device)
    assert_same(loops.run("u_div_e", reducer, x.repeat(1, width), x), [[1] * width] * 7)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("degree", [41, 49])
def test_the_mean_of_ones_is_one(device, degree, dtype):
    ones = torch.ones(degree, 19, dtype=dtype, device=device)
    assert_same(ops.copy_e_mean(cases.star(degree, device).graph, ones)[0], ones[0])


@pytest.mark.parametrize("dtype", [torch.float32, *INTEGERS], ids=str)
def test_division_by_zero(device, tensor, dtype):
    loops = Case(range(3), range(3), 3, device)
    x = tensor([1, -1, 0], dtype=dtype)
    assert_same(loops.run("u_div_e", None, x, 0 * x.abs()), [inf, -inf, nan])


def test_shifts(device, tensor):
    run = partial(Case([0], [0], 1, device).run, "u_lshift_e", None)
    assert_same(run(tensor([3]), tensor([2])), [12])
    out, to_value, to_count = with_gradients(run, tensor([3.0]), tensor([2.0]))
    assert_same(out, [12])
    assert_same(to_value, [4])
    assert to_count.item() == pytest.approx(12 * math.log(2))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("reducer", [None, "sum", "max"])
@pytest.mark.parametrize("op", ["lshift", "rshift"])
def test_integer_shifts_follow_torch_for_any_count(device, tensor, op, reducer, dtype):
    info = torch.iinfo(dtype)
    x = tensor([info.min, -5, -1, 0, 1, 5, info.max], dtype=dtype)[:, None]
    counts = [info.min, -64, -33, -1, 0, 1, 30, 31, 32, 33, 62, 63, 64, 65, 256, info.max]
    counts = tensor(counts, dtype=dtype).repeat(7, 1)
    Case(range(7), range(7), 7, device).check(f"u_{op}_e", reducer, x, counts)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("op", "sign"), [("lshift", 1), ("rshift", -1)])
def test_float_shifts_over_the_whole_range(device, tensor, op, sign, dtype):
    run = partial(Case([0], [0], 1, device).run, f"u_{op}_e", None, tensor([3], dtype=dtype))
    whole = range(-125, 126)
    assert_same(run(sign * tensor([whole], dtype=dtype)), [[3 * 2.0**n for n in whole]])
    extremes = tensor([[-inf, -1e9, -5000, 5000, 1e9, inf, nan]], dtype=dtype)
    assert_same(run(sign * extremes), [[0, 0, 0, inf, inf, inf, nan]])
    counts = torch.linspace(-120, 120, 1001, dtype=dtype, device=device)[None]
    expected = (3 * counts.double().exp2()).to(dtype)
    torch.testing.assert_close(
        run(sign * counts), expected, atol=0, rtol=4 * torch.finfo(dtype).eps
    )


def test_parallel_edges_and_loops_each_count_and_keep_their_order(device, tensor):
    case = Case([1, 0, 1, 0], [1, 1, 0, 1], 2, device)
    x, w = tensor([1, 10]), tensor([1, 2, 3, 4])
    assert_same(case.run("copy_u", "sum", x), [10, 12])
    assert_same(case.run("u_mul_e", None, x, w), [10, 2, 30, 4])
