"""Lets ``torch.compile`` trace a transform of ``torch.func`` through a primitive's rules.

Imported only while compiling, since it loads Dynamo, which takes seconds.
"""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import StandIn
from mpkernels._primitives.primitive import PRIMITIVES, Tensors
from mpkernels._tracing import unwrapped


@torch.compiler.allow_in_graph
def call(name: str, handle: Tensor, counts: list[int], task: Any, *tensors: Any) -> Tensors:
    adjacency = StandIn(unwrapped(handle), counts, tensors[0].device)
    return PRIMITIVES[name](adjacency, task, *tensors)
