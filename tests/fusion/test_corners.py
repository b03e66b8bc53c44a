"""Corners in which a recording could pass for the plain path, and be wrong."""

import contextlib
import sys

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import _torch
from mpkernels._deferring import WATCHERS
from mpkernels._fusion import watching
from mpkernels._fusion.recording import Recording
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, on_edges, reduced


@pytest.mark.parametrize(
    "send",
    [
        lambda u, v, p: p.e[:, :4].contiguous().mul_(2) + p.e[:, :4] + u[:, :4],
        lambda u, v, p: p.w.expand(-1, WIDTH).contiguous().view(-1).view(-1, WIDTH) * u,
    ],
)
def test_contiguous_copies_a_plain_tensor_with_gaps(send):
    agree(reduced(send))


def test_a_clone_of_a_softmax_may_be_edited():
    agree(lambda g, p: on_edges(lambda u, v, p: (u * v).softmax(1).clone())(g, p).mul_(2))


def test_a_polynomial_has_second_derivatives_at_zero():
    agree(reduced(lambda u, v, p: sum(v * (u - u.detach()) ** k for k in range(9))))


def test_a_transform_inside_a_function():
    agree(reduced(lambda u, v, p: torch.func.grad(lambda x: x.sin().sum())(u * v)))


def test_a_function_that_catches_the_refusal_of_native_code_starts_again():
    def send(u, v, p):
        with contextlib.suppress(RuntimeError):
            u = torch.autograd.Variable(u)
        return u * v

    agree(reduced(send))


def test_a_reentrant_checkpoint_draws_the_same_mask_again():
    g = graph()
    g.ndata["one"] = torch.ones(NODES, WIDTH)

    def layer(x):
        g.update_all(
            lambda edges: {"m": F.dropout(x * edges.src["one"]).flip(1)},
            lambda nodes: {"y": F.dropout(nodes.mailbox["m"]).sum(1)},
        )
        return g.ndata["y"]

    x = torch.rand(EDGES, WIDTH, requires_grad=True)
    total = checkpoint(layer, x, use_reentrant=True).sum()
    total.backward()
    torch.testing.assert_close((x.grad * x).sum(), total)


@pytest.mark.parametrize("event", ["call", "return"])
@pytest.mark.parametrize(
    "where", [watching.enter, watching.leave, Recording.__enter__, Recording.__exit__]
)
def test_ctrl_c_leaves_no_recording_behind(where, event):
    g = graph()
    g.ndata["x"] = torch.randn(NODES, 2)

    def interrupt(frame, seen, _):
        if frame.f_code is where.__code__ and seen == event:
            raise KeyboardInterrupt  # which also ends the profiling

    sys.setprofile(interrupt)
    with pytest.raises(KeyboardInterrupt):
        g.update_all(lambda edges: {"m": edges.src["x"] * 2}, fn.sum("m", "y"))
    assert not _torch.has_function_modes()
    assert not WATCHERS
    assert "apply" not in vars(_torch.FunctionBase)


def test_few_edges_among_many_nodes_take_the_plain_path():
    g = mp.rand_graph(2_000, 10)
    g.ndata["x"] = torch.randn(2_000, 2)
    with mp.explain() as report:
        g.apply_edges(lambda edges: {"m": edges.src["x"] * edges.dst["x"]})
    assert "outnumber" in str(report)


def test_a_few_rows_of_a_long_table_are_looked_up_at_once():
    def send(u, v, p):
        rows = p.e.repeat(50, 1)[p.type]
        assert type(rows) is torch.Tensor
        return rows * u

    agree(reduced(send))


def test_an_inverse_square_has_a_gradient_near_zero_and_at_infinity():
    lengths = torch.tensor([1e-100, torch.inf] * 4, dtype=torch.float64)

    def program(g, p):
        x = p.e.detach().abs().mul(lengths).requires_grad_()
        return torch.autograd.grad(on_edges(lambda *_: x.clone() ** -2)(g, p).sum(), x)[0].detach()

    agree(program)


def test_two_biases_get_gradients_of_their_own():
    def program(g, p):
        biases = p.b.clone(), p.b.clone()
        out = reduced(lambda u, v, p: (F.linear(u * v, p.W, biases[0]) + biases[1]).tanh())(g, p)
        return [grad.mul_(2) for grad in torch.autograd.grad(out.sum(), biases)]

    agree(program)


def test_a_tied_extreme_equals_its_messages():
    def count_ties(m, *_):
        return (m == m.amax(1, keepdim=True)).double().sum(1) + m.amax(1)

    assert "stopped" not in agree(reduced(lambda u, v, p: (u * 9).clamp(max=0.1), count_ties))


@pytest.mark.parametrize("scale", [-2, 0])
def test_attention_skips_the_rows_that_no_edge_reads(scale):
    def attend(nodes):
        return {"out": (nodes.mailbox["a"].softmax(1) * nodes.mailbox["m"]).sum(1)}

    def send(edges):
        u, v = edges.src["x"], edges.dst["y"]
        return {"a": (u * v).sum(1, keepdim=True) / scale, "m": u}

    def program(g, p):
        p.x[8] = p.y[0] = torch.nan
        g.update_all(send, attend)
        return g.ndata["out"] if scale else g.ndata["out"].detach()

    report = agree(program)
    assert "the attention kernel" in report
    assert "work on nodes" not in report
