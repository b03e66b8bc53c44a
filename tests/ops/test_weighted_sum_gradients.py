"""A wide weighted sum gets both of its gradients from one pass."""

import sys
from functools import partial
from unittest.mock import Mock

import pytest
import torch

from mpkernels._primitives import derivatives
from tests.backends.fences import fenced
from tests.ops import cases


@pytest.fixture
def shared_pass(monkeypatch):
    spy = Mock(wraps=derivatives.weighted_sum_gradients)
    monkeypatch.setattr(derivatives, "weighted_sum_gradients", spy)
    monkeypatch.setattr(derivatives, "_SHARED_PASS_EDGES", 1)
    return spy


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
