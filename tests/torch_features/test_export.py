"""``torch.export`` with the graph as an input."""

import io

import pytest
import torch
from torch.export import export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import mpkernels
from mpkernels import DGLError, ops
from mpkernels._adjacency import handle
from tests.torch_features.models import (
    MODELS,
    WIDTH,
    Attentions,
    Convolutions,
    assert_same_step,
    graph,
    needs_recent_torch,
    sample,
    step,
)

pytestmark = needs_recent_torch


def for_any_graph(model):
    examples, inputs = torch.export.AdditionalInputs(), sample(5, 8)
    examples.add(inputs)
    examples.add(sample(7, 3, 11))
    return export(model, inputs, dynamic_shapes=examples)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


class Sum(torch.nn.Module):
    def forward(self, g, x):
        return ops.copy_u_sum(g, x)


@pytest.mark.parametrize("make", MODELS)
def test_a_saved_program_runs_and_trains_on_other_graphs(make):
    model = make()
    with torch.no_grad():
        program = reloaded(for_any_graph(model)).module()
    for sizes in [(20,), (4,) * 6]:
        g, x = sample(*sizes)
        found, expected = step(program, g, x), step(model, g, x)
        torch.testing.assert_close((found[0], found[1][0]), (expected[0], expected[1][0]))


def test_attention_stays_fused_with_dropout():
    model = Attentions(dropout=0.5)
    program = for_any_graph(model)
    called = [str(node.target) for node in program.graph.nodes]
    assert called.count("mpkernels.attend.default") == 4
    assert "mpkernels.softmax.default" not in called
    inputs, outputs = sample(20), []
    for call in (program.module(), model):
        torch.manual_seed(1)
        outputs.append(call(*inputs))
    torch.testing.assert_close(*outputs)


def test_fields_are_inputs_too():
    class Weighted(torch.nn.Module):
        def forward(self, g):
            return ops.u_mul_e_sum(g, g.ndata["x"], g.edata["w"])

    def filled():
        g = mpkernels.rand_graph(5, 9)
        g.ndata["x"], g.edata["w"] = torch.randn(5, 3), torch.randn(9)
        return g

    program, other = export(Weighted(), (filled(),)).module(), filled()
    assert torch.equal(program(other), Weighted()(other))


@pytest.mark.parametrize("strict", [False, True])
def test_without_dynamic_shapes_it_serves_graphs_of_the_same_size(strict):
    x = torch.randn(5, WIDTH, requires_grad=True)
    program = export(Sum(), (mpkernels.rand_graph(5, 9), x), strict=strict).module()
    assert_same_step(program, Sum(), mpkernels.rand_graph(5, 9), x)


def test_the_in_degrees_are_checked_when_the_program_runs():
    program = for_any_graph(Convolutions()).module()
    with pytest.raises(DGLError, match="such as node 0"):
        program(mpkernels.graph(([0, 1, 2, 2], [1, 2, 2, 1])), torch.ones(3, WIDTH))


def test_the_ops_check_sizes_even_if_the_program_does_not():
    small, large = mpkernels.rand_graph(5, 9), mpkernels.rand_graph(50, 90)
    x = torch.randn(5, WIDTH)
    unguarded = export(Sum(), (small, x)).graph_module
    with pytest.raises(DGLError, match=r"expects \[5, 5, 9\].*has \[50, 50, 90\]"):
        unguarded(*pytree.tree_leaves((large, x)))
    with pytest.raises(DGLError, match=r"shape \(5, 4\).*shape \(2, 4\)"):
        unguarded(*pytree.tree_leaves((small, x[:2])))
    with pytest.raises(DGLError, match=r"broadcast to \[4\], not \[2\]"):
        unguarded(*pytree.tree_leaves((small, x[:, :2])))


def test_forward_mode_through_a_program_is_refused():
    g, x = sample(9)
    program = export(Sum(), (g, x)).module()
    with pytest.raises(DGLError, match="no forward-mode"):
        torch.func.jvp(lambda x: program(g, x), (x.detach(),), (x.detach(),))


def test_a_graph_that_is_a_constant_does_not_reach_another_process(monkeypatch):
    class Fixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.g = graph(9)

        def forward(self, x):
            return ops.copy_u_sum(self.g, x)

    model, x = Fixed(), torch.randn(9, WIDTH)
    program = export(model, (x,))
    assert torch.equal(program.module()(x), model(x))
    assert mpkernels.unbatch(model.g)[0].num_nodes() == 9
    loaded = reloaded(program).module()
    monkeypatch.setattr(handle, "_cells", {})  # as another process has them
    with pytest.raises(DGLError, match="graph as an input"):
        loaded(x)


def test_make_fx_records_gradients():
    g, x = sample(9)

    def forces(x):
        return torch.func.grad(lambda x: ops.u_mul_e_max(g, x, ops.u_dot_v(g, x, x)).sum())(x)

    other = torch.randn_like(x)
    torch.testing.assert_close(make_fx(forces)(x.detach())(other), forces(other))


def test_a_graph_comes_back_whole_from_its_leaves(sorts):
    g, x = sample(5, 8)
    g.ndata["x"], g.label = x, "kept"
    g.in_degrees()
    doubled = pytree.tree_map(lambda leaf: leaf * 2 if leaf is x else leaf, g)
    assert torch.equal(doubled.ndata["x"], x * 2) and doubled.label == "kept"
    assert torch.equal(doubled.in_degrees(), g.in_degrees()) and len(sorts) == 1
    assert [member.num_nodes() for member in mpkernels.unbatch(doubled)] == [5, 8]
