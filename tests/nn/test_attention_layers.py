"""The attention layers stay fused in training, and make their weights only on request."""

import pytest
import torch
from torch.testing import assert_close

import mpkernels
from mpkernels import DGLError, nn
from mpkernels._backends.attention import Inputs
from mpkernels.ops import _attention

LAYERS = [nn.GATConv, nn.GATv2Conv, nn.DotGatConv]


@pytest.fixture
def graph():
    return mpkernels.add_self_loop(mpkernels.rand_graph(20, 200))


@pytest.mark.parametrize("kind", [nn.GATConv, nn.GATv2Conv])
def test_dropout_is_fused_and_matches_the_weights_on_request(graph, kind, monkeypatch):
    layer, x = kind(5, 3, 2, attn_drop=0.5), torch.randn(20, 5)
    torch.manual_seed(1)
    expected, weights = layer(graph, x, get_attention=True)
    assert 0.4 < (weights == 0).float().mean() < 0.6
    assert layer.eval()(graph, x, get_attention=True)[1].all()
    monkeypatch.delattr(_attention, "attend_unfused")
    torch.manual_seed(1)
    assert_close(layer.train()(graph, x), expected)


@pytest.mark.parametrize("kind", LAYERS)
def test_the_output_may_be_edited(graph, kind):
    layer = kind(5, 3, 2) if kind is nn.DotGatConv else kind(5, 3, 2, bias=False)
    x = torch.randn(20, 5, requires_grad=True)
    (expected,) = torch.autograd.grad(layer(graph, x).relu().sum(), x)
    assert_close(torch.autograd.grad(layer(graph, x).relu_().sum(), x)[0], expected)


@pytest.mark.parametrize("kind", LAYERS)
def test_dimensions_before_the_width_are_independent(graph, kind):
    layer, x = kind(5, 3, 2), torch.randn(20, 4, 5)
    out, weights = layer(graph, x, get_attention=True)
    assert_close(layer(graph, x), out)
    assert_close((out[:, 3], weights[:, 3]), layer(graph, x[:, 3], get_attention=True))
    with pytest.raises(DGLError, match=r"\(20, 4, 5\) and \(20, 5\)"):
        layer(graph, (x, x[:, 0]))


@pytest.mark.parametrize("kind", LAYERS)
def test_nodes_without_in_edges_are_refused(kind):
    with pytest.raises(DGLError, match="0-in-degree nodes, such as node 0"):
        kind(5, 3, 2)(mpkernels.graph(([0], [1])), torch.randn(2, 5))


@pytest.mark.parametrize(("kind", "width"), [(nn.GATConv, 1), (nn.GATv2Conv, 3)])
@pytest.mark.parametrize("name", ["leaky_relu", "attn_drop"])
def test_hooks_see_each_edge_and_change_nothing(graph, kind, width, name):
    layer, x = kind(5, 3, 2, residual=True), torch.randn(20, 4, 5, requires_grad=True)
    more = {"edge_weight": torch.rand(220, 1)} if kind is nn.GATConv else {}

    def step():
        out = layer(graph, x, **more)
        grads = torch.autograd.grad(out.sin().sum(), [x, *layer.parameters()])
        return out, grads, layer(graph, x, get_attention=True, **more)

    fused, shapes = step(), set()
    getattr(layer, name).register_forward_hook(lambda _, given, out: shapes.add(out.shape))
    assert_close(step(), fused, rtol=1e-4, atol=1e-4)
    assert shapes == {(220, 4, 2, width if name == "leaky_relu" else 1)}


@pytest.mark.parametrize("kind", [nn.GATConv, nn.GATv2Conv])
def test_replaced_modules_take_effect(graph, kind, monkeypatch):
    layer, x = kind(5, 3, 2, attn_drop=0.5, negative_slope=0, bias=False), torch.randn(20, 5)
    expected = layer.eval()(graph, x)
    layer.train().attn_drop = torch.nn.Identity()
    with monkeypatch.context() as patch:
        patch.delattr("mpkernels.nn._attention.unfused_attention")  # It stays fused.
        assert_close(layer(graph, x), expected)
    layer.leaky_relu = torch.nn.ReLU()
    assert_close(layer(graph, x), expected)

    class Halved(torch.nn.Dropout):
        def forward(self, attention):
            return attention / 2

    layer.attn_drop = Halved()
    assert_close(layer(graph, x), expected / 2)


@pytest.mark.parametrize("kind", [nn.GATv2Conv, nn.DotGatConv])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_keys_and_values_reach_the_kernels_as_one_tensor(graph, kind, dtype, monkeypatch):
    seen, readable = [], Inputs.readable

    def watched(inputs):
        inputs = readable(inputs)
        seen.append((inputs.k.data_ptr() == inputs.v.data_ptr(), inputs.v.dtype))
        return inputs

    monkeypatch.setattr(Inputs, "readable", watched)
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        kind(5, 3, 2)(graph, torch.randn(20, 5)).sum().backward()
    assert seen == [(True, dtype)] * 2
