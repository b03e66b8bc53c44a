"""A Linear on the edges. The products are torch's, and we choose only where their numbers lie."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels._backends.cpu.memory import POOLED_BYTES, empty
from mpkernels._torch import bare_apply
from mpkernels._tracing import is_eager

_THIN = 16


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, inputs = weight.shape
    if min(outputs, inputs) <= _THIN:  # BLAS is several times as fast if the long side is dense.
        weight = weight.t().contiguous().t() if inputs < outputs else weight.contiguous()
    is_large = len(rows) * max(outputs, inputs) * rows.itemsize >= POOLED_BYTES
    if is_large and rows.is_cpu and rows.dim() == 2 and is_eager():
        return _pooled(rows, weight, bias)
    return F.linear(rows, weight, bias)


class _Pooled(torch.autograd.Function):
    """Writes to pooled pages, where malloc would return its own to the system after each step."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        by_rows, by_weight, _ = ctx.needs_input_grad
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(rows if by_weight else None, weight if by_rows else None)
        out = empty((len(rows), len(weight)), rows.dtype)
        if bias is None:
            return torch.mm(rows, weight.t(), out=out)
        return torch.addmm(bias, rows, weight.t(), out=out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        if grad is None:
            return None, None, None
        (rows, weight), by_bias = ctx.saved_tensors, ctx.needs_input_grad[2]
        of_rows = None if weight is None else linear(grad, weight.t())
        of_weight = None if rows is None else _products_of_columns(grad, rows)
        return of_rows, of_weight, grad.sum(0) if by_bias else None


def _products_of_columns(a: Tensor, b: Tensor) -> Tensor:
    return a.t() @ b if a.shape[1] <= b.shape[1] else (b.t() @ a).t()


_pooled = bare_apply(_Pooled)
