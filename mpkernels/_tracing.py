"""What kernels and caches must know of torch's tracers and transforms."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from mpkernels._errors import DGLError

_Result = TypeVar("_Result")
_MODES = torch._C._TorchDispatchModeKey
# Inductor's CUDA graphs never read a handle again, so they would replay one graph's edges for all.
# A torch that lacks the tag captures no program that takes a host tensor.
_UNCAPTURED: dict[str, Any] = (
    {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
)

ADJACENCY = "Tensor handle, SymInt[] counts"
"""An adjacency among the arguments of an op."""


def registered(name: str, schema: str) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function the private op ``mpkernels::name``. Older torch infers no ``list[int]``."""
    name = f"mpkernels::{name}"
    return torch.library.custom_op(name, mutates_args=(), schema=schema, **_UNCAPTURED)


def is_traced() -> bool:
    """Whether this thread's calls are recorded or faked, which only registered ops survive."""
    if torch.compiler.is_dynamo_compiling():
        return True
    modes = torch._C._len_torch_dispatch_stack()
    return modes > 0 and (is_recorded() or torch._C._get_dispatch_mode(_MODES.FAKE) is not None)


def is_recorded() -> bool:
    dynamo = torch.compiler.is_dynamo_compiling()
    return dynamo or torch._C._get_dispatch_mode(_MODES.PROXY) is not None


def in_transform() -> bool:
    """Whether a transform of ``torch.func`` is under way."""
    return torch._C._are_functorch_transforms_active()


def in_forward_mode() -> bool:
    if forward_ad._current_level >= 0:
        return True
    # A compiler replays a jvp without setting that level.
    if not in_transform() or torch.compiler.is_dynamo_compiling():
        return False
    transforms = _functorch.get_interpreter_stack() or ()
    return any(transform.key() == _functorch.TransformType.Jvp for transform in transforms)


def sizes_differ(a: int, b: int) -> bool:
    """``a != b``, for a size that no op of a traced program need take.

    An equality would make the two one symbol, which Inductor leaves undefined if it picks that one.
    """
    return a < b or a > b


def undone_later(change: Callable[..., None], *args: object) -> None:
    """``change(*args)``, which Dynamo would refuse in a checkpoint for the effect that it has."""
    if torch.compiler.is_dynamo_compiling():
        torch._dynamo.utils._disable_side_effect_safety_checks_for_current_subtracer(change, *args)
    else:
        change(*args)


def outside_inference() -> AbstractContextManager[object]:
    """Ids that are made in here can still be used in training."""
    inference = not is_traced() and torch.is_inference_mode_enabled()
    return torch.inference_mode(False) if inference else nullcontext()


def build_for_cache(build: Callable[..., _Result], *args: object) -> _Result:
    """``build(*args)`` for a cache: its tensors outlive any mode or transform of the caller's."""
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(build_for_cache)(build, *args)
    if is_traced():
        raise DGLError("This work on a graph's structure cannot be traced: do it beforehand")
    # A capture runs nothing, so the cache would keep ids that were never written.
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise DGLError("Run the whole step on this graph once before capturing a CUDA graph")
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        return build(*args)


def build_for_streams(
    device: torch.device, build: Callable[..., _Result], *args: object
) -> _Result:
    """``build_for_cache``, for what a graph keeps: later calls may read it from any CUDA stream."""
    result = build_for_cache(build, *args)
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
    return result


def unwrapped(ids: Tensor) -> Tensor:
    """Ids without the wrappers of ``torch.func``, which hide their memory."""
    while _functorch.is_functorch_wrapped_tensor(ids):
        if _functorch.is_batchedtensor(ids):
            raise DGLError("vmap cannot map over a graph's structure: batch the graphs instead")
        ids = _functorch.get_unwrapped(ids)
    return ids
