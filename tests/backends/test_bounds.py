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


@pytest.mark.parametrize("at_end", [True, False], ids=["end", "start"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("width", [1, 3, 7, 17, 129])
@pytest.mark.usefixtures("instruction_set")
def test_no_read_outside_a_tensor(device, width, dtype, at_end):
    if device.type != "cpu":
        pytest.skip("fences host memory")
    case = cases.small(device)

    def fence(x):
        return fenced(x, at_end)

    for builtin, shapes in [
        ("copy_u", [(width,)]),
        ("u_mul_e", [(2, width), (2, 1)]),
        ("e_sub_v", [(2, width), (width,)]),
        ("u_dot_v", [(width,), (width,)]),
    ]:
        operands = [fence(x) for x in case.operands(builtin, shapes, dtype)]
        for reducer in (None, "sum", "max"):
            case.check(builtin, reducer, *operands, layout=fence)
    if dtype.is_floating_point:
        case.check_softmax(fence(case.field("e", (width,), dtype)), layout=fence)
    flags = case.field("u", (width,)) > 0
    cases.assert_same(ops.copy_u(case.graph, fence(flags)), flags[case.src])


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 2, 5), (5, 17, 4), (17, 4, 35), (4, 4, 4)], ids=str
)
def test_attention_stays_within_its_inputs(instruction_set, shape, dtype, at_end):
    fence = partial(fenced, at_end=at_end)
    for score, extras in product(SCORES, [EXTRAS, []]):
        attending = Attending(cases.small("cpu"), score, extras)
        attending.check(*map(fence, attending.inputs(*shape, dtype)), layout=fence)
