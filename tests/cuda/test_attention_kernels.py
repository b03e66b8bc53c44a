"""Where attention's kernels change their plan: cuts, lane fragments, slices and alignment."""

import itertools
import mmap

import pytest
import torch

from mpkernels import DGLError
from mpkernels._backends.cuda.heads import heads_of
from mpkernels._backends.cuda.launch import CHUNK_EDGES
from tests.cuda.cases import (
    assert_same_bits,
    check_with_dropout,
    dropping,
    gentler,
    usual,
    with_degrees,
)
from tests.ops import cases
from tests.ops.attention import EXTRAS, Attending
from tests.ops.cases import LAYOUTS, assert_same, with_gradients

pytestmark = pytest.mark.usefixtures("fenced_allocations")

# The score, then the heads, the widths of a key and a value, and the type.
PLANS = {
    "whole loads, and a spare head": ("gatv2", (3, 8, 8, torch.float32)),
    "a key that lanes repeat": ("gat", (2, 1, 40, torch.bfloat16)),
    "a value that lanes repeat, in two tiles": ("dot", (9, 22, 3, torch.float16)),
    "keys in slices": ("gatv2", (2, 259, 5, torch.float64)),
    "both in slices, unevenly": ("dot", (1, 515, 1028, torch.float32)),
}
every_plan = pytest.mark.parametrize(("score", "shape"), PLANS.values(), ids=PLANS)


@every_plan
def test_every_way_to_spread_a_head(device, score, shape):
    attending = Attending(with_degrees([3, 0, CHUNK_EDGES + 9, 7], device), score, EXTRAS)
    check_with_dropout(attending, attending.inputs(*shape))


@every_plan
def test_every_pass_finds_the_same_scores(device, score, shape):
    """These are so large that a last bit would make a weight vanish or overflow."""
    attending = Attending(with_degrees([3, 0, 9, 7], device), score)
    q, k, v, *vector = map(torch.rand_like, attending.inputs(*shape))
    large = min(2.0**56, torch.finfo(q.dtype).max)
    dv = with_gradients(attending.run, q * large, k * large, v, *vector)[3]
    cases.assert_near(dv.sum(0), torch.full(v.shape[1:], 3), "the weights", rounded_once=False)


def test_rows_that_start_and_end_on_and_beside_cuts(device):
    n = CHUNK_EDGES
    for before, degree in itertools.product([0, 1, n - 1, n], [n, n + 1, 2 * n + 1]):
        attending, fields = usual(with_degrees([before, 0, degree, 0], device))
        attending.check(*fields, layout=gentler)


@pytest.mark.parametrize("heads", [1, 2, 8])
def test_short_rows_among_long_ones_leave_lanes_idle(device, heads):
    for longest in (40, 100, 700):
        check_with_dropout(*usual(with_degrees([*range(9), longest, 31, 33], device), heads))


def test_keys_that_are_the_values(device):
    attending, (q, k, _, *rest) = usual(with_degrees([3, 0, 300], device))
    cases.compare(
        lambda q, k, *rest: attending.run(q, k, k, *rest),
        lambda q, k, *rest: attending.expect(q, k, k, *rest),
        [q, k, *rest],
        q.dtype,
        layout=gentler,
    )


@pytest.mark.parametrize("place", range(6))
def test_hubs_merge_one_gradient_alone(device, place):
    attending, fields = usual(with_degrees([3, 0, 300], device))
    expected = with_gradients(attending.run, *fields)[1 + place]
    alone = fields[place].requires_grad_()
    assert_same(*torch.autograd.grad(attending.run(*fields).sum(), alone), expected)


def padded(x):
    return torch.nn.functional.pad(x.flatten(1), (0, 2))[:, :-2].view(x.shape)


@pytest.mark.parametrize("move", [torch.clone, LAYOUTS["offset"], padded])
def test_every_run_and_alignment_gives_the_same_bits(device, move):
    attending, fields = usual(with_degrees([3, 800, 20], device))
    inexact = [torch.rand_like(x) for x in fields]

    def results(fields):
        return with_gradients(lambda *xs: dropping(attending)(*xs).square(), *fields)

    expected = results(inexact)
    assert_same_bits(results(map(move, inexact)), expected)
    # Offloading hands the backward pass other memory than the forward pass had.
    with torch.autograd.graph.saved_tensors_hooks(
        torch.Tensor.detach, lambda x: move(x) if x.dim() > 1 else x
    ):
        assert_same_bits(results(inexact), expected)


def test_the_edges_that_pad_an_iteration_count_for_nothing(device):
    """They read the CSR's first edge, and a group with no chunk reads the first row."""
    attending, fields = usual(cases.Case([0, 1, 2, 2], [0, 2, 2, 1], 4, device))

    def past_the_first():
        out, dq, dk, dv, _, *on_edges = with_gradients(attending.run, *fields)
        return [x[1:] for x in (out, dq, dk, dv, *on_edges)]

    expected = past_the_first()
    for field in fields[:3] + fields[4:]:
        field[0] = torch.nan
    assert_same_bits(past_the_first(), expected)


@pytest.mark.parametrize("stride", [2**29 + 8, 2**30 + 8], ids=["in place", "copied"])
def test_a_row_may_start_past_two_to_the_31(device, stride):
    last = 2**31 // stride + 1
    size = last * stride + 24
    if device.type == "cpu":  # Only the pages that are touched take memory.
        memory = torch.frombuffer(mmap.mmap(-1, 4 * size), dtype=torch.float32)
    else:
        memory = torch.empty(size, device=device)
    case = cases.Case([last, 0, 1, last], [0, last, last, last], last + 1, device)
    attending, (q, near, *rest) = usual(case)
    far = memory.as_strided(near.shape, (stride, 8, 1)).copy_(near)
    assert_same_bits(*(with_gradients(attending.run, q, k, *rest) for k in (far, near)))


def test_a_row_too_wide_is_refused():
    with pytest.raises(DGLError, match=r"2\*\*27 numbers a node"):
        heads_of(2**14, 1, 2**13, 4)
