"""A fused call never holds a message for each edge."""

import gc
import weakref
from functools import partial

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from mpkernels import ops
from mpkernels._primitives import derivatives
from tests.ops import cases
from tests.ops.attention import SCORES, Attending, bipartite

# Just enough edges that LARGE exceeds the scratch of the backward pass.
NODES, EDGES, WIDTH = 30, 4200, 64
# Less than a byte for each element of each message, so a mask or a half-precision copy counts.
LARGE = EDGES * WIDTH


def large_allocations(function, operands):
    """The sizes of those that torch makes in a forward and a backward pass."""
    inputs = [x.requires_grad_() for x in operands]
    incoming = torch.ones_like(function(*inputs))
    if incoming.is_cuda:
        return large_requests(lambda: torch.autograd.grad(function(*inputs), inputs, incoming))
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as record:
        torch.autograd.grad(function(*inputs), inputs, incoming)
    events = record.profiler.kineto_results.events()
    return [e.nbytes() for e in events if e.name() == "[memory]" and e.nbytes() >= LARGE]


def large_requests(work):
    """On a GPU the profiler gives the sizes of pooled blocks, which may exceed those asked for."""
    torch.cuda.memory._record_memory_history(context=None)
    try:
        work()
        events = torch.cuda.memory._snapshot()["device_traces"][0]
    finally:
        torch.cuda.memory._record_memory_history(None)
    return [e["size"] for e in events if e["action"] == "alloc" and e["size"] >= LARGE]


@pytest.fixture
def case(device, monkeypatch):
    monkeypatch.setattr(derivatives, "_GPU_SCRATCH_ELEMENTS", derivatives._SCRATCH_ELEMENTS)
    return cases.uniform(NODES, EDGES, device)


@pytest.mark.parametrize("reducer", cases.REDUCERS)
@pytest.mark.parametrize("sides", cases.SIDES)
@pytest.mark.parametrize("op", ["copy", *cases.OPERATORS])
@pytest.mark.slow_to_emulate
def test_only_a_wide_edge_operand_gets_a_wide_gradient(case, op, sides, reducer):
    builtin = cases.builtin_of(op, sides)
    operands = case.operands(builtin, [(WIDTH,), (WIDTH,)])
    asked_for = [x.nbytes for x in operands if len(x) == EDGES]
    assert large_allocations(partial(case.run, builtin, reducer), operands) == asked_for


@pytest.mark.parametrize("reducer", ["sum", "max"])
@pytest.mark.parametrize("shapes", [((64,), ()), ((4, 16), (4, 1)), ((16, 4), (4,))], ids=str)
@pytest.mark.parametrize("op", ["add", "mul", "div", "lshift"])
@pytest.mark.slow_to_emulate
def test_broadcast_weights_are_never_expanded(case, op, shapes, reducer):
    for builtin, order in [(f"u_{op}_e", shapes), (f"e_{op}_v", shapes[::-1])]:
        operands = case.operands(builtin, order)
        assert large_allocations(partial(case.run, builtin, reducer), operands) == []


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_edge_data_is_not_widened(case, dtype):
    x, w = case.operands("u_mul_e", [(WIDTH,), (WIDTH,)], dtype)
    assert large_allocations(partial(case.run, "u_mul_e", "sum"), [x, w]) == [w.nbytes]


@pytest.mark.parametrize("builtin", ["copy_e", "u_add_e", "e_sub_v"])
def test_an_added_edge_operand_takes_the_incoming_gradient_as_it_is(case, builtin):
    operands = case.operands(builtin, [(WIDTH,), (WIDTH,)])
    assert large_allocations(partial(case.run, builtin, None), operands) == [4 * EDGES * WIDTH]


def test_dot_gathers_no_rows(case):
    operands = case.operands("u_dot_v", [(WIDTH,), (WIDTH,)])
    i, j = case.src.to(case.device), case.dst.to(case.device)
    assert large_allocations(partial(ops.u_dot_v, case.graph), operands) == []
    assert large_allocations(lambda x, y: ops.sampled_op(x, y, i, j, "dot"), operands) == []


def test_softmax_allocates_its_output_and_one_gradient(case):
    scores = case.field("e", (WIDTH,))
    assert large_allocations(partial(ops.edge_softmax, case.graph), [scores]) == [scores.nbytes] * 2


@pytest.mark.parametrize("op", [ops.copy_e_max, ops.copy_e_mean, ops.edge_softmax])
def test_a_result_is_freed_without_the_collector(case, op):
    gc.disable()
    try:
        x = case.field("e", (2,)).requires_grad_()
        out = op(case.graph, x)
        references = [weakref.ref(x), weakref.ref(out)]
        del x, out
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "extras", [pytest.param([], marks=pytest.mark.slow_to_emulate), ["bias"]], ids=str
)
@pytest.mark.parametrize(
    "score",
    [pytest.param(s, marks=() if s == "gatv2" else pytest.mark.slow_to_emulate) for s in SCORES],
)
def test_attention_allocates_nothing_for_each_edge_but_the_gradient_of_its_bias(
    case, score, extras
):
    attending = Attending(case, score, extras)
    fields = attending.inputs(WIDTH, 2, 2)
    asked_for = [x.nbytes for x in fields if len(x) == EDGES]
    assert large_allocations(partial(attending.run, dropout=0.5), fields) == asked_for


def test_attention_does_not_copy_sources_that_outnumber_its_edges():
    attending = Attending(bipartite(EDGES, NODES, 100, "cpu"), "dot")
    q, k, v = attending.inputs(4, 16, 16)
    assert large_allocations(lambda q: attending.run(q, k, v), [q]) == []
