"""What fusing must not change: values, edits in place and modes."""

import threading

import pytest
import torch
import torch.nn.functional as F

import mpkernels as mp
from mpkernels import DGLError
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, on_edges, reduced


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
