"""What fusing must not change: side effects, gradients by kept values, and errors."""

import gc
import traceback
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import _torch
from mpkernels._fusion import scope
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, on_edges, outcome, plain, reduced
from tests.fusion.test_unchanged import total


def test_side_effects_happen_once():
    def program(g, p):
        norm, seen = torch.nn.BatchNorm1d(WIDTH).double(), []
        norm.register_forward_hook(lambda _, args, out: seen.extend([*args, out]))

        def send(edges):
            edges.data["e"] = edges.data.pop("e") + edges.src["x"]
            return {"m": norm(edges.data["e"] * edges.dst["y"]) * edges.src["y"]}

        g.update_all(send, fn.sum("m", "out"))
        return *seen, *norm.buffers(), g.edata["e"], g.ndata["out"]

    agree(program)


@pytest.mark.parametrize("how", ["kept", "field", "inside", "hook", "retained", "batch"])
def test_a_deferred_value_has_its_whole_gradient(how):
    def program(g, p):
        kept, grads = [], []

        def send(edges):
            d = edges.src["x"] - edges.dst["y"]
            m = (d @ p.W) * d.norm(dim=1, keepdim=True) / 30
            if how == "inside":
                return {"m": m + torch.autograd.grad(m.sum(), d, create_graph=True)[0]}
            if how == "hook":
                d.register_hook(lambda grad: grad * 2)
            elif how == "retained":
                d.retain_grad()
            elif how == "field":
                edges.data["d"] = d
            kept.append(edges if how == "batch" else d)
            return {"m": m}

        g.update_all(send, fn.sum("m", "out"))
        if kept:
            by = kept[0].src["x"] if how == "batch" else g.edata.get("d", kept[0])
            grads = torch.autograd.grad(g.ndata["out"].square().sum(), by, create_graph=True)
        return g.ndata["out"], *grads

    agree(program)


def test_one_result_has_the_gradient_through_another():
    def program(g, p):
        def send(edges):
            d = edges.src["x"] - edges.dst["y"]
            return {"length": d.norm(dim=1), "d": d}

        g.apply_edges(send)
        return torch.autograd.grad(g.edata["length"].sum(), g.edata["d"], create_graph=True)

    agree(program)


def test_a_reducer_that_keeps_a_tensor_runs_for_each_bucket():
    def program(g, p):
        kept = []
        out = reduced(lambda u, v, p: u * v, lambda m, *_: kept.append(m.exp()) or m.sum(1))(g, p)
        return out, *kept

    assert "outlives" in agree(program)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad * ctx.saved_tensors[0] ** 2


def scripted(x):
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.CompilationUnit("def f(x):\n  return x.tanh()\n").f(x)


UNSEEN = {
    "Function": Cube.apply,
    "checkpoint": lambda x: checkpoint(lambda y: y.exp().cumsum(-1).sin(), x, use_reentrant=False),
    "TorchScript": scripted,
    "our op": lambda x: x * mp.ops.segment_reduce([len(x)], x),
    "vmap": torch.vmap(torch.sin),
}


@pytest.mark.parametrize("name", UNSEEN)
def test_what_no_mode_sees_keeps_the_gradient(name):
    calls = []

    def send(u, v, p):
        calls.append(1)
        return UNSEEN[name](u * v) + u

    agree(reduced(lambda u, v, p: u * v, lambda m, *_: UNSEEN[name](m).sum(1)))
    scope._UNRECORDABLE.clear()
    agree(reduced(send))
    assert len(calls) == 2 or name == "vmap"


def test_a_checkpoint_around_the_call():
    program = reduced(lambda u, v, p: (u @ p.W * v).tanh(), total)
    report = agree(lambda g, p: checkpoint(program, g, p, use_reentrant=False))
    assert "stopped" not in report


def test_native_code_that_reads_memory_gets_a_plain_tensor():
    g, calls = graph(), []
    g.ndata["x"] = torch.randn(NODES, 2)

    def send(edges):
        calls.append(1)
        edges.data["count"] = edges.data.get("count", torch.zeros(EDGES)) + 1
        return {"m": torch.from_dlpack(torch.utils.dlpack.to_dlpack(edges.src["x"] * 2))}

    g.apply_edges(send)
    g.apply_edges(send)
    assert g.edata["m"].equal(g.ndata["x"][g.edges()[0]] * 2)
    assert g.edata["count"].eq(2).all()
    assert len(calls) == 3  # Only the first call starts again.


@pytest.mark.parametrize(
    "reduce",
    [
        lambda m, *_: (
            F.batch_norm(m.flatten(0, 1).repeat(2, 1), None, None, training=True).sum(0) + m.sum(1)
        ),
        lambda m, *_: m.sum(1) / m.abs().max(),
        lambda m, *_: m.sum(1) * torch.rand(WIDTH),
        lambda m, *_: m.sum(1) * torch.rand(()),
        lambda m, *_: F.dropout(m.sum(1)),
    ],
)
def test_whole_tensor_work_in_a_reducer_acts_on_one_bucket(reduce):
    def program(g, p):
        torch.manual_seed(0)
        return reduced(lambda u, v, p: u * v, reduce)(g, p)

    agree(program)


def test_a_size_that_only_equals_the_number_of_edges():
    def program(g, p):
        g.ndata["x"] = p.x @ p.e.T
        square = p.e @ p.e.T
        return reduced(lambda u, v, p: (u * p.w[:, 0]) @ square * p.w + square)(g, p)

    agree(program)


@pytest.mark.parametrize(
    "send",
    [
        lambda u, v, p: u + v[:, :3],
        lambda u, v, p: u @ p.W2.T,
        lambda u, v, p: u @ p.W.float(),
        lambda u, v, p: u.view(-1, 5),
        lambda u, v, p: u.view(-1, 2, 4).transpose(1, 2).view(-1, WIDTH),
        lambda u, v, p: u.sum(2),
        lambda u, v, p: u[:, WIDTH],
        lambda u, v, p: p.table[p.type + 1],
        lambda u, v, p: u[:, :1].add_(v),
        lambda u, v, p: (u[:, :1] * 1).add_(v),
        lambda u, v, p: F.dropout(u, 2),
    ],
)
def test_errors_are_torchs_and_come_from_the_users_line(send):
    with plain(), pytest.raises((RuntimeError, IndexError, ValueError)) as expected:
        outcome(on_edges(send))
    with pytest.raises(expected.type) as actual:
        outcome(on_edges(send))
    assert str(actual.value) == str(expected.value)
    assert send.__code__ in [frame.f_code for frame, _ in traceback.walk_tb(actual.tb)]


def test_an_error_leaves_no_mode_gate_or_deferred_tensor():
    g, enter = graph(), torch.autograd.graph.saved_tensors_hooks.__enter__
    g.ndata["x"] = torch.randn(NODES, 2)

    def send(edges):
        edges.data["kept"] = edges.src["x"] * 2
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        g.apply_edges(send)
    assert type(g.edata["kept"]) is torch.Tensor
    assert not _torch.has_function_modes()
    assert "apply" not in vars(_torch.FunctionBase)
    assert torch.autograd.graph.saved_tensors_hooks.__enter__ is enter


def test_no_cycle_keeps_a_graph_or_a_field():
    def run():
        g = graph()
        g.ndata["x"] = torch.randn(NODES, 2, requires_grad=True)
        g.update_all(
            lambda edges: {"m": F.dropout(edges.src["x"].exp() * edges.dst["x"])},
            lambda nodes: {"y": nodes.mailbox["m"].sum(1) * nodes.data["x"] / len(nodes)},
        )
        return weakref.ref(g), weakref.ref(g._adjacency), weakref.ref(g.ndata["x"])

    gc.disable()
    try:
        assert [ref() for ref in run()] == [None] * 3
    finally:
        gc.enable()


def test_a_long_chain_does_not_exhaust_the_stack():
    def send(u, v, p):
        for _ in range(500):
            u = u + v
        return u / 500

    agree(reduced(send))
