"""Native calls are invisible to torch's tracers, which must therefore never record around one."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

from mpkernels._errors import DGLError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_MAKE_FX = torch._C._TorchDispatchModeKey.PROXY


def untraceable(launch: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes ``torch.compile`` break its graph at ``launch``, and the other tracers fail."""

    @wraps(launch)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(launch)(*args, **kwargs)
        if torch._C._is_tracing() or torch._C._get_dispatch_mode(_MAKE_FX):
            raise DGLError("Kernels cannot be traced by torch.jit.trace, make_fx or torch.export")
        return launch(*args, **kwargs)

    return guarded
