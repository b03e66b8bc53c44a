"""Every layer, with one argument of its constructor or of its call spoiled.

What a layer accepts, it must compute row by row: two copies of a graph in one batch give two copies
of the output. The sizes are so small that they often agree, which is when a tensor of the wrong
rank broadcasts along the nodes unnoticed.
"""

import re
from numbers import Real

import torch
from hypothesis import assume, given, note
from hypothesis import strategies as st

import mpkernels as mp
from tests.fuzz import strategies as fuzz
from tests.fuzz.strategies import Refused, answered, attempt
from tests.nn.catalogue import ALLOW, CASES, Case, edges, features, nodes, pair

LAYERS = [
    *CASES,
    Case(
        "GATConv",
        (4, 2, 2, 0.1, 0.1, 0.2, True),
        lambda g: (g, features(g), edges(g)),
        options=ALLOW,
    ),
    Case("GATv2Conv", ((4, 3), 2, 2, 0.1, 0.1, 0.2), lambda g: (g, pair(g, 3)), options=ALLOW),
    Case("DotGatConv", (4, 2, 2), options=ALLOW),
    *(Case(name, ()) for name in ("SumPooling", "AvgPooling", "MaxPooling")),
    Case("HeteroLinear", ({"a": 4}, 3), lambda g: ({"a": nodes(g)},)),
    Case("HeteroEmbedding", ({"a": 5}, 3), lambda g: ({"a": g.nodes(g.ntypes[0])},)),
    Case("HeteroGraphConv", ({"_E": mp.nn.GINConv()},), lambda g: (g, {"_N": nodes(g)})),
]
NAMES = sorted({case.name for case in LAYERS})
cases = st.sampled_from(NAMES).flatmap(
    lambda name: st.sampled_from([case for case in LAYERS if case.name == name])
)

# A tensor of another type, layout or device than the parameters is torch's to refuse.
OF_ANOTHER_KIND = re.compile("meta|sparse|complex|conjugate|bool|int|float|NaN|negative|large")
# torch allocates for these by itself, as it would in a dense layer.
ODD = [name for name in fuzz.ODD if "endless" not in name]
JUNK = [name for name in fuzz.JUNK if "endless" not in name]
HUGE = 2**31 - 2


@st.composite
def graphs(draw):
    kind = draw(st.sampled_from(["plain", "plain", "bipartite", "block"]))
    sources = draw(st.integers(1, 4))
    destinations = sources if kind == "plain" else draw(st.integers(1, sources))
    pairs = st.tuples(st.integers(0, sources - 1), st.integers(0, destinations - 1))
    ends = tuple(torch.tensor(draw(st.lists(pairs, max_size=4))).long().view(-1, 2).T)
    if kind == "block":
        return mp.create_block(ends, sources, destinations)
    if kind == "bipartite":
        return mp.heterograph({("u", "e", "v"): ends}, {"u": sources, "v": destinations})
    return mp.graph(ends, num_nodes=sources)


def reshaped(draw, x):
    """Rows of another shape, often of the same width."""
    inner = draw(st.lists(st.integers(1, 4), max_size=2))
    shape = len(x), *inner, *(x.shape[1:][-1:] if draw(st.booleans()) else ())
    return (3 * torch.rand(shape)).to(x.dtype)


def spoil(draw, value):
    """The spoiled value, and whether torch may refuse it."""
    if isinstance(value, tuple | list | dict) and draw(st.integers(0, 3)):
        items = dict(value if isinstance(value, dict) else enumerate(value))
        key = draw(st.sampled_from(list(items)))
        items[key], is_torchs = spoil(draw, items[key])
        return items if isinstance(value, dict) else type(value)(items.values()), is_torchs
    way = draw(st.sampled_from(["shape", "shape", "odd", "junk"]))
    if way == "junk" or not isinstance(value, torch.Tensor):
        junk = fuzz.JUNK[draw(st.sampled_from(JUNK))]()
        return junk, isinstance(junk, torch.Tensor)
    if way == "shape":
        return reshaped(draw, value), False
    name = draw(st.sampled_from(ODD))
    return fuzz.made_odd(name, value.detach()), bool(OF_ANOTHER_KIND.search(name))


def twice(value):
    if isinstance(value, mp.DGLGraph):
        return mp.batch([value, value])
    if isinstance(value, torch.Tensor):
        return torch.cat([value, value])
    if isinstance(value, dict):
        return {key: twice(item) for key, item in value.items()}
    if isinstance(value, list) and all(
        isinstance(item, float) for item in value
    ):  # one for each graph
        return value * 2
    return type(value)(map(twice, value)) if isinstance(value, tuple | list) else value


def is_plain(value):
    if isinstance(value, tuple | list | dict):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    if isinstance(value, torch.Tensor):
        return value.dim() > 0 and value.numel() > 0
    return value is None or (isinstance(value, mp.DGLGraph) and not value.is_block)


def check_row_by_row(case, inputs, out):
    # HeteroLinear, like a dense layer, takes a lone vector too.
    if case.name != "HeteroLinear" and is_plain(inputs):
        both = case.build(mp).double().eval()(*map(twice, inputs))
        torch.testing.assert_close(both, twice(out), equal_nan=True)


@fuzz.at_least(answered=0.01, refused=0.2)
@fuzz.fuzzed(300)
@given(cases, graphs(), st.data())
def test_a_call_is_refused_or_computed_row_by_row(case, g, data):
    layer, inputs = case.build(mp).double().eval(), list(case.inputs(g))
    place = data.draw(st.integers(0, len(inputs) - 1))
    assume(not isinstance(inputs[place], bool))
    inputs[place], is_torchs = spoil(data.draw, inputs[place])
    before = fuzz.fingerprint(g)
    try:
        out = attempt(layer, *inputs)
    except (RuntimeError, TypeError, ValueError, IndexError):
        if not is_torchs:
            raise
        out = Refused
    assert fuzz.fingerprint(g) == before
    if answered(out) and not is_torchs:
        check_row_by_row(case, inputs, out)


@fuzz.at_least(answered=0.005, refused=0.3)
@fuzz.fuzzed(400)
@given(cases, graphs(), st.data())
def test_a_constructor_refuses_or_builds_a_layer_that_computes_row_by_row(case, g, data):
    places = [
        place
        for place, value in enumerate(case.args)
        if isinstance(value, Real | str | tuple | dict | torch.Tensor) and type(value) is not bool
    ]
    assume(places)
    place, junk = data.draw(st.sampled_from(places)), fuzz.JUNK[data.draw(st.sampled_from(JUNK))]()
    note(f"{case.name}, argument {place}")
    assume(type(junk) is not int or junk != HUGE)  # a weight for torch, or that many steps
    case = case._replace(args=(*case.args[:place], junk, *case.args[place + 1 :]))
    layer = attempt(getattr(mp.nn, case.name), *case.args, **case.options or {})
    if answered(layer) and not isinstance(junk, torch.Tensor):
        inputs = case.inputs(g)
        if (out := attempt(case.build(mp).double().eval(), *inputs)) is not Refused:
            check_row_by_row(case, inputs, out)
