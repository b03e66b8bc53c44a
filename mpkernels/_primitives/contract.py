"""Runs a contraction. Its derivatives are contractions, so every order follows."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Shape, Slot
from mpkernels._errors import DGLError
from mpkernels._primitives.derivatives import Derivatives, operands_read
from mpkernels._primitives.primitive import Primitive, Tensors, adjacency_for, check_unchanged
from mpkernels._tensors import zeros
from mpkernels._torch import in_transform
from mpkernels._tracing import (
    ADJACENCY,
    in_forward_mode,
    is_traced,
    registered,
)
from mpkernels.function import _OPERATORS

_Task = tuple[Contraction, bool]
"""A contraction, and whether to find its winners."""


def contract(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, winners: Tensor | None = None
) -> Tensor:
    """Evaluates ``spec``. With ``winners``, a term counts only for the edge that won it."""
    find_winners = spec.reducer in ("max", "min") and _may_be_differentiated(lhs, rhs)
    return _CONTRACT(adjacency, (spec, find_winners), lhs, rhs, winners)[0]


def _may_be_differentiated(lhs: Tensor, rhs: Tensor) -> bool:
    if torch.is_grad_enabled() and (lhs.requires_grad or rhs.requires_grad):
        return True
    # Unlike a compiled function, an exported program is not traced again when gradients are wanted.
    exported = is_traced() and not torch.compiler.is_dynamo_compiling()
    return lhs.is_floating_point() and (exported or in_transform() or in_forward_mode())


class _Contract(Primitive):
    def launch(
        self, adjacency: Adjacency, task: _Task, lhs: Tensor, rhs: Tensor, winners: Tensor | None
    ) -> Tensors:
        (spec, find_winners), backend = task, backend_for(adjacency.device)
        if not adjacency.num_edges or 0 in spec.terms:
            shape = adjacency.count(spec.out.side), *spec.out.shape
            out = zeros(shape, spec.result_type(lhs.dtype), like=lhs)
            return out, out.int() if find_winners else None
        if winners is not None:
            return backend.route(spec, adjacency, lhs, rhs, winners.contiguous()), None
        if spec.out.side == "e":
            return backend.edgewise(spec, adjacency, lhs, rhs), None
        return backend.aggregate(spec, adjacency, lhs, rhs, find_winners)

    def record(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        spec, find_winners = task
        sides = spec.lhs.side + spec.rhs.side + spec.out.side
        settings = spec.op, spec.reducer, sides, list(spec.terms), list(spec.out.shape)
        out, found = _op(*tensors, adjacency.handle, adjacency.counts, *settings, find_winners)
        return out, found if find_winners else None

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        (spec, find_winners), (lhs, rhs, winners) = ctx.spec, tensors
        winners = outputs[1] if find_winners else winners
        read = operands_read(_OPERATORS[spec.op], *wanted)
        ctx.save_for_backward(
            lhs if "lhs" in read else None, rhs if "rhs" in read else None, winners
        )
        if in_forward_mode():
            ctx.save_for_forward(lhs, rhs, winners)

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        (spec, _), (lhs, rhs, winners) = ctx.spec, saved
        if spec.reducer in ("max", "min") and winners is None:
            raise DGLError(f"This program was traced without gradients for its {spec.reducer}")
        for tensor, slot in ((lhs, spec.lhs), (rhs, spec.rhs)):
            if tensor is not None:
                check_unchanged(tensor, (ctx.adjacency.count(slot.side), *slot.shape), grads[0])
        derivatives = Derivatives(contract, spec, ctx.adjacency, {"lhs": lhs, "rhs": rhs}, winners)
        return *derivatives.gradients(grads[0], wanted), None

    def jvp(self, ctx: Any, saved: Tensors, tangents: Tensors) -> Tensors:
        (spec, _), (lhs, rhs, winners) = ctx.spec, saved
        derivatives = Derivatives(contract, spec, ctx.adjacency, {"lhs": lhs, "rhs": rhs}, winners)
        return derivatives.tangent(tangents), None

    def vmap(
        self, size: int, dims: Sequence[int | None], adjacency: Any, task: Any, *tensors: Any
    ) -> tuple[Tensors, int]:
        """One call, in which the batch is a first dimension of the terms."""
        spec, find_winners = task

        def widened(shape: Shape) -> Shape:
            return size, *[1] * (len(spec.terms) - len(shape)), *shape

        def folded(tensor: Any, dim: int | None) -> Any:
            if dim is None:
                return tensor
            tensor = tensor.movedim(dim, 1)
            return tensor.view(tensor.shape[0], *widened(tensor.shape[2:]))

        lhs, rhs, winners = map(folded, tensors, dims)
        whole = spec._replace(
            terms=(size, *spec.terms),
            lhs=Slot(spec.lhs.side, tuple(lhs.shape[1:])),
            rhs=Slot(spec.rhs.side, tuple(rhs.shape[1:])),
            out=Slot(spec.out.side, widened(spec.out.shape)),
        )
        outputs = self(adjacency, (whole, find_winners), lhs, rhs, winners)
        shape = outputs[0].shape[0], size, *spec.out.shape
        return [None if out is None else out.view(shape) for out in outputs], 1


_CONTRACT = _Contract()


def _task(tensors: Tensors, settings: Sequence[Any]) -> _Task:
    (lhs, rhs, *_), (op, reducer, sides, terms, out, find_winners) = tensors, settings
    slots = map(Slot, sides, map(tuple, (lhs.shape[1:], rhs.shape[1:], out)))
    return Contraction(op, reducer, tuple(terms), *slots), find_winners


@registered(
    "contract",
    f"(Tensor lhs, Tensor rhs, Tensor? winners, {ADJACENCY}, str op, str reducer, str sides, "
    "SymInt[] terms, SymInt[] out, bool find_winners) -> (Tensor, Tensor)",
)
def _op(
    lhs: Tensor,
    rhs: Tensor,
    winners: Tensor | None,
    handle: Tensor,
    counts: list[int],
    op: str,
    reducer: str,
    sides: str,
    terms: list[int],
    out: list[int],
    find_winners: bool,
) -> tuple[Tensor, Tensor]:
    if op not in _OPERATORS:  # On a GPU it becomes source code.
        raise DGLError(f"This program uses the operator {op!r}, which this release lacks")
    adjacency = adjacency_for(handle, counts, (sides[0], lhs), (sides[1], rhs))
    for row in (lhs.shape[1:], rhs.shape[1:]):
        pairs = zip(reversed(row), reversed(terms), strict=False)
        if len(row) > len(terms) or any(size not in (1, whole) for size, whole in pairs):
            raise DGLError(f"This program takes rows that broadcast to {terms}, not {list(row)}")
    task = _task((lhs, rhs), (op, reducer, sides, terms, out, find_winners))
    result, found = _CONTRACT.launch(adjacency, task, lhs, rhs, winners)
    return result, result.new_empty(0, dtype=torch.int32) if found is None else found


@_op.register_fake
def _(
    lhs: Tensor, rhs: Tensor, winners: Tensor | None, _: Tensor, counts: list[int], *settings: Any
) -> tuple[Tensor, Tensor]:
    spec, find_winners = _task((lhs, rhs), settings)
    shape = counts["uve".index(spec.out.side)], *spec.out.shape
    result = lhs.new_empty(shape, dtype=spec.result_type(lhs.dtype))
    return result, lhs.new_empty(shape if find_winners else (0,), dtype=torch.int32)


_CONTRACT.differentiates(_op, 3, _task)
