"""What fusing must not change."""

import gc
import threading
import traceback
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError, _torch
from mpkernels._fusion import scope
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, on_edges, outcome, plain, reduced


def total(m, nodes, p):
    return m.sum(1)


def test_bits_repeat_for_any_thread_count(set_threads):
    g = mp.rand_graph(300, 30_000)
    x = g.ndata["x"] = torch.randn(300, 16, requires_grad=True)

    def run(threads):
        set_threads(threads)
        g.update_all(
            lambda edges: {"m": (edges.src["x"] + edges.dst["x"]).tanh()},
            lambda nodes: {"y": (nodes.mailbox["m"].softmax(1) * nodes.mailbox["m"]).sum(1)},
        )
        return g.ndata["y"], torch.autograd.grad(g.ndata["y"].square().sum(), x)[0]

    torch.testing.assert_close(run(1), run(3), rtol=0, atol=0)


@pytest.mark.parametrize("where", ["edges", "mailbox", "unknown", "kept"])
def test_one_mask_serves_all_readers_and_the_backward_pass(where):
    g, kept = graph(), []
    x = g.edata["x"] = torch.ones(EDGES, 64, requires_grad=True)
    g.ndata["one"] = torch.ones(NODES, 64)

    def send(edges):
        m = edges.data["x"] * edges.src["one"]
        if where == "mailbox":
            return {"a": m}
        m = F.dropout(m, 0.25)
        kept.extend([m] * (where == "kept"))
        return {"a": m * 1, "b": m.flip(0).flip(0) if where == "unknown" else m}

    def receive(nodes):
        a = F.dropout(nodes.mailbox["a"], 0.25) if where == "mailbox" else nodes.mailbox["a"]
        return {"a": a.sum(1), "b": nodes.mailbox.get("b", a).exp().log().sum(1)}

    g.update_all(send, receive)
    (mask,) = torch.autograd.grad(g.ndata["a"].sum(), x)
    assert mask.unique().tolist() == pytest.approx([0, 4 / 3])
    assert mask.mean().item() == pytest.approx(1, abs=0.05)
    for name in "ab":
        torch.testing.assert_close(g.ndata[name], mp.ops.copy_e_sum(g, mask))


def test_rows_that_no_edge_reads_affect_nothing():
    def program(g, p):
        g.ndata["x"] = p.x + torch.where(g.out_degrees() > 0, 0, torch.inf)[:, None]
        g.ndata["y"] = p.y + torch.where(g.in_degrees() > 0, 0, torch.nan)[:, None]
        p.table = torch.cat([p.table, torch.full_like(p.table, torch.nan)])
        send = lambda u, v, p: (u @ p.W * (v @ p.W) + p.table[p.type][:, :WIDTH] @ p.W).exp()  # noqa: E731
        return reduced(send, lambda m, _, p: (m.sum(1) / m.sqrt().sum(1)).log() @ p.W)(g, p)

    assert "work on nodes" in agree(program)


def test_a_softmax_of_nothing_but_minus_infinity_is_nan_as_in_torch():
    def attend(m, nodes, p):
        return m.detach().masked_fill(m > -1, -torch.inf).softmax(1).sum(1)

    assert "a softmax" in agree(reduced(lambda u, v, p: u + v, attend))


def test_equal_messages_have_no_deviation_and_no_gradient():
    def program(g, p):
        g.ndata["x"] = p.x * (torch.arange(WIDTH) < 4)
        out = reduced(lambda u, v, p: v * 0.1 + u, lambda m, *_: m.std(1, correction=0))(g, p)
        return out.detach(), torch.autograd.grad(out.sum(), p.y)[0]

    assert "all mailboxes at once" in agree(program)


def set_data(x):
    x.data = x.data * 2


EDITS = {
    "method": lambda x: x.detach().mul_(2),
    "view": lambda x: x.detach()[1:].zero_(),
    "data": lambda x: x.data.add_(1),
    "new data": set_data,
    "index": lambda x: x.detach().__setitem__(1, 5),
    "out": lambda x: torch.neg(x.detach(), out=x.detach()),
    "inplace": lambda x: F.relu(x.detach(), inplace=True),
    "numpy": lambda x: x.detach().numpy().fill(3),
    "op": lambda x: torch.ops.aten.mul_(x.detach(), 2),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ["x", "e"])
def test_an_expression_sees_its_operands_as_they_were(edit, name):
    def send(u, v, p):
        before = (u + p.e).tanh()
        EDITS[edit](getattr(p, name))
        return before + p.e + u

    def receive(m, nodes, p):
        EDITS[edit](getattr(p, name))
        return m.sum(1)

    agree(reduced(send))
    agree(reduced(lambda u, v, p: u + p.e, receive))


def test_an_edit_reaches_all_views_of_a_deferred_tensor_and_no_equal_one():
    def send(u, v, p):
        a, b = u + v, u + v
        view = a[:, :3]
        a *= 2
        view += 1
        p.edges.src["x"].neg_()
        return a * b + view.sum(1, keepdim=True) + p.edges.src["x"]

    agree(reduced(send))


def test_fields_and_results_may_be_edited_before_the_backward_pass():
    def program(g, p):
        def send(edges):
            u, e = edges.src["x"], edges.data["e"]
            return {"m": (u + e).tanh() * (torch.cat([e, edges.dst["y"]], 1) @ p.W2.T) + u.exp()}

        def receive(nodes):
            a, b = (nodes.mailbox["m"].sum(1) for _ in "ab")
            return {"a": a, "b": b, "c": a.tanh(), "d": nodes.data["y"]}

        g.update_all(send, receive)
        edited = [p.x, p.y, p.e, *(g.ndata[name] for name in "abcd")]
        return [x.mul_(i + 2) for i, x in enumerate(edited)]

    assert "all mailboxes at once" in agree(program)


def test_results_share_memory_only_as_torchs_would():
    def program(g, p):
        def send(edges):
            a = edges.src["x"] + edges.dst["y"]
            copies = {"b": edges.src["x"] + edges.dst["y"], "c": edges.data["e"].clone()}
            return {"a": a, "view": a[:, 1:].unsqueeze(1), **copies}

        g.apply_edges(send)
        return [g.edata[name].add_(1) for name in ("a", "b", "c", "view", "e")]

    agree(program)


def test_an_edit_that_nothing_sees_is_an_error():
    def send(u, v, p):
        m = u * v
        thread = threading.Thread(target=p.x.detach().zero_)
        thread.start()
        thread.join()
        return m

    with pytest.raises(DGLError, match="edited by native code or by another thread"):
        agree(reduced(send))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_expression_keeps_the_gradient_mode_of_its_moment(mode):
    def send(u, v, p):
        a = u * v
        with mode():
            b = a.exp() + p.edges.src["y"]
        return a + b

    def program(g, p):
        with mode():
            out = reduced(lambda u, v, p: (u * v).tanh(), total)(g, p)
        return out.clone()

    agree(reduced(send))
    assert "stopped" not in agree(program)


def test_an_expression_keeps_the_autocast_mode_of_its_moment():
    def send(u, v, p):
        a = u @ p.W
        with torch.autocast("cpu"):
            b = a @ p.W
        assert (a.dtype, b.dtype) == (torch.float32, torch.bfloat16)
        return a + b

    agree(on_edges(send), torch.float32)
    under_autocast = torch.autocast("cpu")(on_edges(lambda u, v, p: u @ p.W))
    assert "autocast is on" in agree(under_autocast, torch.float32)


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
