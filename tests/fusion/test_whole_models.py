"""What ``fuse`` finds across calls, what it stores, and what it never computes."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError, ops
from mpkernels._fusion import bypass, linear, running
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, outcome, plain
from tests.fusion.test_rewrites import largest_allocation


def fused(program):
    return agree(mp.fuse(program))


def calls_of(name, program):
    """How often torch's function ran on the edges, in the forward pass."""
    counts = []

    def counted(g, p):
        with torch.profiler.profile(record_shapes=True) as profile:
            result = mp.fuse(program)(g, p)
        shapes = [event.input_shapes for event in profile.events() if event.name == name]
        counts.append(sum(EDGES in shape for each in shapes for shape in each[:1]))
        return result

    agree(counted)
    return counts


@pytest.mark.parametrize(
    "gather",
    [
        lambda g, x: x[g.edges()[0]],
        lambda g, x: x[g.edges()[1].int(), :],
        lambda g, x: torch.index_select(x, 0, g.edges(form="all")[0]),
        lambda g, x: F.embedding(g.edges()[1], x),
        lambda g, x: x[g.edata["type"]],
        lambda g, x: mp.broadcast_edges(g, x[:1]),
        lambda g, x: ops.copy_u(g.reverse(), x),
    ],
)
def test_a_linear_outside_the_function_that_made_its_cat(gather):
    def program(g, p):
        g.edata["rows"] = gather(g, p.x)
        g.apply_edges(lambda edges: {"m": torch.hstack([edges.data.pop("rows"), edges.dst["y"]])})
        return F.linear(g.edata.pop("m"), p.W2, p.b).tanh()

    assert calls_of("aten::linear", program) == [1, 0]


def test_ids_that_were_edited_are_no_longer_the_graphs():
    def program(g, p):
        src, _ = g.edges()
        src.numpy()[:5] = 0
        return ops.copy_e_sum(g, p.x[src] * p.e)

    fused(program)


def test_attention_spread_over_calls():
    def program(g, p):
        g.edata["score"] = F.leaky_relu(ops.u_add_v(g, p.x[:, :2], p.y[:, :2]), 0.2)
        weights = ops.edge_softmax(g, g.edata["score"])
        return ops.u_mul_e_sum(g, p.x.view(-1, 2, 4), weights.unsqueeze(-1))

    assert "the attention kernel" in fused(program)


def test_one_head_with_dropout_and_edge_weights():
    def program(g, p):
        weights = ops.edge_softmax(g, ops.u_dot_v(g, p.x, p.y) / 3 + p.w) * p.w
        return ops.u_mul_e_sum(g, p.y, weights)

    assert "the attention kernel" in fused(program)
    ones, g = torch.ones(NODES, WIDTH, requires_grad=True), graph()

    @mp.fuse
    def dropped(g):
        weights = F.dropout(ops.edge_softmax(g, ops.u_dot_v(g, ones.detach(), ones.detach())))
        return ops.u_mul_e_sum(g, ones, weights), weights

    out, weights = dropped(g)
    torch.testing.assert_close(out[:, :1], ops.copy_e_sum(g, weights))


def test_attention_by_exp_and_a_division():
    def program(g, p):
        scores = (ops.u_mul_v(g, p.x, p.y) * p.e).sum(1, keepdim=True).clamp(-2, 2).exp()
        weights = ops.e_div_v(g, scores, ops.copy_e_sum(g, scores))
        return ops.copy_e_sum(g, ops.u_mul_e(g, p.x, weights))

    assert "a destination's factor outside a sum" in fused(program)


def test_edge_softmax_keeps_its_zeros_for_a_masked_node():
    def program(g, p):
        scores = ops.u_dot_v(g, p.x, p.y).masked_fill((g.edges()[1] == 3)[:, None], -torch.inf)
        return ops.u_mul_e_sum(g, p.x, ops.edge_softmax(g, scores))

    assert outcome(mp.fuse(program))[0][0][0][3].eq(0).all()
    fused(program)


def test_a_value_equals_its_own_maximum():
    def program(g, p):
        scores = F.linear(ops.u_sub_v(g, p.x, p.y), p.W) * p.w + p.e
        return ops.copy_e_sum(g, (scores == ops.copy_e_max(g, scores)[g.edges()[1]]).float())

    assert outcome(mp.fuse(program), torch.float32)[0][0][0][1:].ge(1).all()


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_a_norm_with_its_activation_and_residual(norm, training):
    def program(g, p):
        layer = torch.nn.BatchNorm1d if norm == "batch" else torch.nn.LayerNorm
        layer = layer(WIDTH, dtype=torch.float64).train(training)
        del layer.weight, layer.bias
        layer.weight, layer.bias = p.b, p.W[0]
        return p.e + F.silu(layer(ops.u_add_v(g, p.x, p.y) * p.e + 1e3)), *layer.buffers()

    assert calls_of("aten::silu", program) == [1, 0]
    assert calls_of(f"aten::{norm}_norm", program) == [1, norm == "layer"]


def test_a_field_that_is_overwritten_or_dropped_is_never_computed():
    def program(g, p):
        g.edata["m"] = p.x[g.edges()[0]] * p.e @ p.W
        g.edata["m"] = p.e * p.e @ p.W
        del g.edata["m"]
        return p.x * 1

    assert calls_of("aten::matmul", program) == [2, 0]


def test_a_product_with_several_readers_is_computed_once():
    def program(g, p):
        m = F.linear(ops.u_mul_e(g, p.x, p.e), p.W).tanh()
        h = ops.copy_e_sum(g, m.exp()).tanh()
        return ops.u_mul_e_mean(g, h, m), m + p.e

    assert calls_of("aten::linear", program) == [1, 1]


@pytest.mark.parametrize(("between", "count"), [("nothing", 4), ("edit", 10), ("backward", 10)])
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_product_that_a_loop_repeats(between, count, is_kept):
    def program(g, p):
        h, kept = p.x, []
        e, first, second = (x.detach().requires_grad_() for x in (p.e.clone(), p.W, p.W.T))
        for _ in range(5):
            gate = F.linear(F.linear(e, first).tanh(), second)
            kept += [gate] * is_kept
            out = ops.u_mul_e_mean(g, h.detach() if between == "backward" else h, gate).tanh()
            del gate
            if between == "backward":
                out.sum().backward()
            h = out if between == "nothing" else out.detach()
            if between == "edit":
                e.data.mul_(0.5)
        if between == "nothing":
            return h, *torch.autograd.grad(h.sum(), [first, *kept], retain_graph=True)
        return h, *(x.detach() for x in kept), *[first.grad] * (between == "backward")

    assert calls_of("aten::linear", program) == [10, count]


def test_an_activation_before_a_linear_is_not_saved(monkeypatch):
    def program(g, p):
        return F.linear(F.silu(ops.u_add_e(g, p.x, F.linear(p.e, p.W))), p.W)

    assert "computed again" not in fused(program)
    monkeypatch.setattr(running, "_REDONE_BYTES", 0)
    assert "computed again" in fused(program)
    assert "computed again" in fused(lambda g, p: (program(g, p), p.x.mul_(2)))


@pytest.mark.parametrize("frozen", ["nothing", "e", "W2"])
def test_large_linears_write_to_pooled_pages(frozen, monkeypatch):
    def program(g, p):
        if frozen != "nothing":
            setattr(p, frozen, getattr(p, frozen).detach())
        hidden = (p.e @ p.W2).tanh()
        return F.linear(hidden, p.W2, p.b).relu_(), hidden

    monkeypatch.setattr(linear, "POOLED_BYTES", 0)
    with mock.patch.object(linear, "empty", wraps=linear.empty) as empty:
        fused(program)
    assert empty.called


def test_messages_in_a_field_are_not_stored_until_it_is_left_there():
    g, layer = mp.rand_graph(70, 4000), torch.nn.Linear(32, 32)
    h, norm = torch.randn(70, 32, requires_grad=True), torch.rand(4000, 1)

    def run():
        with g.local_scope():
            src, dst = g.edges()
            g.edata["m"] = norm * (layer(h[src]) + layer(h[src] * h[dst]))
            g.update_all(fn.copy_e("m", "m"), fn.sum("m", "h"))
            return g.ndata["h"].tanh()

    assert largest_allocation(mp.fuse(run)) < 4000 * 32 * 4 / 8 < largest_allocation(run)


@pytest.mark.parametrize("asks", ["nothing", "hook", "retain_grad", "inputs", "create_graph"])
def test_the_gradient_of_a_bypassed_value_takes_the_slow_way_only_if_asked(asks):
    def gradients(fuse):
        g, found = graph(), []
        x = torch.linspace(-1, 1, NODES * WIDTH).view(NODES, WIDTH).requires_grad_()

        @fuse
        def model(g):
            g.edata["gate"] = ops.u_add_v(g, x, x).sigmoid()
            return ops.u_mul_e_sum(g, x, g.edata["gate"]).square().sum()

        loss = model(g)
        if asks == "hook":
            g.edata.pop("gate").register_hook(found.append)
        elif asks == "retain_grad":
            g.edata["gate"].retain_grad()
        if asks in ("inputs", "create_graph"):
            by = x if asks == "create_graph" else g.edata["gate"]
            return torch.autograd.grad(loss, by, create_graph=asks == "create_graph")
        loss.backward()
        return x.grad, found, g.edata["gate"].grad if asks == "retain_grad" else None

    with mock.patch.object(bypass, "_by_replay", wraps=bypass._by_replay) as replay:
        torch.testing.assert_close(gradients(mp.fuse), gradients(lambda model: model))
    assert replay.called == (asks != "nothing")


@pytest.mark.parametrize("by", ["positions", "vectors", "leaf vectors"])
def test_forces(by):
    def program(g, p):
        pos, (src, dst) = p.x[:, :3], g.edges()
        vectors = pos[dst] - pos[src] + p.w
        if by == "leaf vectors":
            vectors = vectors.detach().requires_grad_()
        basis = (vectors.norm(dim=1, keepdim=True) * p.b).sin()
        messages = F.silu(F.linear(torch.hstack([p.y[src], basis]), p.W2)) * basis
        energy = ops.copy_e_sum(g, messages).tanh().sum()
        return torch.autograd.grad(energy, pos if by == "positions" else vectors, create_graph=True)

    assert "a Linear of a cat" in fused(program)


def test_a_detached_value_does_not_reach_into_a_spent_history():
    g, x = graph(), torch.randn(NODES, WIDTH, requires_grad=True)
    state = x.exp()
    state.sum().backward()

    @mp.fuse
    def step(g):
        g.edata["m"] = state[g.edges()[0]].detach() * x[g.edges()[1]]
        return ops.copy_e_sum(g, g.edata["m"].sin())

    x.grad = None
    step(g).sum().backward()
    with plain():
        torch.testing.assert_close(x.grad, torch.autograd.grad(step(g).sum(), x)[0])


def test_errors_of_builtins_are_raised_at_once():
    def program(g, p):
        with pytest.raises(DGLError, match="do not broadcast"):
            ops.u_mul_e_sum(g, p.x[:, :3], p.e.exp())
        with pytest.raises(DGLError, match="has 41 rows, but there are 9"):
            ops.copy_u(g, p.e.exp())
        return p.x * 1

    fused(program)
