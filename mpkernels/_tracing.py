"""What kernels and caches must know of torch's tracers and transforms."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import torch
from torch import SymInt, Tensor
from torch.compiler import is_dynamo_compiling

from mpkernels import _torch
from mpkernels._errors import DGLError
from mpkernels._torch import InferenceMode, any_dispatch_mode, in_dual_level, in_transform

_Result = TypeVar("_Result")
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


def is_eager() -> bool:
    """Whether no tracer, transform, dispatch mode or forward mode has a say in this call."""
    return not (
        is_dynamo_compiling()
        or any_dispatch_mode()
        or in_transform()
        or in_dual_level()
        or _torch.is_jit_tracing()
    )


def is_traced() -> bool:
    """Whether this thread's calls are recorded or faked, which only registered ops survive."""
    if is_dynamo_compiling():
        return True
    return bool(any_dispatch_mode()) and (
        is_recorded() or _torch.dispatch_mode(_torch.ModeKey.FAKE) is not None
    )


def is_exported() -> bool:
    """Whether this call is traced for good, with no graph break to fall back on."""
    return is_traced() and not is_dynamo_compiling()


def is_recorded() -> bool:
    if is_dynamo_compiling():
        return True
    return bool(any_dispatch_mode()) and _torch.dispatch_mode(_torch.ModeKey.PROXY) is not None


def in_forward_mode() -> bool:
    if in_dual_level():
        return True
    # A compiler replays a jvp without entering a level.
    if not in_transform() or is_dynamo_compiling():
        return False
    return any(each.key() == _torch.TransformType.Jvp for each in _torch.transforms() or ())


def sizes_differ(a: int, b: int) -> bool:
    """``a != b``, for a size that no op of a traced program need take.

    An equality would make the two one symbol, which Inductor leaves undefined if it picks that one.
    An exported program needs it, to keep its inputs' sizes together.
    """
    if type(a) is SymInt and is_exported():
        return a != b
    return a < b or a > b


def undone_later(change: Callable[[Any], _Result], target: object) -> _Result:
    """``change(target)``, for a side effect that a later call takes back."""
    return _torch.with_side_effects(change, target) if is_dynamo_compiling() else change(target)


def outside_transforms() -> AbstractContextManager[object]:
    """Tensors that are made in here are not wrapped, so their memory can be read."""
    return _torch.DisableTransforms() if in_transform() else nullcontext()


def outside_dispatch_modes() -> AbstractContextManager[object]:
    """Tensors that are made in here are neither faked nor recorded."""
    return _torch.DisableDispatch() if is_traced() else nullcontext()


def outside_inference() -> AbstractContextManager[object]:
    """Ids that are made in here can still be used in training."""
    inference = not is_traced() and torch.is_inference_mode_enabled()
    return InferenceMode(False) if inference else nullcontext()


def is_capturing() -> bool:
    """Whether this thread's stream is being captured in a CUDA graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def build_for_cache(build: Callable[..., _Result], *args: object) -> _Result:
    """``build(*args)`` for a cache: its tensors outlive any mode or transform of the caller's."""
    if is_dynamo_compiling():
        return torch.compiler.disable(build_for_cache)(build, *args)
    if is_traced():
        raise DGLError("This work on a graph's structure cannot be traced: do it beforehand")
    # A capture runs nothing, so the cache would keep ids that were never written.
    if is_capturing():
        raise DGLError("Run the whole step on this graph once before capturing a CUDA graph")
    with InferenceMode(False), outside_transforms():
        return build(*args)


def unwrapped(ids: Tensor) -> Tensor:
    """Ids without the wrappers of ``torch.func``, which hide their memory."""
    while in_transform() and _torch.is_wrapped(ids):
        inner = _torch.unwrap(ids)
        if inner.dim() > ids.dim():
            raise DGLError("vmap cannot map over a graph's structure: batch the graphs instead")
        ids = inner
    return ids
