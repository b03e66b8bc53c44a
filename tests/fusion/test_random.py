"""Random functions, of known and unknown operations, edits and side effects."""

import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st

import mpkernels.function as fn
from tests.fusion.both import WIDTH, agree, outcome, plain
from tests.fusion.test_side_effects import Cube

# Each makes or edits rows of one width. {a}, {b} and {c} are earlier ones, and {new} is the next.
KNOWN = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} / (2 + {b}.square())",
    "{a} * 0.5 - p.b",
    "torch.tanh({a})",
    "F.silu({a})",
    "{a}.sigmoid() * {b}",
    "F.linear({a}, p.W / 3, p.b)",
    "{a} @ p.W / 3",
    "F.linear(torch.cat([{a}, {b}], -1), p.W2 / 4)",
    "{a} * {b}[..., :1]",
    "{a} * ({b} * {c}).mean(-1, keepdim=True)",
    "torch.cat([{a}[..., 3:], {b}[..., :3]], dim=-1)",
    "{a}.unflatten(-1, (2, 4)).transpose(-1, -2).flatten(-2)",
    "torch.where({a} > 0.123, {b}, {c})",
    "{a}.detach()",
    "{a}[...]",
    "{a}.softmax(-1)",
]
UNKNOWN = ["{a}.flip(-1)", "{a} - {b}.mean()", "Cube.apply({a}.tanh())", "{a}.flip(0)"]
EFFECTS = [
    "{new} = {a} * 1; {new} += {b}",
    "{new} = {a} + {b}; {new}[..., 1:3] *= 2",
    "{new} = {a}; {a}.add_(0.5)",
    "{new} = {a}; p.y.data.mul_(0.9)",
    "{new} = {a}; kept.append({b})",
    "{new} = {a} + p.b; {new}.register_hook(doubled) if {new}.requires_grad else 0",
    "with torch.no_grad(): {new} = {a} * {b}",
]
ON_EDGES = [
    "{new} = edges.data['w'] * {a}",
    "{new} = edges.src['y'] * edges.dst['s']",
    "{new} = edges.data['kept'] = {a}.sin()",
    "{new} = ({a}[:, None] @ p.table[edges.data['type']].view(-1, D, D)).squeeze(1) / 3",
]
IN_MAILBOXES = [
    "{new} = {a}.softmax(1) * {b}",
    "{new} = {a} - {b}.mean(1, keepdim=True)",
    "{new} = {a} * nodes.data['y'][:, None]",
    "{new} = {a} / {a}.shape[1]",
    "{new} = {a} + {b}.var(1, False, True)",
]
REDUCTIONS = ["{a}.sum(1)", "{a}.mean(1) * nodes.data['s']", "({a} * {b}).sum(1).tanh()"]
REDUCTIONS += ["{a}.max(1).values", "{a}[:, -1]"]


@st.composite
def bodies(draw, names, own, results):
    known = st.sampled_from([f"{{new}} = {each}" for each in KNOWN] + own)
    others = st.sampled_from([f"{{new}} = {each}" for each in UNKNOWN] + EFFECTS)
    kinds = draw(st.sampled_from([known, known | others]))
    lines, names = [], list(names)
    for line in [*draw(st.lists(kinds, min_size=1, max_size=6)), draw(st.sampled_from(results))]:
        picks = {letter: draw(st.sampled_from(names[::-1])) for letter in "abc"}
        names.append(f"t{len(names)}")
        lines.append(line.format(new=names[-1], **picks))
    return "\n    ".join(lines)


@given(
    bodies("uve", ON_EDGES, ["return dict(m={a}, n={b})"]),
    bodies("mn", IN_MAILBOXES, [f"return dict(out={each})" for each in REDUCTIONS]),
    st.sampled_from(["receive", "sum", "mean", "max", "apply_edges"]),
    st.sampled_from([True, True, False]),
)
def test_fused_and_plain_agree(message, reducer, how, has_gradients):
    source = f"""
def send(edges):
    u, v, e = edges.src['x'], edges.dst['y'], edges.data['e']
    {message}
def receive(nodes):
    m, n = nodes.mailbox['m'], nodes.mailbox['n']
    {reducer}
"""

    @torch.set_grad_enabled(has_gradients)
    def program(g, p):
        names = {"torch": torch, "F": F, "Cube": Cube, "D": WIDTH, "p": p, "kept": []}
        names["doubled"] = lambda grad: None if grad is None else grad * 2
        exec(source, names)
        if how == "apply_edges":
            g.apply_edges(names["send"])
        else:
            g.update_all(names["send"], names.get(how) or getattr(fn, how)("m", "out"))
        return [*g.ndata.values(), *g.edata.values(), *names["kept"]]

    try:
        with plain():
            outcome(program)
    except RuntimeError:  # It edits what its own backward pass needs.
        assume(False)
    agree(program)
