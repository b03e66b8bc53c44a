"""Generated graphs, shapes, strides and types against the oracle."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.strategies import fuzzed
from tests.ops import cases

pytestmark = pytest.mark.usefixtures("instruction_set")

layouts = st.sampled_from(list(cases.LAYOUTS))
shapes = st.lists(st.sampled_from([1, 2, 3, 4, 8, 17, 0]), max_size=3)


@st.composite
def graphs(draw):
    num_nodes = draw(st.integers(0, 9))
    node = st.integers(0, max(num_nodes - 1, 0))
    edges = draw(st.lists(st.tuples(node, node), max_size=40 if num_nodes else 0))
    return [u for u, _ in edges], [v for _, v in edges], num_nodes


@st.composite
def narrowed(draw, shape, keep_last):
    """A shape that broadcasts to ``shape``."""
    kept = shape[-1:] if keep_last else []
    free = shape[: len(shape) - len(kept)]
    free = free[draw(st.integers(0, len(free))) :]
    return [draw(st.sampled_from([size, 1])) for size in free] + kept


@fuzzed(250)
@given(
    graph=graphs(),
    builtin=st.sampled_from(cases.BUILTINS),
    reducer=st.sampled_from(cases.ENDINGS),
    dtype=st.sampled_from([torch.float32, torch.float64, *cases.INTEGERS]),
    shape=shapes,
    strides=st.tuples(layouts, layouts, layouts),
    data=st.data(),
)
@pytest.mark.slow_to_emulate
def test_builtins(device, graph, builtin, reducer, dtype, shape, strides, data):
    torch.manual_seed(data.draw(st.integers(0, 99)))
    case = cases.Case(*graph, device)
    both = [data.draw(narrowed(shape, keep_last="dot" in builtin)) for _ in range(2)]
    operands = case.operands(builtin, both, dtype)
    operands = [cases.LAYOUTS[name](x) for name, x in zip(strides, operands, strict=False)]
    case.check(builtin, reducer, *operands, layout=cases.LAYOUTS[strides[-1]])


@fuzzed(60)
@given(
    graph=graphs(),
    norm_by=st.sampled_from(["dst", "src"]),
    dtype=st.sampled_from(cases.FLOATS),
    shape=shapes,
    strides=st.tuples(layouts, layouts),
    masked=st.floats(0, 1),
)
def test_edge_softmax(device, graph, norm_by, dtype, shape, strides, masked):
    torch.manual_seed(0)
    case = cases.Case(*graph, device)
    scores = case.field("e", shape, dtype)
    scores[torch.rand(scores.shape) < masked] = -torch.inf
    of_scores, of_gradient = (cases.LAYOUTS[name] for name in strides)
    case.check_softmax(of_scores(scores), norm_by, layout=of_gradient)
