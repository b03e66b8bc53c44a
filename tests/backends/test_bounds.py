"""Vector loads stay inside their tensors: each one here touches a page that cannot be read."""

import sys
from functools import partial
from itertools import product

import pytest
import torch

from mpkernels import ops
from tests.backends.fences import fenced
from tests.ops import cases
from tests.ops.attention import EXTRAS, SCORES, Attending

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")


CALLS = [
    *product(["copy_u", "u_mul_e", "e_sub_v", "u_dot_v"], [None, "sum", "max"]),
    ("softmax", None),
    ("bools", None),
]


def check_fenced(device, builtin, reducer, width, dtype, at_end):
    case, fence = cases.small(device), partial(fenced, at_end=at_end)
    if builtin == "softmax":
        dtype = dtype if dtype.is_floating_point else torch.float64
        case.check_softmax(fence(case.field("e", (width,), dtype)), layout=fence)
    elif builtin == "bools":
        flags = case.field("u", (width,)) > 0
        cases.assert_same(ops.copy_u(case.graph, fence(flags)), flags[case.src])
    else:
        broadcasts = {"u_mul_e": [(2, width), (2, 1)], "e_sub_v": [(2, width), (width,)]}
        operands = case.operands(builtin, broadcasts.get(builtin, [(width,)] * 2), dtype)
        case.check(builtin, reducer, *map(fence, operands), layout=fence)


each_end = pytest.mark.parametrize("at_end", [True, False], ids=["end", "start"])
each_type = pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int64], ids=str)
each_width = pytest.mark.parametrize("width", [1, 3, 7, 17, 129])


@each_end
@each_type
@each_width
def test_no_read_outside_a_tensor(instruction_set, width, dtype, at_end):
    for call in CALLS:
        check_fenced(torch.device("cpu"), *call, width, dtype, at_end)


@each_end
@each_type
@each_width
@pytest.mark.parametrize("call", CALLS, ids=str)
@pytest.mark.parametrize("device", ["emulated"], indirect=True)
def test_no_cuda_kernel_reads_outside_a_tensor(device, call, width, dtype, at_end):
    check_fenced(device, *call, width, dtype, at_end)


@each_end
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 2, 5), (5, 17, 4), (17, 4, 35), (4, 4, 4)], ids=str
)
def test_attention_stays_within_its_inputs(instruction_set, shape, dtype, at_end):
    fence = partial(fenced, at_end=at_end)
    for score, extras in product(SCORES, [EXTRAS, []]):
        attending = Attending(cases.small("cpu"), score, extras)
        attending.check(*map(fence, attending.inputs(*shape, dtype)), layout=fence)
