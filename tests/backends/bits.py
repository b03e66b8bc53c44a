"""For comparing results bit by bit."""

import torch


def bits(function, operands):
    """The bytes of the result and of each gradient."""
    inputs = [x.detach().requires_grad_() for x in operands]
    out = function(*inputs)
    results = [out, *torch.autograd.grad(out, inputs, out.detach())]
    return [x.detach().cpu().contiguous().view(torch.uint8).numpy().tobytes() for x in results]


def inexact(operands):
    """Numbers whose sum depends on the order of its terms."""
    return [torch.rand_like(x) + 0.5 for x in operands]
