"""The attention layers stay fused in training, and make their weights only on request."""

import pytest
import torch
from torch.testing import assert_close

import mpkernels
from mpkernels import DGLError, nn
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
    monkeypatch.delattr(_attention, "attend_in_steps")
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
