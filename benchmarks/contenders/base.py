"""What the benchmark asks of a contender."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from benchmarks.graphs import Edges
from benchmarks.layers import HEADS
from benchmarks.ops import Op

Kernel = Callable[..., Tensor]


class Contender:
    """One library's way with one graph, with a method for each op that it offers.

    The constructor prepares every graph format, so that none is built under the clock.
    """

    def __init__(self, edges: Edges) -> None:
        self.edges = edges  # in the order that this contender's edge data follows

    def offers(self, op: Op) -> bool:
        return hasattr(self, op.kernel)

    def kernel(self, op: Op) -> Kernel:
        """What computes the op. The method for layers builds them, and returns that."""
        method = getattr(self, op.kernel)
        return method(op.layer) if op.layer else method


def split_heads(q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    return [x.unflatten(1, (HEADS, -1)) for x in (q, k, v)]


def forward(kernel: Kernel, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [kernel(*inputs)]


def forward_backward(kernel: Kernel, inputs: Sequence[Tensor], upstream: Tensor) -> list[Tensor]:
    """The output, then the gradient of each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    out = kernel(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, upstream)]
