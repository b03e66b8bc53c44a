"""Each rewrite fires where it should, and only there."""

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels._fusion.rewrites import RULES
from tests.fusion.both import agree, on_edges, reduced
from tests.fusion.test_operations import message

# A rule, a reducer, a message for which it fires, and one for which it must not.
CASES = [
    (
        "a Linear of a cat",
        None,
        "F.linear(torch.cat([u, p.e[:, :3], v[:, :4], p.w], 1), p.W2, p.b)",
        "F.linear(torch.cat([u[:, None], v[:, None]], 1), p.W)",
    ),
    ("a Linear of a sum", None, "F.linear(v - u, p.W, p.b)", "(v - u)[:, :3] @ p.W[:3]"),
    ("a Linear before an edge's weight", None, "F.linear(u * p.w, p.W, p.b)", "(u * p.e) @ p.W"),
    (
        "a Linear of a narrow Linear",
        None,
        "F.linear(F.linear(p.e[:, :3], p.W[:, :3], p.b), p.W, p.b) + u",
        "F.linear(F.linear(p.e, p.W, p.b), p.W, p.b) + u",
    ),
    ("a Linear with one input", None, "F.linear(p.w, p.W[:, :1], p.b) + u", "p.e @ p.W + u"),
    ("a Linear with one output", None, "(u + v).tanh() @ p.b", "(u + v).tanh() @ p.W[:, :2]"),
    (
        "matrices that stay in their table",
        "sum",
        "torch.bmm(u.view(-1, 1, 2), p.table[:, :16][p.type].view(-1, 2, 2)).view(-1, D) * p.w",
        "torch.bmm(u.view(-1, 2, 4), p.table[p.type].view(-1, 4, 16))",
    ),
    (
        "matrices that stay in their table",
        "sum",
        "torch.einsum('ei,eio->eo', u, p.large.index_select(0, p.type))",
        "u[:, None] @ p.large[p.type].tanh().mul(p.w[:, None])",
    ),
    (
        "matrices that stay in their table",
        None,
        "p.table[p.type].view(-1, D, D) @ (u * v)[:, :, None]",
        "p.table[p.type].view(-1, D, D) @ p.W",
    ),
    (
        "a small product",
        None,
        "v[:, None, :2] @ u.view(-1, 2, 4)",
        "v.view(-1, 4, 2) @ u.view(-1, 2, 4)",
    ),
    (
        "a sum across a cat",
        None,
        "torch.cat([u.view(-1, 2, 4), p.e[:, None, :4]], 1).sum((1, 2))",
        "torch.stack([u, p.e], 1).sum(2)",
    ),
    ("before a change of shape", "max", "torch.cat([u, p.e], 1)", "(u * p.e)[:, :2]"),
    ("the destination's own row", "sum", "v.exp()", "u.exp()"),
    ("term outside an extreme", "max", "v - u * p.w + p.b", "u * v"),
    ("term outside an extreme", "min", "v + u", "p.e + u"),
    ("factor outside a sum", "mean", "u * v * p.w / v.exp() * 2", "v / u.exp()"),
    ("factor outside a sum", "sum", "u * v", "(u * v).tanh()"),
    ("a sum before a Linear", "sum", "F.linear(u * p.e, p.W, p.b)", "(u * p.e) @ p.W * p.e"),
    (
        "a sum before a Linear",
        "mean",
        "p.w * (F.linear(u, p.W, p.b) - F.linear(u * v, p.W, p.b))",
        "((u * v) @ p.W).relu()",
    ),
    ("factors multiplied where they live", "sum", "u * p.w * u.exp()", "u * p.w"),
    ("work on nodes", "sum", "u.exp() * p.w", "u * p.w"),
    ("sum by one operator", "sum", "u.view(-1, 2, 4) * p.w[:, None]", "(u + v).tanh()"),
]


@pytest.mark.parametrize(("rule", "reducer", "fires", "must_not"), CASES)
def test_a_rule(rule, reducer, fires, must_not):
    def report(source):
        return agree(reduced(message(source), reducer) if reducer else on_edges(message(source)))

    assert rule in report(fires)
    assert rule not in report(must_not)


def test_every_rule_has_a_case():
    names = [name for rules in RULES.values() for name in rules]
    tested = [case[0] for case in CASES] + ["the attention kernel"]
    assert [name for name in names if not any(rule in name for rule in tested)] == []


@pytest.mark.parametrize(
    ("score", "fires"),
    [
        ("F.leaky_relu(u[:, :2] + v[:, :2], 0.3)", True),
        ("F.leaky_relu(v[:, :2] + (u[:, :2] - 0.5).relu().detach().log())", True),
        ("F.leaky_relu(u[:, :2] + v[:, :2]) + p.w", True),
        ("(u.view(-1, 2, 4) * v.view(-1, 2, 4)).sum(-1) / 2", True),
        ("(u * v).view(-1, 2, 4).sum(2)", True),
        ("p.e[:, :2].relu().log() + (u.view(-1, 2, 4) * v.view(-1, 2, 4)).sum(2) * p.b[0]", True),
        ("(F.leaky_relu(u + v).view(-1, 2, 4) * p.b.view(2, 4)).sum(-1)", True),
        ("(u.view(-1, 4, 2) * v.view(-1, 4, 2)).sum(1)", False),
        ("(u.view(-1, 2, 4) * v.view(-1, 2, 4)).sum(-1) * p.b[:2] / 2", True),
        ("(u.view(-1, 2, 4) * v.view(-1, 2, 4)).sum(-1) * p.w", False),
        ("(u.view(-1, 2, 4) * v.view(-1, 2, 4)[:, :1]).sum(-1)", False),
        ("F.leaky_relu(u[:, :2] - v[:, :2])", False),
        ("F.leaky_relu(u[:, :2] + v[:, :2] + p.w)", False),
    ],
)
def test_the_attention_kernel(score, fires):
    def program(g, p):
        def send(edges):
            u = edges.src["x"]
            return {"a": message(score)(u, edges.dst["y"], p), "m": u.view(-1, 2, 4)}

        def attend(nodes):
            return {"y": (nodes.mailbox["m"] * nodes.mailbox["a"].softmax(1)[..., None]).sum(1)}

        g.update_all(send, attend)
        return g.ndata["y"].detach() if "log" in score else g.ndata["y"]

    assert ("the attention kernel" in agree(program)) == fires


def test_no_sum_passes_a_linear_under_an_extreme():
    assert "before a Linear" not in agree(reduced(message("(u * v) @ p.W"), "max"))


def test_a_value_with_two_readers_gives_both_the_same_bits():
    def variance(m, nodes, p):
        return (m * m).mean(1) - m.mean(1) ** 2

    found = []
    program = reduced(message("(u * v) @ p.W"), variance)
    agree(lambda g, p: found.append(program(g, p)) or found[-1], torch.float32)
    assert not found[-1][1].any()  # Node 1 has one message.


def test_reductions_of_one_expression_share_a_pass():
    program = reduced(message("(u + v).tanh()"), lambda m, *_: m.sum(1) / m.exp().sum(1))
    assert "sum and sum by an edge program" in agree(program)


def largest_allocation(run):
    """In bytes, in the forward or the backward pass."""
    with torch.profiler.profile(profile_memory=True) as profile:
        run().sum().backward()
    return max(event.self_cpu_memory_usage for event in profile.events())


@pytest.mark.parametrize("kind", ["elementwise", "linear", "softmax"])
def test_no_message_is_stored_forward_or_backward(kind, monkeypatch):
    g, linear = mp.rand_graph(70, 4000), torch.nn.Linear(32, 32)
    g.ndata["h"] = torch.randn(70, 32, requires_grad=True)
    g.edata["w"] = torch.randn(4000, 1, requires_grad=True)

    def send(edges):
        u, v, w = edges.src["h"], edges.dst["h"], edges.data["w"]
        if kind == "softmax":
            return {"m": u, "score": (u * v).sum(1, keepdim=True) + w}
        return {"m": (u + v).sigmoid() * u if kind == "elementwise" else linear(u * v) * w}

    def attend(nodes):
        return {"out": (nodes.mailbox["score"].softmax(1) * nodes.mailbox["m"]).sum(1)}

    def run():
        g.update_all(send, attend if kind == "softmax" else fn.sum("m", "out"))
        return g.ndata["out"]

    messages = 4000 * 32 * 4
    assert largest_allocation(run) < messages / 8
    monkeypatch.setenv("MPKERNELS_FUSE", "0")
    assert largest_allocation(run) >= messages
