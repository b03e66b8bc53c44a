"""Runs a contraction under autograd. Its derivatives are contractions, so every order follows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Slot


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
        wanted = zip(_RULES[spec.op], ctx.needs_input_grad[2:4], strict=False)
        reads = [name for rule, needed in wanted if needed for name in rule.reads]
        ctx.save_for_backward(
            lhs if "lhs" in reads else None, rhs if "rhs" in reads else None, winners
        )
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        spec, adjacency = ctx.spec, ctx.adjacency
        if spec.reducer == "mean":
            # In half precision a large degree would round, or overflow.
            wide = torch.promote_types(grad.dtype, torch.float32)
            degrees = _by_row(adjacency.degrees(spec.out.side).clamp(min=1).to(wide), grad)
            grad = (grad / degrees).to(grad.dtype)
        pullback = _Pullback(spec, adjacency, grad, *ctx.saved_tensors)
        grads: list[Tensor | None] = [None] * 5
        for i, (rule, slot) in enumerate(zip(_RULES[spec.op], (spec.lhs, spec.rhs), strict=False)):
            if ctx.needs_input_grad[2 + i]:
                grads[2 + i] = rule.gradient(pullback, slot)
        return tuple(grads)


def _by_row(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 1))


@dataclass(slots=True)
class _Pullback:
    """The gradient of a contraction's output, on its way back to the operands."""

    spec: Contraction
    adjacency: Adjacency
    grad: Tensor
    lhs: Tensor
    rhs: Tensor
    winners: Tensor | None

    def onto(self, slot: Slot, op: str = "copy", operand: str | None = None) -> Tensor:
        """Sums ``op(grad, operand)`` over all the terms that used each element of ``slot``."""
        spec = self.spec
        other_slot = getattr(spec, operand) if operand else spec.out
        other = getattr(self, operand) if operand else self.grad
        derivative = Contraction(op, "sum", spec.terms, spec.out, other_slot, slot)
        return contract(derivative, self.adjacency, self.grad, other, self.winners)

    def used_rhs(self) -> Tensor:
        """``rhs``, but 1 on nodes with no edges, whose values must not spoil a zero gradient."""
        side = self.spec.rhs.side
        if side == "e":
            return self.rhs
        return self.rhs.masked_fill(_by_row(self.adjacency.degrees(side) == 0, self.rhs), 1)


@dataclass(frozen=True, slots=True)
class _Rule:
    """How to get one operand's gradient, and which operands that reads."""

    reads: tuple[str, ...]
    gradient: Callable[[_Pullback, Slot], Tensor]


def _linear(op: str, operand: str) -> _Rule:
    return _Rule((operand,), lambda pullback, slot: pullback.onto(slot, op, operand))


# The last two rules factor the right operand out of the sum, and then work in place.
def _divisor(pullback: _Pullback, slot: Slot) -> Tensor:
    divisor = pullback.used_rhs()
    return pullback.onto(slot, "mul", "lhs").div_(divisor).div_(divisor).neg_()


def _exponent(sign: int) -> _Rule:
    def gradient(pullback: _Pullback, slot: Slot) -> Tensor:
        total, exponent = pullback.onto(slot, "mul", "lhs"), pullback.used_rhs()
        wide = torch.promote_types(total.dtype, torch.float32)
        step = max(1, 2**16 // max(1, math.prod(slot.shape)))  # rows at a time, to bound scratch
        for start in range(0, len(total), len(total) + 1 if torch.is_grad_enabled() else step):
            rows = slice(None) if torch.is_grad_enabled() else slice(start, start + step)
            total[rows].mul_((exponent[rows].to(wide) * sign).exp2() * (sign * math.log(2)))
        return total

    return _Rule(("lhs", "rhs"), gradient)


_PASS = _Rule((), _Pullback.onto)
_RULES: dict[str, tuple[_Rule, ...]] = {
    "copy": (_PASS,),
    "add": (_PASS, _PASS),
    "sub": (_PASS, _Rule((), lambda pullback, slot: pullback.onto(slot).neg_())),
    "mul": (_linear("mul", "rhs"), _linear("mul", "lhs")),
    "div": (_linear("div", "rhs"), _Rule(("lhs", "rhs"), _divisor)),
    "lshift": (_linear("lshift", "rhs"), _exponent(+1)),
    "rshift": (_linear("rshift", "rhs"), _exponent(-1)),
}

BINARY_OPS = (*(op for op in _RULES if op != "copy"), "dot")
