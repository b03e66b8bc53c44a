"""Names a kernel's variant in C++. Every word comes from our own tables, none from a user."""

from collections.abc import Sequence
from functools import cache

import torch

from mpkernels._backends.cuda.heads import Heads
from mpkernels._backends.cuda.layout import LanePlan
from mpkernels._backends.cuda.source import Kernel

TYPES = {
    torch.float16: "Float16",
    torch.bfloat16: "BFloat16",
    torch.float32: "float",
    torch.float64: "double",
    torch.int32: "int",
    torch.int64: "long long",
}
REDUCERS = {"sum": "Sum", "mean": "Mean", "max": "Max", "min": "Min"}
_SCORES = {"dot": "DotScore", "gat": "GatScore", "gatv2": "GatV2Score"}
# A block holds its many registers until its longest row is done, so attention's blocks are small.
_ATTENTION_THREADS = 64
_PROGRAM_THREADS = 128  # kProgramThreads


def message(dtype: torch.dtype, op: str, accesses: Sequence[str], lanes: LanePlan) -> str:
    """``accesses`` are those of the two operands and the argmax."""
    words = [TYPES[dtype], op.capitalize(), *(f"Access::{access}" for access in accesses)]
    numbers = lanes.pack, lanes.packs, 1 << lanes.group.depth_bits
    words += [f"Summing::{lanes.summing}", *map("{:d}".format, numbers), str(lanes.loops).lower()]
    return f"Message<{', '.join(words)}>"


@cache
def edgewise(message: str) -> Kernel:
    return Kernel("cuda/edgewise.cuh", f"edgewise<{message}>", gathers=True)


@cache
def aggregate(message: str, out: torch.dtype, reducer: str) -> tuple[Kernel, Kernel]:
    """The kernel for every chunk, and the one that merges a hub's chunks."""
    scan = f"aggregate<{message}, {TYPES[out]}, {REDUCERS[reducer]}>"
    return Kernel("cuda/aggregate.cuh", scan, gathers=True), merge_chunks(out, reducer)


@cache
def merge_chunks(out: torch.dtype, reducer: str) -> Kernel:
    return Kernel("cuda/aggregate.cuh", f"merge_chunks<{TYPES[out]}, {REDUCERS[reducer]}>")


@cache
def scatter_argmax(dtype: torch.dtype, op: str) -> tuple[Kernel, Kernel, Kernel]:
    """The kernel that finds each sum's scale, the one that adds, and the one that converts."""
    header, argument = "cuda/argmax.cuh", "ScatterCall"
    common = f"{TYPES[dtype]}, {op.capitalize()}"
    return (
        Kernel(header, f"scatter_argmax<{common}, false>", argument),
        Kernel(header, f"scatter_argmax<{common}, true>", argument),
        Kernel(header, f"finish_scatter<{TYPES[dtype]}>", argument),
    )


def program(definition: str, computed: torch.dtype, lengths: tuple[int, ...]) -> Kernel:
    """No multiply-add is fused, so a value that backward computes again has the same bits."""
    argument = f"ProgramCall<{TYPES[computed]}, {', '.join(map(str, lengths))}>"
    options = ("--fmad=false",)
    return Kernel("cuda/program.cuh", "program", argument, _PROGRAM_THREADS, definition, options)


@cache
def softmax(dtype: torch.dtype, pack: int, backward: bool) -> tuple[Kernel, Kernel, Kernel]:
    """The kernel for every chunk, the one that merges a hub's, and the one that normalises them."""
    common = f"{TYPES[dtype]}, {pack:d}, {'Backward' if backward else 'Forward'}"
    return (
        Kernel("cuda/softmax.cuh", f"softmax<{common}, false>"),
        Kernel("cuda/softmax.cuh", f"merge_softmax<Wide<{TYPES[dtype]}>>"),
        Kernel("cuda/softmax.cuh", f"softmax<{common}, true>"),
    )


@cache
def attention(dtype: torch.dtype, score: str, heads: Heads, tied: bool) -> tuple[Kernel, Kernel]:
    """The kernel for every chunk, and the one that merges a hub's chunks."""
    header, argument = "cuda/attention.cuh", "AttentionCall"
    scan = f"attend<{_head(dtype, score, heads, tied)}>"
    return (
        Kernel(header, scan, argument, _ATTENTION_THREADS),
        Kernel(header, f"merge_attention<{TYPES[dtype]}>", argument),
    )


@cache
def attention_backward(
    dtype: torch.dtype, score: str, heads: Heads, tied: bool, by_source: bool
) -> tuple[Kernel, Kernel]:
    """As ``attention``, for one of the two passes."""
    header, argument = "cuda/attention_backward.cuh", "GradientCall"
    scan = f"attend_backward<{_head(dtype, score, heads, tied)}, {str(by_source).lower()}>"
    return (
        Kernel(header, scan, argument, _ATTENTION_THREADS),
        Kernel(header, f"merge_gradients<{TYPES[dtype]}>", argument),
    )


@cache
def dropout_scales(dtype: torch.dtype) -> Kernel:
    return Kernel("cuda/dropout.cuh", f"dropout_scales<{TYPES[dtype]}>", "DropoutCall")


def _head(dtype: torch.dtype, score: str, heads: Heads, tied: bool) -> str:
    key, value = (
        f"Fragment<{TYPES[dtype]}, {', '.join(f'{number:d}' for number in fragment)}>"
        for fragment in (heads.key, heads.value)
    )
    return f"Head<{_SCORES[score]}, {key}, {value}, {str(tied).lower()}>"
