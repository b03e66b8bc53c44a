"""One module for each kind of device. Each allocates outputs, picks kernels and launches them.

A back end offers ``edgewise``, ``aggregate``, ``route``, ``softmax``, ``attend``,
``attend_backward``, ``dropout_scales``, ``sort_edges`` and ``concat_shifted``. It trusts its
arguments, and knows nothing of autograd.
"""

from typing import Any

import torch

from mpkernels._backends import cpu, cuda
from mpkernels._errors import DGLError

_BACKENDS: dict[torch.device, Any] = {torch.device("cpu"): cpu}


def backend_for(device: torch.device) -> Any:
    backend = _BACKENDS.get(device)
    if backend is not None:
        return backend
    if device.type == "cuda" and not torch.version.hip:
        return _BACKENDS.setdefault(device, cuda)
    raise DGLError(f"mpkernels has no kernels for the device {device}, only for the CPU and CUDA")
