"""The table of derivatives: for each operator, its gradients and tangents as contractions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.tracing import in_forward_mode, in_transform, is_traced
from mpkernels._backends.contraction import Contraction, Slot, computed_type

_SCRATCH_ELEMENTS = 2**16
_GPU_SCRATCH_ELEMENTS = 2**24  # Each slice costs several launches.


class Rule(NamedTuple):
    """An operand's gradient is the sum of ``op(grad, other)`` over the terms that used it.

    What depends on the operand alone is factored out of that sum: each operator in ``then`` is
    applied to the sum and the operand, and ``factor`` comes last. Forward mode reads the rule
    backwards: the operand's tangent is scaled first, and then takes the gradient's place.
    """

    op: str = "copy"
    other: str = "out"  # Copies repeat their one operand.
    then: tuple[str, ...] = ()
    factor: float = 1


RULES: dict[str, tuple[Rule, ...]] = {
    "copy": (Rule(),),
    "add": (Rule(), Rule()),
    "sub": (Rule(), Rule(factor=-1)),
    "mul": (Rule("mul", "rhs"), Rule("mul", "lhs")),
    "div": (Rule("div", "rhs"), Rule("mul", "lhs", ("div", "div"), -1)),
    "lshift": (Rule("lshift", "rhs"), Rule("mul", "lhs", ("lshift",), math.log(2))),
    "rshift": (Rule("rshift", "rhs"), Rule("mul", "lhs", ("rshift",), -math.log(2))),
}

BINARY_OPS = (*(op for op in RULES if op != "copy"), "dot")


def operands_read(op: str, wanted: Sequence[bool]) -> set[str]:
    """What the wanted gradients depend on. Nothing else need be kept, or kept unchanged."""
    read: set[str] = set()
    for rule, own, is_wanted in zip(RULES[op], ("lhs", "rhs"), wanted, strict=False):
        if is_wanted:
            read.update((rule.other, own) if rule.then else (rule.other,))
    return read


class Derivatives(NamedTuple):
    """A contraction at the point where it was evaluated."""

    contract: Callable[..., Tensor]
    spec: Contraction
    adjacency: Adjacency
    operands: dict[str, Tensor]  # "lhs" and "rhs", if they are read
    winners: Tensor | None

    def gradients(self, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        """The operands' gradients, from the output's."""
        shares = grad
        if self.spec.reducer == "mean":
            degrees = self._degrees(self.spec.out).clamp(min=1)
            shares = grad / degrees.to(computed_type(grad.dtype))
        results: list[Tensor | None] = [None, None]
        for i, (rule, own) in enumerate(zip(RULES[self.spec.op], ("lhs", "rhs"), strict=False)):
            if wanted[i]:
                results[i] = self._gradient(rule, own, shares, grad.dtype).to(grad.dtype)
        return results

    def tangent(self, tangents: Sequence[Tensor | None]) -> Tensor:
        """The output's tangent, from the operands'."""
        rules = zip(RULES[self.spec.op], ("lhs", "rhs"), tangents, strict=False)
        parts = [self._tangent(rule, own, given) for rule, own, given in rules if given is not None]
        return sum(parts[1:], parts[0])

    def _gradient(self, rule: Rule, own: str, shares: Tensor, dtype: torch.dtype) -> Tensor:
        spec = self.spec
        slot = getattr(spec, own)
        derivative = Contraction(
            rule.op, "sum", spec.terms, spec.out, getattr(spec, rule.other), slot
        )
        rescaled = rule.then or spec.reducer == "mean"
        if dtype == torch.float16 and rescaled and slot != Slot("e", spec.terms):
            dtype = torch.float32  # The sum, or its terms, may be out of range until scaled.
        shares = shares.to(dtype)
        other = shares if rule.op == "copy" else self.operands[rule.other].to(dtype)
        total = self.contract(derivative, self.adjacency, shares, other, self.winners)
        if rule.then:
            total = self._scaled(total, self.operands[own].to(dtype), slot, rule.then)
        return total if rule.factor == 1 else total.mul_(rule.factor)

    def _tangent(self, rule: Rule, own: str, tangent: Tensor) -> Tensor:
        spec = self.spec
        slot = getattr(spec, own)
        tangent = tangent.to(self.operands[own])  # torch lets their types differ.
        if rule.then:
            tangent = self._scaled(tangent, self.operands[own], slot, rule.then)
        other, other_slot = tangent, slot
        if rule.op != "copy":
            other, other_slot = self.operands[rule.other], getattr(spec, rule.other)
        reducer = "mean" if spec.reducer == "mean" else "sum"
        derivative = Contraction(rule.op, reducer, spec.terms, slot, other_slot, spec.out)
        total = self.contract(derivative, self.adjacency, tangent, other, self.winners)
        return total if rule.factor == 1 else total * rule.factor

    def _scaled(self, total: Tensor, operand: Tensor, slot: Slot, ops: Sequence[str]) -> Tensor:
        """Applies ``ops``. An element that took no part gets 0, even if it is 0 or NaN itself."""
        if slot.side != "e":
            operand = operand.masked_fill(self._degrees(slot) == 0, 1)

        def scaled(part: Tensor, own: Tensor) -> Tensor:
            if self.winners is not None:
                own = torch.where((part == 0) & self._rowwise(ops, part, own).isnan(), 1, own)
            return self._rowwise(ops, part, own)

        if torch.is_grad_enabled() or is_traced() or in_transform() or in_forward_mode():
            return scaled(total, operand)
        scratch = _SCRATCH_ELEMENTS if total.is_cpu else _GPU_SCRATCH_ELEMENTS
        step = 1 + scratch // (1 + math.prod(slot.shape))
        for start in range(0, len(total), step):
            rows = slice(start, start + step)
            total[rows] = scaled(total[rows], operand[rows])
        return total

    def _rowwise(self, ops: Sequence[str], result: Tensor, operand: Tensor) -> Tensor:
        """On our kernels, since the last bit of torch's ``exp2`` depends on the thread count."""
        rows = Slot("e", tuple(operand.shape[1:]))
        loops = torch.zeros(operand.shape[0], dtype=torch.int32, device=operand.device)
        adjacency = Adjacency(loops, loops, 1, 1)
        for op in ops:
            spec = Contraction(op, "sum", rows.shape, rows, rows, rows)
            result = self.contract(spec, adjacency, result, operand)
        return result

    def _degrees(self, slot: Slot) -> Tensor:
        assert slot.side != "e"
        return self.adjacency.degrees(slot.side).view(-1, *[1] * len(slot.shape))
