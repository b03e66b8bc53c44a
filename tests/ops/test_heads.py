"""Products by head: packed dot products, and one pass for both gradients of a weighted sum."""

import sys
from functools import partial
from unittest.mock import Mock

import pytest
import torch

from mpkernels import ops
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.cpu import heads, kernels
from mpkernels._primitives import derivatives
from tests.backends.fences import fenced
from tests.ops import cases


@pytest.fixture
def shared_pass(monkeypatch):
    spy = Mock(wraps=derivatives.weighted_sum_gradients)
    monkeypatch.setattr(derivatives, "weighted_sum_gradients", spy)
    monkeypatch.setattr(heads, "_MANY_EDGES", 1)
    monkeypatch.setattr(heads, "_LONG_ROW", 0)
    return spy


@pytest.fixture
def packed(monkeypatch):
    spy = Mock(wraps=kernels.dot_by_head)
    monkeypatch.setattr(kernels, "dot_by_head", spy)
    monkeypatch.setattr(heads, "_MANY_EDGES", 1)
    monkeypatch.setattr(heads, "_LONG_ROW", 0)
    return spy


def going_by(end, monkeypatch):
    """A graph with a hub each way, and nodes without edges."""
    monkeypatch.setattr(Adjacency, "pairing_end", lambda _: end)
    src, dst = torch.randint(30, (2, 1300))
    src[:550], dst[-550:] = 1, 2
    return cases.Case(src, dst, 33, "cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("row", [(200,), (5, 41), (2, 6, 16)], ids=str)
def test_shapes_and_types(instruction_set, shared_pass, dtype, row):
    case, fence = cases.small("cpu"), partial(fenced, at_end=True)
    operands = case.operands("u_mul_e", [row, (*row[:-1], 1)], dtype)
    case.check("u_mul_e", "sum", *map(fence, operands), layout=fence)
    assert shared_pass.called


@pytest.mark.parametrize("reducer", ["sum", "mean", "max"])
@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_reducers_and_layouts(shared_pass, reducer, layout):
    case, arrange = cases.small("cpu"), cases.LAYOUTS[layout]
    operands = case.operands("u_mul_e", [(6, 32), (6, 1)], torch.float32)
    case.check("u_mul_e", reducer, *map(arrange, operands), layout=arrange)
    assert shared_pass.called == (reducer != "max")


def test_a_source_with_many_edges(shared_pass):
    case = cases.Case([1] * 1100, torch.arange(1100) % 7, 7, "cpu")
    case.check("u_mul_e", "sum", *case.operands("u_mul_e", [(3, 64), (3, 1)], torch.float32))
    assert shared_pass.called


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("row", [(9, 4), (5, 11), (2, 4, 16)], ids=str)
@pytest.mark.parametrize(("builtin", "end"), [("u_dot_v", "u"), ("v_dot_u", "v")])
def test_dot_products(instruction_set, monkeypatch, packed, builtin, end, row, dtype):
    case, fence = going_by(end, monkeypatch), partial(fenced, at_end=True)
    case.check(builtin, None, *map(fence, case.operands(builtin, [row, row], dtype)), layout=fence)
    assert packed.called


@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_dot_products_in_any_layout(monkeypatch, packed, layout):
    case, arrange = going_by("v", monkeypatch), cases.LAYOUTS[layout]
    operands = case.operands("u_dot_v", [(4, 10), (4, 10)])
    case.check("u_dot_v", None, *map(arrange, operands), layout=arrange)
    assert packed.called or layout == "one column expanded"


def test_dot_products_under_vmap_and_twice_differentiated(monkeypatch, packed):
    case = going_by("u", monkeypatch)
    operands = case.operands("u_dot_v", [(3, 2, 16), (3, 2, 16)], torch.float64)

    def penalty(dot, x, y):
        of_x = torch.func.grad(lambda x: torch.vmap(dot, 1, 1)(x, y).square().sum())(x)
        return of_x / len(case.src)

    ours, plain = partial(ops.u_dot_v, case.graph), partial(case.expect, "u_dot_v", None)
    cases.compare(partial(penalty, ours), partial(penalty, plain), operands, torch.float64)
    assert packed.called


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("row", [(3, 16), (19, 16), (2, 48)], ids=str)
@pytest.mark.parametrize("reducer", [None, "sum"])
def test_heads_of_whole_vectors(instruction_set, reducer, row, dtype):
    case, fence = cases.small("cpu"), partial(fenced, at_end=True)
    operands = case.operands("u_mul_e", [row, (row[0], 1)], dtype)
    case.check("u_mul_e", reducer, *map(fence, operands), layout=fence)
