"""Runs a contraction under autograd. Its derivatives are contractions, so every order follows."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Shape
from mpkernels._errors import DGLError
from mpkernels.ops._derivatives import Pullback, operands_read
from mpkernels.ops._tracing import untraceable


def contract(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, winners: Tensor | None = None
) -> Tensor:
    """Evaluates ``spec``. With ``winners``, a term counts only for the edge that won it."""
    if is_tracked(lhs) or is_tracked(rhs):
        return _Contract.apply(spec, adjacency, lhs, rhs, winners)
    return _launch(spec, adjacency, lhs, rhs, winners, find_winners=False)[0]


def is_tracked(tensor: Tensor) -> bool:
    """Whether autograd has to see a call. In forward mode it must, to refuse it."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return torch.autograd.forward_ad._current_level >= 0


def check_unchanged(saved: Tensor | None, shape: Shape, grad: Tensor) -> None:
    """Assigning to ``.data`` gets past autograd's own check, and kernels trust their sizes."""
    if saved is not None and (saved.shape, saved.dtype, saved.device) != (
        shape,
        grad.dtype,
        grad.device,
    ):
        raise DGLError(
            f"A tensor of shape {tuple(shape)} that the backward pass needs has since become "
            f"{saved.dtype} of shape {tuple(saved.shape)} on {saved.device}"
        )


@untraceable
def _launch(
    spec: Contraction,
    adjacency: Adjacency,
    lhs: Tensor,
    rhs: Tensor,
    winners: Tensor | None,
    find_winners: bool,
) -> tuple[Tensor, Tensor | None]:
    backend = backend_for(adjacency.device)
    if not adjacency.num_edges or 0 in spec.terms:
        return lhs.new_zeros(adjacency.count(spec.out.side), *spec.out.shape), None
    if winners is not None:
        return backend.route(spec, adjacency, lhs, rhs, winners), winners
    if spec.out.side == "e":
        return backend.edgewise(spec, adjacency, lhs, rhs), None
    return backend.aggregate(spec, adjacency, lhs, rhs, find_winners)


class _Contract(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        spec: Contraction,
        adjacency: Adjacency,
        lhs: Tensor,
        rhs: Tensor,
        winners: Tensor | None,
    ) -> Tensor:
        out, winners = _launch(spec, adjacency, lhs, rhs, winners, spec.reducer in ("max", "min"))
        ctx.spec, ctx.adjacency = spec, adjacency
        read = operands_read(spec.op, ctx.needs_input_grad[2:4])
        ctx.save_for_backward(
            lhs if "lhs" in read else None, rhs if "rhs" in read else None, winners
        )
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        lhs, rhs, winners = ctx.saved_tensors
        for tensor, slot in ((lhs, ctx.spec.lhs), (rhs, ctx.spec.rhs)):
            check_unchanged(tensor, (ctx.adjacency.count(slot.side), *slot.shape), grad)
        tensors = {"out": grad, "lhs": lhs, "rhs": rhs}
        pullback = Pullback(contract, ctx.spec, ctx.adjacency, tensors, winners)
        return None, None, *pullback.gradients(ctx.needs_input_grad[2:4]), None
