"""Batch norm over edges. Its statistics are taken at once, and the rest is elementwise."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._primitives import programs
from mpkernels._primitives.programs import Output, operand
from mpkernels._torch import bare_apply

_SAMPLE = 64


class _Moments(torch.autograd.Function):
    """``x``, with its columns' means and variances. One pass adds up the gradients of all three."""

    @staticmethod
    def forward(ctx: Any, graph: Adjacency, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Around a guess of the mean, the squares' sum loses no digits.
        guess = x[:: max(len(x) // _SAMPLE, 1)].mean(0)
        centred = operand(0, "e", x.shape[1:]) - operand(1, "shared", x.shape[1:])
        outputs = Output(centred, "shared"), Output(centred * centred, "shared")
        offset, square = (total / len(x) for total in programs.run(graph, outputs, (x, guess)))
        mean, ctx.graph = guess + offset, graph
        ctx.save_for_backward(x, mean)
        return x.detach(), mean, (square - offset * offset).clamp_(min=0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, of_mean: Tensor, of_variance: Tensor) -> Any:
        x, mean = ctx.saved_tensors
        rows = [operand(i, "e" if i < 2 else "shared", x.shape[1:]) for i in range(5)]
        total = rows[0] + (rows[1] - rows[2]) * rows[3] + rows[4]
        tensors = grad, x, mean, of_variance * (2 / len(x)), of_mean / len(x)
        return None, *programs.run(ctx.graph, [Output(total, "e")], tensors)


moments = bare_apply(_Moments)


def track(running: Tensor | None, seen: Tensor, momentum: float) -> None:
    """Like torch's own update, it does not count as an edit."""
    if running is not None:
        running.data.lerp_(seen.detach(), momentum)
