"""NVRTC compiles every kernel that the ops ask for, forward and backward. No GPU is needed."""

import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

import pytest
import torch

from mpkernels import _backends, ops
from mpkernels._backends import cuda
from mpkernels._backends.attention import Attention
from mpkernels._backends.cuda import compiler, driver
from mpkernels._backends.cuda.launch import CHUNK_EDGES
from mpkernels._backends.cuda.source import Kernel
from mpkernels._primitives.programs import OPERATIONS, Output, apply, constant
from tests.cuda.cases import with_degrees
from tests.cuda.emulator.machine import forget_plans
from tests.ops import cases
from tests.ops.attention import SCORES, Attending
from tests.programs.checks import Call, everything
from tests.programs.test_operations import in_torch

CPU = torch.device("cpu")
BUILTINS = ["copy_u", *(f"u_{op}_e" for op in cases.OPERATORS)]
ROW = (16,)
# A weight for the whole row, on either side; one for each head; one for each column; an odd width.
BROADCASTS = [(ROW, (1,)), ((1,), ROW), ((4, 8), (4, 1)), ((4, 8), (1, 8)), ((3,), (3,))]
SOFTMAXES = [("softmax", None, [(1,)]), ("softmax", None, [ROW])]
# What the usual layers run.
HOT = [
    *(("copy_u", reducer, [ROW]) for reducer in cases.REDUCERS),
    *(("u_mul_e", "sum", shapes) for shapes in [(ROW, ROW), *BROADCASTS]),
    *((builtin, None, (ROW, ROW)) for builtin in ("u_dot_v", "u_add_v")),
    *SOFTMAXES,
]
ATTENTION = {"attend", "merge_attention", "attend_backward", "merge_gradients", "dropout_scales"}


@contextmanager
def recording():
    """The CUDA back end takes CPU tensors, and only notes each kernel and its argument."""
    launched = {}

    def note(device, kernel, blocks, arguments):
        launched[kernel] = arguments

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(_backends._BACKENDS, CPU, cuda)
        patch.setattr(driver, "launch", note)
        forget_plans()
        try:
            yield launched
        finally:
            forget_plans()


def both_ways(function, *operands):
    out = function(*(x.requires_grad_(x.is_floating_point()) for x in operands))
    if out.requires_grad:
        out.backward(torch.ones_like(out))


def launches(dtype, calls):
    """Of each builtin, reducer and pair of shapes. A hub brings in the merges."""
    with recording() as launched:
        hub = cases.star(600, CPU)
        for builtin, reducer, shapes in calls:
            if builtin != "softmax":
                both_ways(partial(hub.run, builtin, reducer), *hub.operands(builtin, shapes, dtype))
            elif dtype.is_floating_point:
                both_ways(partial(ops.edge_softmax, hub.graph), hub.field("e", shapes[0], dtype))
    return launched


def attention_launches(dtype, score, width):
    """GATv2's keys are its values, as in its layer."""
    with recording() as launched:
        attending = Attending(cases.star(600, CPU), score)
        q, k, v, *vector = attending.inputs(2, width, width, dtype)
        both_ways(attending.run, q, k, k if vector else v, *vector)
        cuda.dropout_scales(Attention(score, 1.0, 0.0, 0.5), torch.tensor(1), 1, 1, dtype)
    return launched


def program_launches(dtype, write, order=1):
    """Of the outputs that ``write`` gives for a call."""
    call = Call(cases.star(600, CPU), dtype)
    with recording() as launched:
        call.derivatives(write(call), order)
    return launched


def gated_sum(call):
    a, b, c, x = (call.operand(place, [256]) for place in "uveu")
    return [Output(apply("sigmoid", a + b + c) * x, "v")]


def scored_heads(call):
    k, q, v = (call.operand(place, [8, 10]) for place in "uvu")
    weight = apply("exp", (k * q).sum([1], keepdim=True) * constant(0))
    return [Output(weight * v, "v"), Output(weight, "v")]


def every_functor(call):
    x = call.operand("e", ())
    values = [apply(name, *[x] * in_torch(name)[2], *in_torch(name)[1]) for name in OPERATIONS]
    return [Output(value, "e") for value in values]


@cache
def log_of(kernel, architecture):
    compiled = compiler.compile_kernel(kernel, architecture)
    assert compiled.cubin.startswith(b"\x7fELF")
    assert "warning" not in compiled.log, compiled.log
    return compiled.log


def compile_all(kernels, architecture):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        logs = pool.map(log_of, kernels, itertools.repeat(architecture))
        return dict(zip(kernels, logs, strict=True))


def families(kernels):
    return {kernel.function.partition("<")[0] for kernel in kernels}


def assert_in_registers(logs):
    assert logs
    for kernel, log in logs.items():
        local_memory = re.findall(r"(\d+) bytes (?:stack frame|spill)", log)
        assert set(local_memory) == {"0"}, f"{kernel.function}\n{log}"


def test_the_front_end_takes_every_operator_reducer_and_type():
    """Calls that are never made instantiate the templates, and leave nothing to optimise."""
    calls = [*itertools.product(BUILTINS, cases.ENDINGS, [(ROW, ROW)]), *SOFTMAXES]
    kernels = {kernel for dtype in cases.DTYPES for kernel in launches(dtype, calls)}
    assert len(families(kernels)) == 5
    for header, argument in {(kernel.header, kernel.argument) for kernel in kernels}:
        own = [k.function for k in kernels if (k.header, k.argument) == (header, argument)]
        body = "".join(f"if (0) {function}(call);" for function in sorted(own))
        log_of(Kernel(header, f"[](const Argument& call) {{ {body} }}", argument), 90)


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
@pytest.mark.parametrize("reducer", cases.ENDINGS)
@pytest.mark.parametrize("builtin", BUILTINS)
@pytest.mark.slow
def test_every_operator_and_reducer(builtin, reducer, dtype):
    logs = compile_all(launches(dtype, [(builtin, reducer, (ROW, ROW))]), 90)
    assert families(logs) >= ({"aggregate", "merge_chunks"} if reducer else {"edgewise"})


@pytest.mark.slow
@pytest.mark.parametrize("call", SOFTMAXES, ids=str)
def test_softmax_in_float64(call):
    assert families(compile_all(launches(torch.float64, [call]), 90)) >= {"softmax"}


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("call", HOT, ids=str)
def test_hot_kernels_stay_in_registers(call, dtype):
    assert_in_registers(compile_all(launches(dtype, [call]), 90))


@pytest.mark.costly
@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("score", SCORES)
def test_every_score_stays_in_registers(score, dtype):
    logs = compile_all(attention_launches(dtype, score, 16), 90)
    assert families(logs) == ATTENTION
    assert_in_registers(logs)


@pytest.mark.slow
def test_an_odd_head_in_slices_stays_in_registers_on_the_oldest_architecture():
    assert_in_registers(compile_all(attention_launches(torch.float16, "gatv2", 1433), 75))


@pytest.mark.parametrize(
    "calls",
    [[("u_mul_e", "sum", (ROW, ROW)), SOFTMAXES[1]], pytest.param(HOT, marks=pytest.mark.slow)],
    ids=["each family", "hot kernels"],
)
def test_the_oldest_architecture(calls):
    logs = compile_all(launches(torch.bfloat16, calls), 75)
    assert len(families(logs)) == 5
    assert all("sm_75" in log for log in logs.values())


@pytest.mark.parametrize(
    ("write", "dtype"),
    [
        (scored_heads, torch.float16),
        pytest.param(scored_heads, torch.float32, marks=pytest.mark.slow),
        pytest.param(gated_sum, torch.float32, marks=pytest.mark.slow),
    ],
)
def test_usual_programs_stay_in_registers(write, dtype):
    logs = compile_all(program_launches(dtype, write), 90)
    assert families(logs) >= {"program", "merge_chunks"}
    assert_in_registers(logs)


@pytest.mark.parametrize(
    ("dtype", "architecture"),
    [(torch.float32, 90), pytest.param(torch.float64, 75, marks=pytest.mark.slow)],
)
def test_every_functor_of_a_program(dtype, architecture):
    logs = compile_all(program_launches(dtype, every_functor, 0), architecture)
    assert families(logs) == {"program"}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("width", [1, 700, 3000])
def test_every_kind_of_operand_and_output_of_a_program(width, dtype):
    logs = compile_all(program_launches(dtype, partial(everything, width=width)), 75)
    assert families(logs) == {"program", "merge_chunks"}


@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.float16, marks=pytest.mark.slow)], ids=str
)
def test_the_kernels_of_a_dense_graph_at_an_odd_width(dtype):
    with recording() as launched:
        case = cases.uniform(10, 250, CPU)
        both_ways(partial(ops.copy_u_max, case.graph), case.field("u", (127,), dtype))
    assert families(launched) == {"aggregate", "scatter_argmax", "finish_scatter"}
    assert_in_registers(compile_all(launched, 75))


@pytest.mark.parametrize("degree", [CHUNK_EDGES, CHUNK_EDGES + 1])
def test_only_a_hub_brings_in_the_merges(degree):
    case = with_degrees([degree] * 3, CPU)
    x, call = case.field("u", (2, 8)), Call(case, torch.float32)
    with recording() as launched:
        both_ways(partial(ops.copy_u_sum, case.graph), x)  # A CSR's first call cannot know yet.
        launched.clear()
        both_ways(lambda x: ops.dot_attention(case.graph, x, x, ops.copy_u_sum(case.graph, x)), x)
        both_ways(partial(ops.edge_softmax, case.graph), case.field("e", (1,)))
        call.derivatives(scored_heads(call), 1)
    merges = {name for name in families(launched) if name.startswith("merge")}
    assert len(merges) == 4 * (degree > CHUNK_EDGES)


def test_a_programs_source_holds_none_of_its_numbers():
    def scaled(factor):
        return lambda call: [Output(apply("exp", call.operand("u", [3]) * factor), "e")]

    launched = [program_launches(torch.float32, scaled(x), 0) for x in (0.5, 7, constant(0))]
    assert launched[0].keys() == launched[1].keys() == launched[2].keys()
    assert launched[0]
