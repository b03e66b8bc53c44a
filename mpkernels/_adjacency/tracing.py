"""What kernels and caches must know of torch's tracers and transforms."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from mpkernels._errors import DGLError

_Result = TypeVar("_Result")
_TRACERS = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY


def is_traced() -> bool:
    """Whether this thread's calls are being recorded, which only registered ops survive."""
    if torch.compiler.is_dynamo_compiling():
        return True
    modes = torch._C._len_torch_dispatch_stack()
    return modes > 0 and any(map(torch._C._get_dispatch_mode, _TRACERS))


def in_transform() -> bool:
    """Whether a transform of ``torch.func`` is under way."""
    return torch._C._are_functorch_transforms_active()


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def outside_inference() -> AbstractContextManager[object]:
    """Ids that are made in here can still be used in training."""
    inference = not is_traced() and torch.is_inference_mode_enabled()
    return torch.inference_mode(False) if inference else nullcontext()


def built_to_last(build: Callable[..., _Result], *args: object) -> _Result:
    """``build(*args)`` for a cache: its tensors outlive any mode or transform of the caller's."""
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(built_to_last)(build, *args)
    if is_traced():
        raise DGLError("This work on a graph's structure cannot be traced: do it beforehand")
    with torch.inference_mode(False), torch._C._DisableFuncTorch():
        return build(*args)


def unwrapped(ids: Tensor) -> Tensor:
    """Ids without the wrappers of ``torch.func``, which hide their memory."""
    while _functorch.is_functorch_wrapped_tensor(ids):
        if _functorch.is_batchedtensor(ids):
            raise DGLError("vmap cannot map over a graph's structure: batch the graphs instead")
        ids = _functorch.get_unwrapped(ids)
    return ids
