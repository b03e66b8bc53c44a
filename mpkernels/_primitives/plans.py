"""The eager way to a contraction: one guard on each operand, then a plan cached by signature.

Whatever the guard turns away goes the general way, in ``compute``, which converts it or says what
is wrong with it.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import FLOAT_TYPES, Contraction, Shape, Side, Slot
from mpkernels._primitives.contract import CONTRACT, Task
from mpkernels._primitives.derivatives import operands_read
from mpkernels._tensors import is_readable
from mpkernels._torch import bare_apply

Signature = tuple[Side, Shape, torch.dtype, bool]
"""An operand's side, the shape of a row, its type, and whether it requires a gradient."""

Plan = Callable[[Adjacency, Tensor, Tensor], Tensor]


def signature(adjacency: Adjacency, side: Side, tensor: Tensor) -> Signature | None:
    """``None`` unless a kernel can read ``tensor`` as it stands, as a field of this side."""
    if is_readable(tensor) and tensor.device == adjacency.device:
        shape = tuple(tensor.shape)  # A slice of a torch.Size takes three times as long.
        if shape and shape[0] == adjacency.count(side):
            return side, shape[1:], tensor.dtype, tensor.requires_grad
    return None


@lru_cache(maxsize=512)
def plan_for(
    device: torch.device,
    op: str,
    reducer: str | None,
    lhs: Signature,
    rhs: Signature,
    grad_enabled: bool,
) -> Plan | None:
    """``None`` if the operands need converting, do not broadcast, or are empty or very wide."""
    (lhs_side, lhs_row, dtype, lhs_grad), (rhs_side, rhs_row, rhs_dtype, rhs_grad) = lhs, rhs
    spec = contraction(op, reducer, Slot(lhs_side, lhs_row), Slot(rhs_side, rhs_row))
    if spec is None or 0 in spec.terms or not spec.is_worth_caching:
        return None
    if dtype is not rhs_dtype or dtype not in FLOAT_TYPES:
        return None
    is_tracked = grad_enabled and (lhs_grad or rhs_grad)
    task = Task(spec, find_argmax=is_tracked and reducer in ("max", "min"))
    strides = math.prod(lhs_row), math.prod(rhs_row)
    kernel = backend_for(device).plan(spec, dtype, strides, task.find_argmax)
    if is_tracked:
        return partial(_apply, (task, kernel, *operands_read(spec.op, lhs_grad, rhs_grad)))
    return lambda adjacency, lhs, rhs: kernel(adjacency, lhs, rhs)[0]


class _Planned(torch.autograd.Function):
    """``CONTRACT`` with all that it decides in each call decided beforehand."""

    @staticmethod
    def forward(ctx: Any, plan: Any, adjacency: Adjacency, lhs: Tensor, rhs: Tensor) -> Tensor:
        ctx.task, kernel, keeps_lhs, keeps_rhs = plan
        ctx.adjacency = adjacency
        out, argmax = kernel(adjacency, lhs, rhs)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(lhs if keeps_lhs else None, rhs if keeps_rhs else None, argmax)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        found = CONTRACT.gradients(ctx, ctx.needs_input_grad[2:], ctx.saved_tensors, grads)
        return None, None, *found[:2]


_apply = bare_apply(_Planned)


def contraction(op: str, reducer: str | None, lhs: Slot, rhs: Slot) -> Contraction | None:
    """The form of a builtin. ``None`` if the operands' rows do not broadcast."""
    sizes = list(zip_longest(reversed(lhs.shape), reversed(rhs.shape), fillvalue=1))[::-1]
    if any(a != b and 1 not in (a, b) for a, b in sizes):
        return None
    terms = tuple(b if a == 1 else a for a, b in sizes)
    out = Slot("v" if reducer else "e", (*terms[:-1], 1) if op == "dot" and terms else terms)
    return Contraction("mul" if op == "dot" else op, reducer or "sum", terms, lhs, rhs, out)
