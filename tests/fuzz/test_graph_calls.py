"""Any call of the graph API, with anything wrong, either works or raises a ``DGLError``."""

import re
from functools import partial
from itertools import product

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

import mpkernels as mp
from tests.fuzz.graph_calls import CALLS, KINDS, World, good_arguments, mapped, with_item
from tests.fuzz.strategies import (
    EDITS,
    JUNK,
    LAYOUTS,
    ODD,
    Refused,
    answered,
    at_least,
    attempt,
    check_sound,
    count,
    edits,
    fingerprint,
    fuzzed,
    junk,
    made_odd,
    odd,
)

pytestmark = pytest.mark.filterwarnings("ignore")

NEED_A_GPU = "g.pin_memory_", "g.record_stream"
# torch itself cannot copy or pickle some of the odd tensors.
COPIES = "g.pickled", "g.deep_copy"

names = st.sampled_from([name for name in CALLS if name not in NEED_A_GPU])
kinds, seeds = st.sampled_from(KINDS), st.integers(0, 2**16)
faults = st.one_of(
    st.tuples(st.sampled_from(["argument", "item"]), junk, seeds),
    st.tuples(st.sampled_from(["tensors", "field"]), odd, seeds),
    st.tuples(st.just("edit"), edits, seeds),
)


def tensors_in(value):
    found = []
    mapped(found.append, value)
    return found


def test_the_good_arguments_are_good():
    """Or the other tests would only ever see a call refuse them."""

    def works(name, kind, seed):
        return attempt(CALLS[name], **good_arguments(name, World(kind, seed))[0]) is not Refused

    worlds = list(product(range(5), ["homogeneous", "tree", "hetero", "block"]))
    failing = [name for name in CALLS if not any(works(name, kind, i) for i, kind in worlds)]
    assert set(failing) <= set(NEED_A_GPU)


@at_least(answered=0.2, refused=0.2)
@fuzzed(2000)
@given(names, kinds, seeds, st.lists(faults, min_size=1, max_size=2, unique_by=lambda f: f[0]))
def test_a_call_works_or_is_refused_and_changes_nothing(name, kind, seed, faults):
    w = World(kind, seed)
    arguments, keys = good_arguments(name, w)
    # Whatever breaks a tensor comes last, since nothing may read it afterwards.
    for how, which, pick in sorted(faults, key=lambda fault: fault[0] == "edit"):
        table = (tables := w.g._tables())[pick % len(tables)]
        field = next(iter(table.fields))
        if how == "edit":
            if fresh(table, field):
                EDITS[which](table.fields[field])
        elif how == "field" and name not in COPIES:
            attempt(table.write, {field: made_odd(which, table.fields[field])})
        elif how == "tensors":
            holders = [key for key in keys if tensors_in(arguments.get(key))]
            for key in holders[pick % max(len(holders), 1) :][:1]:
                arguments[key] = mapped(partial(made_odd, which), arguments[key])
        elif how != "field" and keys:
            key, value = keys[pick % len(keys)], JUNK[which]()
            arguments[key] = value if how == "argument" else with_item(arguments.get(key), value)
    if "graphs" in arguments and isinstance(arguments["graphs"], list):
        arguments["graphs"][:1] = [w.g.clone()]

    before = fingerprint(w.g)
    result = attempt(CALLS[name], **arguments)
    if answered(result):
        check_sound([result, w.g])
    else:
        assert fingerprint(w.g) == before


def fresh(table, field):
    """Whether a field is still the plain tensor that its world made."""
    x = table.fields[field]
    plain = x.layout == torch.strided and x.is_contiguous() and not x._is_zerotensor()
    return plain and x.dtype == torch.float64 and x.untyped_storage().nbytes() == x.nbytes


def outcome(name, kind, seed, form):
    """The result of a good call whose tensors have been given a form, its graph, and its inputs."""
    w = World(kind, seed)
    for table in w.g._tables():
        table.write({field: form(x) for field, x in table.fields.items()})
    arguments = mapped(form, good_arguments(name, w)[0])
    torch.manual_seed(0), np.random.seed(0), mp.seed(0)
    return attempt(CALLS[name], **arguments), w.g, arguments


def as_data(value):
    """Nested lists and dicts of whatever in a result can be compared."""
    if isinstance(value, mp.DGLGraph):
        fields = [dict(table.fields) for table in value._tables()]
        return as_data([fingerprint(value)[1], value.num_nodes(), value.batch_size, fields])
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    if isinstance(value, torch.Tensor):
        return materialised(value.detach().to_dense())
    if scipy.sparse.issparse(value):
        return value.toarray()
    return value if isinstance(value, int) else value is Refused


def materialised(x):
    return torch.empty(x.shape, dtype=x.dtype).copy_(x)


FORMS = LAYOUTS | {
    "expanded": lambda x: x[:1].expand(x.shape),
    "lazy zeros": ODD["lazy zeros"],
    "conjugate bit": lambda x: torch.complex(x, x).conj() if x.dtype == torch.float64 else x,
}


@at_least(answered=0.4)
@fuzzed(500)
@given(names.filter(lambda name: name not in COPIES), kinds, seeds, st.sampled_from(list(FORMS)))
def test_no_answer_depends_on_how_a_tensor_is_held(name, kind, seed, form):
    got = outcome(name, kind, seed, FORMS[form])
    want = outcome(name, kind, seed, lambda x: materialised(FORMS[form](x).detach()))
    assert answered(got[0]) == (want[0] is not Refused)
    torch.testing.assert_close(as_data(got[:2]), as_data(want[:2]), equal_nan=True)


@at_least(answered=0.4)
@fuzzed(300)
@given(names, kinds, seeds, st.sampled_from([torch.int32, torch.int64]))
def test_ids_that_went_in_or_came_out_can_be_overwritten(name, kind, seed, dtype):
    result, g, arguments = outcome(
        name, kind, seed, lambda x: x if x.is_floating_point() else x.to(dtype)
    )
    answered(result)
    parts = result if isinstance(result, list | tuple) else [result]
    graphs = [g, *[part for part in parts if isinstance(part, mp.DGLGraph)]]
    fields = [dict(table.fields) for graph in graphs for table in graph._tables()]

    def structure():
        csrs = [r.adjacency.csr(end) for h in graphs for r in h._relations for end in "uv"]
        offsets = [table.rows.offsets for graph in graphs for table in graph._tables()]
        return list(map(fingerprint, graphs)), [
            x.tolist() for x in tensors_in([*map(list, csrs), offsets])
        ]

    before = structure()
    for x in tensors_in([result, arguments, fields]):
        if x.dtype in (torch.int32, torch.int64):
            x.fill_(2**30)
    assert structure() == before


DIFFERENTIABLE = [name for name in CALLS if name.startswith("ops.") and "csr" not in name]


AUTOGRAD_ERRORS = "modified by an inplace|modified inplace|Mismatch in shape|invalid gradient"


@at_least(answered=0.02, refused=0.1)
@fuzzed(300)
@given(st.sampled_from(DIFFERENTIABLE), seeds, edits, seeds, st.booleans())
def test_backward_is_refused_or_right_after_an_edit(name, seed, edit, pick, create_graph):
    def forward():
        out, _, arguments = outcome(name, "homogeneous", seed, leaf)
        out = out[0] if isinstance(out, tuple) else out
        assume(out is not Refused and is_one_kernel(out))
        return out, [x for x in tensors_in(arguments) if x.requires_grad], torch.ones_like(out)

    expected = list(torch.autograd.grad(*forward(), allow_unused=True))
    out, leaves, grad = forward()
    place = pick % (len(leaves) + 2)
    with torch.no_grad():
        EDITS[edit]([*leaves, out, grad][place])
    try:
        found = torch.autograd.grad(out, leaves, grad, create_graph=create_graph, allow_unused=True)
    except (mp.DGLError, RuntimeError) as error:
        assert isinstance(error, mp.DGLError) or re.search(AUTOGRAD_ERRORS, str(error))
        count("refused")
    else:
        if place < len(leaves) and found[place] is None:  # To autograd, it became another leaf.
            expected[place] = None
        rounded = {"rtol": 0.01, "atol": 0.01} if edit == "narrower type" else {}
        torch.testing.assert_close(found, expected, check_dtype=not rounded, **rounded)
        count("answered")


def leaf(x):
    return x.requires_grad_(x.is_floating_point())


def is_one_kernel(out):
    """Or else torch's own derivatives may read the edited tensor, which is for torch to check."""
    node = out.grad_fn
    if not isinstance(node, torch.autograd.function.BackwardCFunction):
        return False
    return all(step is None or hasattr(step, "variable") for step, _ in node.next_functions)


def places_in(state):
    """Each container within a pickled state, with each of its keys."""
    for key in state if isinstance(state, dict) else range(len(state)):
        yield state, key
        if isinstance(state[key], dict | list):
            yield from places_in(state[key])


@at_least(answered=0.03, refused=0.3)
@fuzzed(400)
@given(kinds, seeds, st.one_of(st.none(), junk, odd.map(lambda name: (name,))))
def test_a_damaged_pickle_is_refused_or_gives_a_sound_graph(kind, pick, damage):
    state = World(kind, 0).g.__getstate__()
    holder, key = (places := list(places_in(state)))[pick % len(places)]
    if damage is None:
        del holder[key]
    elif isinstance(damage, str):
        holder[key] = JUNK[damage]()
    else:
        holder[key] = mapped(partial(made_odd, damage[0]), holder[key])
    g = object.__new__(mp.DGLGraph)
    if answered(attempt(g.__setstate__, state)):
        check_sound(g)
        assert repr(g).startswith(("Graph", "Block"))
        if (members := attempt(mp.unbatch, g)) is not Refused:
            assert sum(member.num_edges() for member in members) == g.num_edges()
        if (grown := attempt(mp.add_nodes, g, 1, ntype=g.ntypes[0])) is not Refused:
            assert grown.num_nodes() == g.num_nodes() + 1
