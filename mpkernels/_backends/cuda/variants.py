"""Names a kernel's variant in C++. Every word comes from the tables here, none from a user."""

from functools import cache

import torch

from mpkernels._backends.cuda.source import Kernel

_TYPES = {
    torch.float16: "Float16",
    torch.bfloat16: "BFloat16",
    torch.float32: "float",
    torch.float64: "double",
    torch.int32: "int",
    torch.int64: "long long",
}
_OPERATORS = {
    "copy": "Copy",
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "lshift": "ShiftLeft",
    "rshift": "ShiftRight",
}
_REDUCERS = {"sum": "Sum", "mean": "Mean", "max": "Max", "min": "Min"}


@cache
def message(
    dtype: torch.dtype, op: str, pack: int, dense: tuple[bool, bool], summing: str, masked: bool
) -> str:
    a, b = ("dense" if is_dense else "broadcast" for is_dense in dense)
    return (
        f"Message<{_TYPES[dtype]}, {_OPERATORS[op]}, {pack:d}, Access::{a}, "
        f"Access::{'absent' if op == 'copy' else b}, Summing::{summing}, {str(masked).lower()}>"
    )


@cache
def edgewise(message: str) -> Kernel:
    return Kernel("cuda/edgewise.cuh", f"edgewise<{message}>")


@cache
def aggregate(message: str, out: torch.dtype, reducer: str) -> tuple[Kernel, Kernel]:
    """The kernel for the pieces, and the one that merges those of hubs."""
    result = f"{_TYPES[out]}, {_REDUCERS[reducer]}"
    return (
        Kernel("cuda/aggregate.cuh", f"aggregate<{message}, {result}>"),
        Kernel("cuda/aggregate.cuh", f"merge_pieces<{result}>"),
    )


@cache
def softmax(dtype: torch.dtype, pack: int, backward: bool) -> tuple[Kernel, Kernel, Kernel]:
    """The kernel for the pieces, the one that merges those of hubs, and the one that ends them."""
    common = f"{_TYPES[dtype]}, {pack:d}, {'Backward' if backward else 'Forward'}"
    return (
        Kernel("cuda/softmax.cuh", f"softmax<{common}, false>"),
        Kernel("cuda/softmax.cuh", f"merge_softmax<Wide<{_TYPES[dtype]}>>"),
        Kernel("cuda/softmax.cuh", f"softmax<{common}, true>"),
    )
