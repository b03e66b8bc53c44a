"""Random models of several calls, with edits, hooks, mutation and custom functions in between."""

import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.autograd.graph import increment_version
from torch.utils.checkpoint import checkpoint

import mpkernels as mp
import mpkernels.function as fn
from tests.fusion.both import WIDTH, agree, outcome, plain
from tests.fusion.test_random import EFFECTS, KNOWN, UNKNOWN
from tests.fusion.test_side_effects import Cube

# {a}, {b} and {c} are earlier rows on edges, and {h} and {k} on nodes.
TO_EDGES = [
    "{h}[src]",
    "{h}.index_select(0, dst) * {a}",
    "F.embedding(g.edges()[0], {h}) - {k}[dst]",
    "ops.u_add_v(g, {h}, {k}) + {a}",
    "ops.e_mul_u(g, {a}, {h})",
    "ops.u_dot_v(g, {h}, {k}).tanh() * {a}",
    "ops.u_sub_v(back, {h}, {k})",
    "ops.edge_softmax(g, {a})",
    "ops.edge_softmax(g, {a}, norm_by='src') * {b}",
    "mp.broadcast_edges(g, {h}[:1]) * {a}",
    "p.table[g.edata['type']][:, :D] + {a}",
    "F.batch_norm({a} + p.e, *stats, p.b, p.W[0], True)",
    "F.batch_norm({a}, *stats, p.b, None, False)",
    "F.layer_norm({a} + p.e, [D], p.b, p.W[0])",
    "{a}.view(-1, 2, 4).reshape(-1, D)",
    "checkpoint(shifted, g, {a} * 1, {h} * 1, use_reentrant=False)",
    "torch.vmap(torch.sin)({a})",
]
STATEMENTS = [
    *[each for each in EFFECTS if ".data" not in each and "hook" not in each],
    "g.ndata['h'], g.edata['a'] = {h}, {a}; g.apply_edges(fn.v_mul_e('h', 'a', 'a')); "
    "{new} = g.edata['a']",
    "g.edata['a'] = {a}; g.apply_edges(lambda e: dict(b=e.data['a'] * e.src['x'])); "
    "{new} = g.edata.pop('b')",
    "{new} = {a}; {h}.data.mul_(0.5); increment_version({h})",
    "{new} = {a}; {h}.detach().numpy()[0] += 1; increment_version({h})",
    "{new} = {a}; src.copy_(src.flip(0))",
    "{new} = {a}; g = g.reverse(copy_edata=True); src, dst = g.edges()",
    "{new} = {a}; g.add_edges([0], [1]); g.remove_edges([0]); src, dst = g.edges()",
    "{new} = {a}; {b}.register_hook(doubling()) if {b}.requires_grad else 0",
    "{new} = slope({h}, {a})",
    "{new} = slope({c}, {a})",
]
TO_NODES = [
    "{new} = ops.copy_e_sum(g, {a}) / 4",
    "{new} = ops.u_mul_e_mean(g, {h}, {a})",
    "{new} = ops.copy_e_sum(back, {a}) / 4",
    "{new} = ops.copy_e_max(g, {a} + p.e)",
    "{new} = ops.u_mul_e_sum(g, {h}, {a}) / (1 + ops.copy_e_sum(g, {a}.square()))",
    "{new} = {h} + mp.ops.segment_reduce([len({a})], {a}, 'mean')",
    "g.edata['a'] = {a}; g.send_and_recv(g.edges(), fn.copy_e('a', 'm'), fn.mean('m', 'h')); "
    "{new} = g.ndata['h']",
    "g.edata['a'] = {a}; g.update_all(fn.u_mul_e('x', 'a', 'm'), attend); {new} = g.ndata['h']",
]
AFTERWARDS = ["nothing", "hook", "retain", "slope", "edit", "no_grad"]


@st.composite
def models(draw):
    on_edges = st.sampled_from([f"{{new}} = {each}" for each in KNOWN + TO_EDGES])
    others = st.sampled_from([f"{{new}} = {each}" for each in UNKNOWN] + STATEMENTS)
    on_nodes = st.sampled_from(TO_NODES)
    steps = draw(st.lists(st.one_of(on_edges, on_edges, on_nodes, others), min_size=3, max_size=12))
    lines, edges, nodes = [], ["u", "v", "e"], ["x", "y"]
    for step in [*steps, draw(on_nodes)]:
        picks = {letter: draw(st.sampled_from(edges[::-1])) for letter in "abc"}
        picks |= {letter: draw(st.sampled_from(nodes[::-1])) for letter in "hk"}
        (nodes if step in TO_NODES else edges).append(name := f"t{len(lines)}")
        lines.append(step.format(new=name, **picks))
        if len(edges) > 2 and draw(st.integers(0, 3)) == 3:
            lines.append(f"del {edges.pop(draw(st.integers(0, len(edges) - 1)))}")
    kept = draw(st.lists(st.sampled_from(edges), max_size=2, unique=True))
    return "\n    ".join([*lines, f"return {nodes[-1]} * 1, {', '.join(kept)}"])


def slope(of, by):
    """As a force field takes it."""
    if not (of.requires_grad and by.requires_grad):
        return by
    return torch.autograd.grad(of.sin().sum(), by, create_graph=True, materialize_grads=True)[0]


def attend(nodes):
    return {"h": (nodes.mailbox["m"].softmax(1) * nodes.mailbox["m"]).sum(1)}


def shifted(g, a, h):
    return mp.ops.e_add_u(g, a.sin(), h)


def doubling():
    """Only in the first pass. In a later one, it would matter what each derivative reads."""
    factors = [2]
    return lambda grad: grad if grad is None or not factors else grad * factors.pop()


@given(models(), st.sampled_from(AFTERWARDS), st.booleans())
def test_fused_and_plain_agree(body, afterwards, names_no_inputs):
    source = f"""
def model(g):
    (src, dst), back = g.edges(), g.reverse()
    x, y, e = p.x, p.y, p.e
    u, v = x[src], y[dst]
    {body}
"""

    @torch.set_grad_enabled(afterwards != "no_grad")
    def program(g, p):
        stats = torch.zeros(WIDTH).double(), torch.ones(WIDTH).double()
        names = {"D": WIDTH, "p": p, "kept": [], "stats": stats, "ops": mp.ops}
        used = (
            torch,
            F,
            mp,
            fn,
            Cube,
            checkpoint,
            slope,
            attend,
            shifted,
            doubling,
            increment_version,
        )
        names |= {name: x for name, x in globals().items() if any(x is each for each in used)}
        exec(source, names)
        out, *kept = mp.fuse(names["model"])(g)
        for x in kept:
            if afterwards == "hook" and x.requires_grad:
                x.register_hook(doubling())
            elif afterwards == "retain" and x.requires_grad:
                x.retain_grad()
            elif afterwards == "slope":
                names["kept"].append(slope(out, x))
        if afterwards == "edit":
            for x in (*kept, p.x, p.e):
                x.mul_(1.5)
        if names_no_inputs and out.requires_grad:
            for x in (p.x, p.e):
                x.retain_grad()
            out.sin().sum().backward(retain_graph=True)
            retained = [x for x in (*kept, p.x, p.e) if x.retains_grad]
            return [out, *(torch.zeros_like(x) if x.grad is None else x.grad for x in retained)]
        return [out, *kept, *g.ndata.values(), *g.edata.values(), *names["kept"], *stats]

    try:
        with plain():
            outcome(program)
    except RuntimeError:  # It edits what its own backward pass needs.
        assume(False)
    agree(program)
