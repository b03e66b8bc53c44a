"""Turns the registry's rules into gradients and tangents, which are contractions again."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Contraction, End, Shape, Slot, computed_type
from mpkernels._backends.cpu.heads import is_worth_packing, weighted_sum_gradients
from mpkernels._tracing import is_eager, is_traced
from mpkernels.function import _OPERATORS, _Rule

_OPERANDS = ("lhs", "rhs")
_SCRATCH_ELEMENTS = 2**16
_GPU_SCRATCH_ELEMENTS = 2**24  # Each slice costs several launches.


@cache
def operands_read(op: str, *wanted: bool) -> tuple[bool, bool]:
    """Whether the wanted gradients depend on each operand. No other need be kept."""
    read: set[str | None] = set()
    for rule, own, is_wanted in zip(_OPERATORS[op], _OPERANDS, wanted, strict=False):
        if is_wanted:
            read.update(_OPERANDS if callable(rule.other) else (rule.other,))
            if rule.then:
                read.add(own)
    return "lhs" in read, "rhs" in read


class Derivatives(NamedTuple):
    """A contraction at the point where it was evaluated."""

    contract: Callable[..., Tensor]
    spec: Contraction
    adjacency: Adjacency
    operands: dict[str, Tensor]  # "lhs" and "rhs", if they are read
    argmax: Tensor | None

    def gradients(self, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        """The operands' gradients, from the output's."""
        upstream = grad
        if self.spec.reducer == "mean":
            upstream = grad / self._of_nodes(divisors, self.spec.out, computed_type(grad.dtype))
        if wanted[0] and wanted[1] and self._shares_a_pass(upstream):
            rows, weights = self.operands["lhs"], self.operands["rhs"]
            return [*weighted_sum_gradients(self.adjacency, rows, weights, upstream)]
        results: list[Tensor | None] = [None, None]
        for i, rule in enumerate(_OPERATORS[self.spec.op]):
            if wanted[i]:
                found = self._gradient(rule, _OPERANDS[i], upstream, grad.dtype)
                results[i] = _cast(found, grad.dtype)
        return results

    def tangent(self, tangents: Sequence[Tensor | None]) -> Tensor:
        """The output's tangent, from the operands'."""
        rules = zip(_OPERATORS[self.spec.op], _OPERANDS, tangents, strict=False)
        parts = [self._tangent(rule, own, given) for rule, own, given in rules if given is not None]
        return sum(parts[1:], parts[0])

    def _shares_a_pass(self, upstream: Tensor) -> bool:
        """Whether it is a large sum of the sources' rows, with a weight for each edge and head."""
        op, _, terms, lhs, rhs, out = self.spec
        return (
            op == "mul"
            and is_eager()
            and is_worth_packing(self.adjacency, terms)
            and self.argmax is None
            and (lhs, out) == (Slot("u", terms), Slot("v", terms))
            and rhs == Slot("e", (*terms[:-1], 1))
            and upstream.is_cpu
            and upstream.dtype is self.operands["lhs"].dtype
            and not torch.is_grad_enabled()
        )

    def _gradient(self, rule: _Rule, own: str, upstream: Tensor, dtype: torch.dtype) -> Tensor:
        spec, factor = self.spec, rule.factor
        slot = getattr(spec, own)
        one_to_one = slot.side == "e" and slot == spec.out and slot.shape == spec.terms
        if one_to_one and rule.op == "copy" and not rule.then and self.argmax is None:
            return upstream if factor == 1 else upstream * factor
        if factor != 1 and slot.side == "e" and spec.out.side != "e":
            upstream, factor = upstream * factor, 1  # Nodes are fewer than edges.
        rescaled = rule.then or spec.reducer == "mean"
        if dtype == torch.float16 and rescaled and slot != Slot("e", spec.terms):
            dtype = torch.float32  # The sum, or its terms, may be out of range until scaled.
        total = self._sum(rule, "sum", _cast(upstream, dtype), spec.out, slot)
        if rule.then:
            total = self._scaled(total, _cast(self.operands[own], dtype), slot, rule.then)
        return total if factor == 1 else total.mul_(factor)

    def _tangent(self, rule: _Rule, own: str, tangent: Tensor) -> Tensor:
        spec = self.spec
        slot = getattr(spec, own)
        tangent = tangent.to(self.operands[own])  # torch lets their types differ.
        if rule.then:
            tangent = self._scaled(tangent, self.operands[own], slot, rule.then)
        reducer = "mean" if spec.reducer == "mean" else "sum"
        total = self._sum(rule, reducer, tangent, slot, spec.out)
        return total if rule.factor == 1 else total * rule.factor

    def _sum(self, rule: _Rule, reducer: str, given: Tensor, start: Slot, end: Slot) -> Tensor:
        """Carries a gradient or a tangent through the terms, from one slot to another."""
        spec = self.spec
        if rule.other is None:
            other, slot = given, start  # A copy repeats its one operand.
        elif callable(rule.other):
            other, slot = rule.other(*map(self._gathered, _OPERANDS)), Slot("e", spec.terms)
        else:
            other, slot = self.operands[rule.other], getattr(spec, rule.other)
        derivative = Contraction(rule.op, reducer, spec.terms, start, slot, end)
        other = _cast(other, given.dtype)
        return self.contract(derivative, self.adjacency, given, other, self.argmax)

    def _gathered(self, name: str) -> Tensor:
        """An operand for each edge and term, in the type that the kernel computed in."""
        terms, slot, operand = self.spec.terms, getattr(self.spec, name), self.operands[name]
        copy = Contraction("copy", "sum", terms, slot, slot, Slot("e", terms))
        operand = _cast(operand, computed_type(operand.dtype))
        return self.contract(copy, self.adjacency, operand, operand)

    def _scaled(self, total: Tensor, operand: Tensor, slot: Slot, ops: Sequence[str]) -> Tensor:
        """Applies ``ops``. An element that took no part gets 0, even if it is 0 or NaN itself."""
        if slot.side != "e":
            operand = operand.masked_fill(self._of_nodes(_without_edges, slot), 1)
        if is_eager() and not torch.is_grad_enabled():
            return self._scaled_in_place(total, operand, ops)
        if self.argmax is not None:
            lost = (total == 0) & self._rowwise(ops, total, operand).isnan()
            operand = torch.where(lost, 1, operand)
        return self._rowwise(ops, total, operand)

    def _scaled_in_place(self, total: Tensor, operand: Tensor, ops: Sequence[str]) -> Tensor:
        """By slices, which stay in the cache and keep temporaries small."""
        scratch = _SCRATCH_ELEMENTS if total.is_cpu else _GPU_SCRATCH_ELEMENTS
        step = 1 + scratch // (1 + math.prod(total.shape[1:]))
        for start in range(0, len(total), step):
            part, own = total[start : start + step], operand[start : start + step]
            lost = None if self.argmax is None else part == 0
            for op in ops:
                if op == "div":
                    part.div_(own)
                else:
                    part.copy_(self._rowwise((op,), part, own))
            if lost is not None:
                part.masked_fill_(lost, 0)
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

    def _of_nodes(self, find: Callable[..., Tensor], slot: Slot, *more: Hashable) -> Tensor:
        """A number for each of a slot's nodes, shaped to broadcast over its rows."""
        arguments = slot.side, (-1, *[1] * len(slot.shape)), *more
        if is_traced():
            return find(self.adjacency, *arguments)
        return self.adjacency.cached(find, *arguments)


def divisors(adjacency: Adjacency, end: End, shape: Shape, dtype: torch.dtype) -> Tensor:
    return adjacency.degrees(end).clamp(min=1).to(dtype).view(shape)


def _without_edges(adjacency: Adjacency, end: End, shape: Shape) -> Tensor:
    return (adjacency.degrees(end) == 0).view(shape)


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``to`` takes a microsecond even when it has nothing to do."""
    return tensor if tensor.dtype is dtype else tensor.to(dtype)
