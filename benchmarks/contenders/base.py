"""What the benchmark asks of a contender."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from benchmarks.graphs import Edges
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
        if op.layer:
            return method(op.layer)
        return partial(_by_head, op, method) if op.heads else method


def _by_head(op: Op, attend: Kernel, *fields: Tensor) -> Tensor:
    return attend(*(x.unflatten(1, (op.heads_at(x.shape[1]), -1)) for x in fields))


def forward(kernel: Kernel, inputs: Sequence[Tensor]) -> list[Tensor]:
    return [kernel(*inputs)]


def forward_backward(kernel: Kernel, inputs: Sequence[Tensor], upstream: Tensor) -> list[Tensor]:
    """The output, then the gradient of each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    out = kernel(*leaves)
    return [out.detach(), *torch.autograd.grad(out, leaves, upstream)]
