"""Where the CUDA kernels change their plan: cuts, lanes that share a row, tiles and alignment."""

import itertools
import mmap
from functools import partial

import pytest
import torch

from mpkernels import ops
from mpkernels._backends.cuda.launch import CHUNK_EDGES
from tests.cuda.cases import with_degrees
from tests.ops import cases
from tests.ops.cases import LAYOUTS, assert_same

pytestmark = pytest.mark.usefixtures("fenced_allocations")

FAMILIES = [("u_mul_e", "sum"), ("copy_e", "max"), ("u_dot_v", "min"), ("softmax", None)]
each_family = pytest.mark.parametrize(("builtin", "reducer"), FAMILIES)


def check(case, builtin, reducer, shape, dtype=torch.float32, layout=LAYOUTS["contiguous"]):
    if builtin == "softmax":
        case.check_softmax(layout(case.field("e", shape, dtype)), layout=layout)
    else:
        operands = map(layout, case.operands(builtin, [shape, shape], dtype))
        case.check(builtin, reducer, *operands, layout=layout)


@each_family
def test_rows_that_start_and_end_on_and_beside_cuts(device, builtin, reducer):
    n = CHUNK_EDGES
    for before, degree in itertools.product([0, 1, n - 1, n], [n, n + 1, 2 * n, 2 * n + 1]):
        for after in ([], [0, 0, n + 1, 0]):
            check(with_degrees([before, 0, degree, *after], device), builtin, reducer, (3,))


@each_family
@pytest.mark.parametrize("width", [1, 3, 8, 33])
def test_short_rows_among_long_ones_leave_lanes_idle(device, builtin, reducer, width):
    for longest in (100, 300, 700, 2500):
        check(with_degrees([*range(9), longest, 31, 33], device), builtin, reducer, (width,))


@each_family
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("shift", [0, 1, 2])
def test_hubs_in_views_of_any_alignment(device, builtin, reducer, dtype, shift):
    def shifted(x):
        return torch.cat([x.new_zeros(shift), x.flatten()])[shift:].view(x.shape)

    def padded(x):
        return torch.nn.functional.pad(x, (0, shift))[..., : x.shape[-1]]

    case = cases.hubs(300, device, num_nodes=9)
    for layout in (shifted, padded):
        check(case, builtin, reducer, (24,), dtype, layout)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
@pytest.mark.parametrize("reducer", cases.REDUCERS)
def test_hubs_merge_for_every_reducer_and_type(device, reducer, dtype):
    check(cases.hubs(600, device, num_nodes=9), "copy_u", reducer, (19,), dtype)


@pytest.mark.parametrize("degree", [300, 600, 1100])
def test_the_cuts_of_a_hub_share_out_its_columns(device, degree):
    check(with_degrees([3, degree, 0], device), "copy_u", "sum", (99,))


@pytest.mark.parametrize("shape", [(3,), (3, 8), (33, 3), (100,), (131,)], ids=str)
@pytest.mark.parametrize("end", ["u", "v"])
def test_dots_that_go_row_by_row(device, shape, end, monkeypatch):
    case = cases.hubs(300, device, num_nodes=9)
    monkeypatch.setattr(type(case.graph._adjacency), "pairing_end", lambda _: end)
    check(case, "u_dot_v", None, shape)


@pytest.mark.parametrize("reducer", [None, "max"])
@pytest.mark.parametrize("shapes", [[(33,), (1,)], [(9, 15), (9, 1)]], ids=str)
def test_a_lane_takes_several_packs_of_an_odd_row(device, reducer, shapes):
    case = with_degrees([3, 0, 300, 1, *[0] * 20], device)
    case.check("u_mul_e", reducer, *case.operands("u_mul_e", shapes))


@each_family
@pytest.mark.parametrize("degree", [200, 2000])
def test_every_run_gives_the_same_bits(device, builtin, reducer, degree):
    """Only the later runs know whether there is a hub."""
    case = with_degrees([degree, 0, 200, 7], device)
    if builtin == "softmax":
        run, operands = partial(ops.edge_softmax, case.graph), [case.field("e", (3,))]
    else:
        run, operands = partial(case.run, builtin, reducer), case.operands(builtin, [(3,), (3,)])
    inexact = [torch.rand_like(x) for x in operands]
    first, *others = (cases.with_gradients(lambda *xs: run(*xs).sin(), *inexact) for _ in range(4))
    torch.testing.assert_close(others, [first] * 3, rtol=0, atol=0)


def test_a_row_may_start_past_two_to_the_31(device):
    rows, stride = 5, 2**29 + 8
    if device.type == "cpu":  # Only the pages that are touched take memory.
        memory = torch.frombuffer(mmap.mmap(-1, 2 * rows * stride), dtype=torch.float16)
    else:
        memory = torch.empty(rows * stride, dtype=torch.float16, device=device)
    case = cases.Case([4, 0, 3, 4, 1], [0, 4, 4, 4, 2], rows, device)
    near = case.field("u", (8,), torch.float16)
    far = memory.as_strided(near.shape, (stride, 1)).copy_(near)
    for function in (ops.copy_u_max, ops.edge_softmax, lambda g, x: ops.u_dot_v(g, x, x)):
        assert_same(function(case.graph, far), function(case.graph, near))
