"""One module for each kind of device. Each allocates outputs, picks kernels and launches them.

A back end offers ``edgewise``, ``aggregate``, ``route``, ``softmax``, ``sort_edges`` and
``concat_shifted``. It trusts its arguments, and knows nothing of autograd.
"""

from typing import Any

import torch

from mpkernels._backends import cpu
from mpkernels._errors import DGLError

_CPU = torch.device("cpu")


def backend_for(device: torch.device) -> Any:
    if device == _CPU:
        return cpu
    raise DGLError(f"mpkernels has no kernels for the device {device}; move the graph to the CPU")
