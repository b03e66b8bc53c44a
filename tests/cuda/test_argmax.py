"""The gradient of max and min on dense graphs, where each term goes straight to its argmax."""

import math

import pytest
import torch

from mpkernels import ops
from mpkernels._backends.cuda import argmax
from tests.cuda.test_compiled import both_ways, families, recording
from tests.ops import cases

pytestmark = pytest.mark.usefixtures("fenced_allocations")


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(argmax, "_is_worth_scattering", lambda spec, edges: True)


@pytest.mark.parametrize(("edges", "is_scattered"), [(100, False), (1000, True)])
def test_only_dense_graphs_scatter(edges, is_scattered):
    with recording() as launched:
        case = cases.uniform(10, edges, "cpu")
        both_ways(lambda x: ops.copy_u_max(case.graph, x), case.field("u", (8,)))
    assert ("scatter_argmax" in families(launched)) == is_scattered
    assert ("u" in case.graph._adjacency.csrs) != is_scattered


@pytest.mark.parametrize(("width", "is_scattered"), [(16, False), (32, True)])
def test_sums_for_each_edge_stay_far_smaller_than_the_messages(width, is_scattered):
    case = cases.uniform(10, 1000, "cpu")
    x, weights = case.field("u", (width,)), case.field("e", (1,))
    with recording() as launched:
        both_ways(lambda weights: ops.u_mul_e_max(case.graph, x, weights), weights)
    assert ("scatter_argmax" in families(launched)) == is_scattered


@pytest.mark.parametrize(
    ("builtin", "shapes"),
    [
        ("copy_u", [(70,)]),
        ("u_mul_e", [(2, 3), (2, 1)]),
        ("e_mul_v", [(1, 3), (5, 1)]),
        ("u_dot_v", [(2, 35), (1, 35)]),
        pytest.param("e_div_u", [(3,), ()], marks=pytest.mark.slow),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.float16, marks=pytest.mark.slow)], ids=str
)
def test_every_place_and_broadcast(device, always, builtin, shapes, dtype):
    case = cases.small(device)
    case.check(builtin, "max", *case.operands(builtin, shapes, dtype))


def test_sums_keep_every_scale_and_what_is_not_finite(device, always):
    inf, nan, tiny = math.inf, math.nan, 2.0**-149
    terms = [
        *([1e-30, 2e-30, 3e-30], [tiny, tiny, -3 * tiny], [3e38, -2e38, 1e38], [3e38, 3e38, 0]),
        *([2.0**30, 1, -(2.0**30)], [inf, 1, inf], [-inf, 0, 1], [inf, -inf, 0], [1, nan, 1]),
    ]
    upstream = torch.tensor(terms).T.contiguous()
    expected = torch.zeros_like(upstream)
    expected[1] = upstream.double().sum(0)
    x = torch.ones_like(upstream, device=device, requires_grad=True)
    g = cases.Case([1, 1, 1], [0, 1, 2], 3, device).graph
    (actual,) = torch.autograd.grad(ops.copy_u_max(g, x), x, upstream.to(device))
    if device.type == "cpu" and not torch.are_deterministic_algorithms_enabled():
        expected[1, 4] = 0  # The CPU back end sums in float32.
    torch.testing.assert_close(actual.cpu(), expected, rtol=2e-7, atol=0, equal_nan=True)
