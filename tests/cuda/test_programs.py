"""Edge programs where their CUDA kernels change plan: lanes, cuts, tiles and room to stage in."""

import math
import random
from itertools import chain

import pytest
import torch

from mpkernels import DGLError
from mpkernels._backends.cuda.launch import CHUNK_EDGES
from mpkernels._backends.cuda.programs import plan_pass
from mpkernels._backends.program import Pass
from mpkernels._primitives.programs import (
    OPERATIONS,
    Output,
    apply,
    cat,
    composed,
    constant,
    dropout,
    operand,
)
from tests.cuda.cases import assert_same_bits, with_degrees
from tests.ops import cases
from tests.programs.checks import Call, everything
from tests.programs.test_operations import SPECIAL, in_torch
from tests.programs.test_random import random_outputs

pytestmark = pytest.mark.usefixtures("fenced_allocations")


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow, id=str(value)) for value in values]


GRAPHS = {
    "small": cases.small,
    "many edge lanes": lambda device: cases.uniform(5, 700, device),
    "around cuts": lambda device: with_degrees(
        [0, CHUNK_EDGES, CHUNK_EDGES + 1, 0, CHUNK_EDGES - 1, 3 * CHUNK_EDGES, 1, 0], device
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, *slow(torch.float64, torch.bfloat16)], ids=str)
@pytest.mark.parametrize("graph", GRAPHS)
def test_every_kind_of_operand_and_output(device, graph, dtype):
    call = Call(GRAPHS[graph](device), dtype)
    call.check(everything(call, 3))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("width", [1, 8, 17, 300])
def test_widths_and_types(device, width, dtype):
    call = Call(cases.uniform(5, 80, device), dtype)
    call.check(everything(call, width))


@pytest.mark.parametrize("layout", ["offset", "transposed", "every other row", "one row expanded"])
def test_layouts(device, layout):
    call, arrange = Call(cases.small(device), torch.float32), cases.LAYOUTS[layout]
    call.check(everything(call, 3), layout=lambda x: arrange(x) if x.dim() else x)


def test_bits_repeat(device):
    """The emulator takes the warps and their lanes in another order each time."""
    call = Call(cases.hubs(600, device, num_nodes=20), torch.float32)
    outputs = everything(call, 3)
    first, second = (call.derivatives(outputs, order=1) for _ in range(2))
    assert_same_bits(chain(*first), chain(*second))


@pytest.mark.parametrize("order", [0, *slow(2)])
def test_a_pass_without_a_csr_in_half_precision(device, order):
    call = Call(cases.uniform(9, 700, device), torch.float16)
    x, y = call.operand("u", [3]), call.operand(0, [2], torch.bfloat16)
    joined = cat([apply("tanh", x), y * call.operand("v", [])], 0)
    outputs = Output(joined, "e", dtype=torch.float16), Output(joined.slice(0, 1, 5, 2), "shared")
    call.check(outputs, order)


@pytest.mark.parametrize("order", [0, *slow(1)])
def test_rows_too_wide_for_one_tile_and_for_shared_memory(device, order):
    call = Call(cases.small(device))
    x, y = call.operand("u", [2, 2100]), call.operand("e", [2100])
    wide = apply("sin", x * y).sum([0])
    centred = wide - wide.sum([0]) / 2100
    call.check([Output(centred, "v", "max"), Output(wide, "shared"), Output(x, "e")], order)


@pytest.mark.parametrize("degree", [5, 700])
def test_extremes_keep_infinities_and_nan_and_favour_the_first_edge(device, degree):
    call, x = Call(cases.star(degree, device)), torch.zeros(degree, 3)
    x[[2, -1], 0], x[:, 1], x[-2:, 2] = 1, -math.inf, math.nan
    value = operand(call.given(x), "e", [3]) * 2
    (out,), (grad,) = call.derivatives([Output(value, "v", "max")], order=1)
    cases.assert_same(out[:2], [[2, -math.inf, math.nan], [0, 0, 0]])
    assert grad.nonzero().tolist() == [[0, 1], [2, 0], [degree - 2, 2]]


@pytest.mark.parametrize("dtype", [torch.float32, *slow(torch.float64)], ids=str)
def test_every_functor_at_special_values(device, without_onednn, dtype):
    columns = torch.cartesian_prod(*[torch.tensor(SPECIAL, dtype=dtype)] * 3)
    call = Call(cases.uniform(2, len(columns), device))
    args, outputs = [operand(call.given(x), "e", ()) for x in columns.unbind(1)], []
    for name in OPERATIONS:
        _, settings, count = in_torch(name)
        outputs.append(Output(apply(name, *args[:count], *settings), "e"))
    actual, expected = call.evaluate(outputs), call.evaluate(outputs, way=composed)
    named = (dict(zip(OPERATIONS, results, strict=True)) for results in (actual, expected))
    torch.testing.assert_close(*named, equal_nan=True)


def test_dropout_draws_the_mask_of_the_composition(device):
    call = Call(cases.uniform(9, 300, device), torch.float32)
    outputs = [Output(dropout(call.operand("u", [5, 8]), constant(0), call.seed()), "e")]
    for call.constants in [0.25], [0.5]:
        (actual,), (expected,) = call.evaluate(outputs), call.evaluate(outputs, way=composed)
        cases.assert_same(actual, expected)
        assert (actual == 0).float().mean().item() == pytest.approx(call.constants[0], abs=0.02)


def test_too_many_arguments_for_a_kernel():
    total = sum(operand(i, "e", ()) for i in range(260))
    spec = Pass(
        "v", (Output(total, "v", "sum", torch.float32),), (torch.float32,) * 260, torch.float32
    )
    with pytest.raises(DGLError, match=r"260 operands.*at most 4096"):
        plan_pass(spec)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_a_random_program_is_its_composition(device, seed):
    call = Call(cases.small(device) if seed % 3 else cases.uniform(7, 600, device))
    call.check(random_outputs(random.Random(seed), call), order=2)
