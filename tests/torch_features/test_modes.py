"""Autocast, activation checkpointing and inference mode."""

from functools import partial

import pytest
import torch
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from mpkernels import ops
from tests.torch_features.models import MODELS, Attentions, assert_same_step, graph, sample, step

HALF, FULL = torch.bfloat16, torch.float32


@pytest.mark.parametrize("make", MODELS)
def test_autocast_trains_close_to_float32(make):
    model, (g, x) = make(), sample(20, 30)
    out, grads = step(model, g, x, torch.autocast("cpu")(model.forward))
    exact, exact_grads = step(model, g, x)
    assert {grad.dtype for grad in grads} == {FULL}
    assert 0 < (out - exact).norm() < 0.05 * exact.norm()
    assert torch.cosine_similarity(grads[0].flatten(), exact_grads[0].flatten(), 0) > 0.9


@pytest.mark.parametrize(
    ("nodes", "edges", "edge_width", "expected"),
    [
        (FULL, FULL, 8, FULL),
        (HALF, HALF, 8, HALF),
        (HALF, FULL, 8, FULL),
        (HALF, FULL, 1, FULL),
        (FULL, HALF, 1, FULL),
        (FULL, HALF, 8, HALF),
        (torch.float64, HALF, 8, torch.float64),
    ],
)
def test_autocast_widens_no_edge_field_of_full_width(nodes, edges, edge_width, expected):
    g = graph(9)
    x, w = torch.randn(9, 8, dtype=nodes), torch.randn(g.num_edges(), edge_width, dtype=edges)
    with torch.autocast("cpu"):
        out = ops.u_mul_e_sum(g, x, w)
    assert torch.equal(out, ops.u_mul_e_sum(g, x.to(expected), w.to(expected)))
    assert out.dtype == expected
    assert ops.u_mul_e_sum(g, x, w).dtype == torch.promote_types(nodes, edges)


@pytest.mark.parametrize("make", [*MODELS, partial(Attentions, dropout=0.4)])
@pytest.mark.parametrize(
    "options",
    [
        {"use_reentrant": True},
        {"use_reentrant": False},
        {
            "use_reentrant": False,
            "context_fn": partial(
                create_selective_checkpoint_contexts, [torch.ops.aten.mm.default]
            ),
        },
    ],
    ids=["reentrant", "plain", "selective"],
)
def test_checkpoints(make, options):
    model, (g, x) = make(), sample(5, 8)
    found = []
    for call in (partial(checkpoint, model, **options), model):
        torch.manual_seed(1)
        call(g, x).sin().sum().backward()
        found.append([leaf.grad for leaf in (x, *model.parameters())])
        model.zero_grad()
        x.grad = None
    torch.testing.assert_close(*found)
    assert not g.ndata and not g.edata


def on_cpu(function, x):
    with torch.autograd.graph.save_on_cpu():
        return function(x)


@pytest.mark.parametrize("under_hooks", [partial(checkpoint, use_reentrant=False), on_cpu])
def test_second_derivatives_of_attention_under_hooks_on_saved_tensors(under_hooks):
    model, (g, x) = Attentions(dropout=0.4).double(), sample(9, dtype=torch.float64)

    def curvature(x):
        (slope,) = torch.autograd.grad(model(g, x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x, create_graph=True)[0]

    found = []
    for call in (partial(under_hooks, curvature), curvature):
        torch.manual_seed(1)
        out = call(x)
        found.append((out, torch.autograd.grad(out.sum(), x)))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("make", MODELS)
def test_a_graph_made_and_first_used_in_inference_mode_still_trains(make):
    model = make()
    with torch.inference_mode():
        torch.manual_seed(1)
        g, x = sample(5, 8)
        inferred = model(g, x)
    torch.manual_seed(1)
    twin, x = sample(5, 8)
    torch.testing.assert_close(inferred, model(twin, x))
    assert_same_step(lambda _, x: model(g, x), model, twin, x)


def test_a_second_backward_pass_of_attention_may_run_in_inference_mode():
    model, (g, x) = Attentions(), sample(9)
    penalty = torch.autograd.grad(model(g, x).sin().sum(), x, create_graph=True)[0].square().sum()
    expected = torch.autograd.grad(penalty, x, retain_graph=True)
    with torch.inference_mode():
        torch.testing.assert_close(torch.autograd.grad(penalty, x), expected)
