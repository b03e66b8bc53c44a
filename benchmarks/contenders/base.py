"""What the benchmark asks of a contender."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from benchmarks.graphs import Edges

Kernel = Callable[..., Tensor]


class Contender:
    """One library's way with one graph, with a method for each op that it offers.

    The constructor prepares every graph format, so that none is built under the clock.
    """

    def __init__(self, edges: Edges) -> None:
        self.edges = edges  # in the order that this contender's edge data follows


def forward(kernel: Kernel, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [kernel(*inputs)]


def forward_backward(kernel: Kernel, inputs: Sequence[Tensor], upstream: Tensor) -> list[Tensor]:
    """The output, then the gradient of each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    out = kernel(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, upstream)]
