"""Attention takes the fastest of several ways, and they agree."""

import math

import pytest
import torch

from mpkernels._backends import cpu
from mpkernels._primitives import attention
from tests.ops import cases
from tests.ops.attention import EXTRAS, Attending
from tests.ops.cases import with_gradients


@pytest.fixture
def fused_calls(monkeypatch):
    calls, attend = [], cpu.attend
    monkeypatch.setattr(cpu, "attend", lambda *arguments: calls.append(1) or attend(*arguments))
    return calls


@pytest.mark.parametrize("score", ["dot", "gat"])
@pytest.mark.parametrize(("nodes", "heads"), [(100, 1), (2000, 3)])
def test_both_ways_agree_and_drop_the_same_edges(fused_calls, monkeypatch, score, nodes, heads):
    attending = Attending(cases.uniform(nodes, 5000, "cpu"), score, EXTRAS)
    fields = attending.inputs(heads, 5, 6, torch.float64)
    fields[3][::3] = -math.inf

    def results():
        torch.manual_seed(1)
        return with_gradients(lambda *xs: attending.run(*xs, dropout=0.3), *fields)

    unfused = results()
    assert not fused_calls
    monkeypatch.setattr(attention, "_MANY_EDGES", math.inf)
    torch.testing.assert_close(unfused, results())
    assert fused_calls


@pytest.mark.parametrize(
    ("score", "edges", "heads", "dtype"),
    [
        ("dot", 5000, 2, torch.float32),
        ("dot", 500, 1, torch.float32),
        ("gatv2", 5000, 1, torch.float32),
        ("dot", 5000, 1, torch.bfloat16),
    ],
)
def test_all_else_is_fused(fused_calls, score, edges, heads, dtype):
    attending = Attending(cases.uniform(100, edges, "cpu"), score, ["bias"])
    attending.run(*[x.requires_grad_() for x in attending.inputs(heads, 2, 2, dtype)])
    assert fused_calls


@pytest.mark.parametrize(
    ("nodes", "heads", "width", "is_fused"),
    [(200, 4, 32, False), (100, 4, 32, True), (200, 2, 32, True), (1000, 32, 4, False)],
)
def test_a_wide_field_is_fused_only_on_long_rows(fused_calls, nodes, heads, width, is_fused):
    attending = Attending(cases.uniform(nodes, 5000, "cpu"), "dot")
    attending.run(*attending.inputs(heads, width, width))
    assert bool(fused_calls) == is_fused


def test_the_bits_do_not_depend_on_whether_gradients_are_wanted():
    attending = Attending(cases.uniform(100, 5000, "cpu"), "dot")
    attending.check(*attending.inputs(1, 10, 10))


def test_a_traced_program_keeps_the_fused_op():
    attending = Attending(cases.uniform(100, 5000, "cpu"), "dot")
    called = []

    def backend(program, _inputs):
        called.extend(str(node.target) for node in program.graph.nodes)
        return program

    fields = [x.requires_grad_() for x in attending.inputs(1, 2, 2)]
    torch.compile(lambda *xs: attending.run(*xs), backend=backend, fullgraph=True)(*fields)
    assert any("mpkernels.attend" in name for name in called)
