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
from mpkernels._backends.cuda.source import Kernel
from tests.ops import cases
from tests.ops.attention import SCORES, Attending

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
        yield launched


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
