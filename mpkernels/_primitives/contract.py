"""Runs a contraction. Its derivatives are contractions, so every order follows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Shape, Slot
from mpkernels._backends.edges import Kernel
from mpkernels._errors import DGLError
from mpkernels._primitives.derivatives import Derivatives, operands_read
from mpkernels._primitives.primitive import Primitive, Tensors, adjacency_for, check_unchanged
from mpkernels._tensors import with_dense_rows, zeros
from mpkernels._torch import in_transform
from mpkernels._tracing import (
    ADJACENCY,
    in_forward_mode,
    is_exported,
    registered,
)
from mpkernels.function import _OPERATORS


class Task(NamedTuple):
    spec: Contraction
    find_argmax: bool


def contract(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, argmax: Tensor | None = None
) -> Tensor:
    """Evaluates ``spec``. With an ``argmax``, a term counts only for the edge that it names."""
    find_argmax = spec.reducer in ("max", "min") and _may_be_differentiated(lhs, rhs)
    return CONTRACT(adjacency, Task(spec, find_argmax), lhs, rhs, argmax)[0]


def _may_be_differentiated(lhs: Tensor, rhs: Tensor) -> bool:
    if torch.is_grad_enabled() and (lhs.requires_grad or rhs.requires_grad):
        return True
    # Unlike a compiled function, an exported program is not traced again when gradients are wanted.
    return lhs.is_floating_point() and (is_exported() or in_transform() or in_forward_mode())


@lru_cache(maxsize=512)
def kernel_for(device: torch.device, *settings: Any) -> Kernel:
    return backend_for(device).plan(*settings)


def _with_rows_of(spec: Contraction, lhs: Tensor, rhs: Tensor) -> Contraction:
    return spec._replace(
        lhs=Slot(spec.lhs.side, tuple(lhs.shape[1:])), rhs=Slot(spec.rhs.side, tuple(rhs.shape[1:]))
    )


class _Contract(Primitive):
    def launch(
        self, adjacency: Adjacency, task: Task, lhs: Tensor, rhs: Tensor, argmax: Tensor | None
    ) -> Tensors:
        (spec, find_argmax), backend = task, backend_for(adjacency.device)
        if not adjacency.num_edges or 0 in spec.terms:
            shape = adjacency.count(spec.out.side), *spec.out.shape
            out = zeros(shape, spec.result_type(lhs.dtype), like=lhs)
            return out, out.int() if find_argmax else None
        first = with_dense_rows(lhs)
        lhs, rhs = first, first if rhs is lhs else with_dense_rows(rhs)
        if lhs.shape[1:] != spec.lhs.shape or rhs.shape[1:] != spec.rhs.shape:
            spec = _with_rows_of(spec, lhs, rhs)  # An expanded dimension is read as one column.
        if argmax is not None:
            return backend.scatter_argmax(spec, adjacency, lhs, rhs, argmax.contiguous()), None
        make = kernel_for if spec.is_worth_caching else kernel_for.__wrapped__
        strides = lhs.stride()[0], rhs.stride()[0]
        return make(adjacency.device, spec, lhs.dtype, strides, find_argmax)(adjacency, lhs, rhs)

    def record(self, adjacency: Adjacency, task: Task, *tensors: Any) -> Tensors:
        spec, find_argmax = task
        sides = spec.lhs.side + spec.rhs.side + spec.out.side
        settings = spec.op, spec.reducer, sides, list(spec.terms), list(spec.out.shape)
        out, found = _op(*tensors, adjacency.handle, adjacency.counts, *settings, find_argmax)
        return out, found if find_argmax else None

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        lhs, rhs, argmax = self.for_tangents(task := ctx.task, tensors, outputs)
        reads_lhs, reads_rhs = operands_read(task.spec.op, wanted[0], wanted[1])
        ctx.save_for_backward(lhs if reads_lhs else None, rhs if reads_rhs else None, argmax)

    def for_tangents(self, task: Task, tensors: Tensors, outputs: Tensors) -> Tensors:
        lhs, rhs, argmax = tensors
        return lhs, rhs, outputs[1] if task.find_argmax else argmax

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        spec, (lhs, rhs, argmax) = ctx.task.spec, saved
        if spec.reducer in ("max", "min") and argmax is None:
            raise DGLError(f"This program was traced without gradients for its {spec.reducer}")
        for tensor, slot in ((lhs, spec.lhs), (rhs, spec.rhs)):
            if tensor is not None:
                check_unchanged(tensor, (ctx.adjacency.count(slot.side), *slot.shape), grads[0])
        if argmax is not None:  # A hook on saved tensors may have changed it.
            check_unchanged(argmax, (ctx.adjacency.num_dst, *argmax.shape[1:]), argmax)
        derivatives = Derivatives(contract, spec, ctx.adjacency, {"lhs": lhs, "rhs": rhs}, argmax)
        return *derivatives.gradients(grads[0], wanted), None

    def jvp(self, ctx: Any, saved: Tensors, tangents: Tensors) -> Tensors:
        spec, (lhs, rhs, argmax) = ctx.task.spec, saved
        derivatives = Derivatives(contract, spec, ctx.adjacency, {"lhs": lhs, "rhs": rhs}, argmax)
        return derivatives.tangent(tangents), None

    def vmap(
        self, size: int, dims: Sequence[int | None], adjacency: Any, task: Any, *tensors: Any
    ) -> tuple[Tensors, int]:
        """One call, in which the batch is a first dimension of the terms."""
        spec, find_argmax = task

        def widened(shape: Shape) -> Shape:
            return size, *[1] * (len(spec.terms) - len(shape)), *shape

        def folded(tensor: Any, dim: int | None) -> Any:
            if dim is None:
                return tensor
            tensor = tensor.movedim(dim, 1)
            return tensor.view(tensor.shape[0], *widened(tensor.shape[2:]))

        lhs, rhs, argmax = map(folded, tensors, dims)
        whole = _with_rows_of(spec, lhs, rhs)._replace(
            terms=(size, *spec.terms), out=Slot(spec.out.side, widened(spec.out.shape))
        )
        outputs = self(adjacency, Task(whole, find_argmax), lhs, rhs, argmax)
        shape = outputs[0].shape[0], size, *spec.out.shape
        return [None if out is None else out.view(shape) for out in outputs], 1


CONTRACT = _Contract()


def _task(tensors: Tensors, settings: Sequence[Any]) -> Task:
    (lhs, rhs, *_), (op, reducer, sides, terms, out, find_argmax) = tensors, settings
    slots = map(Slot, sides, map(tuple, (lhs.shape[1:], rhs.shape[1:], out)))
    return Task(Contraction(op, reducer, tuple(terms), *slots), find_argmax)


# Exported programs hold this schema, so its names stay: "winners" is the argmax.
@registered(
    "contract",
    f"(Tensor lhs, Tensor rhs, Tensor? winners, {ADJACENCY}, str op, str reducer, str sides, "
    "SymInt[] terms, SymInt[] out, bool find_winners) -> (Tensor, Tensor)",
)
def _op(
    lhs: Tensor,
    rhs: Tensor,
    argmax: Tensor | None,
    handle: Tensor,
    counts: list[int],
    op: str,
    reducer: str,
    sides: str,
    terms: list[int],
    out: list[int],
    find_argmax: bool,
) -> tuple[Tensor, Tensor]:
    if op not in _OPERATORS:  # On a GPU it becomes source code.
        raise DGLError(f"This program uses the operator {op!r}, which this release lacks")
    adjacency = adjacency_for(handle, counts, (sides[0], lhs), (sides[1], rhs))
    for row in (lhs.shape[1:], rhs.shape[1:]):
        pairs = zip(reversed(row), reversed(terms), strict=False)
        if len(row) > len(terms) or any(size not in (1, whole) for size, whole in pairs):
            raise DGLError(f"This program takes rows that broadcast to {terms}, not {list(row)}")
    task = _task((lhs, rhs), (op, reducer, sides, terms, out, find_argmax))
    result, found = CONTRACT.launch(adjacency, task, lhs, rhs, argmax)
    return result, result.new_empty(0, dtype=torch.int32) if found is None else found


@_op.register_fake
def _(
    lhs: Tensor, rhs: Tensor, argmax: Tensor | None, _: Tensor, counts: list[int], *settings: Any
) -> tuple[Tensor, Tensor]:
    spec, find_argmax = _task((lhs, rhs), settings)
    shape = counts["uve".index(spec.out.side)], *spec.out.shape
    result = lhs.new_empty(shape, dtype=spec.result_type(lhs.dtype))
    return result, lhs.new_empty(shape if find_argmax else (0,), dtype=torch.int32)


CONTRACT.differentiates(_op, 3, _task)
