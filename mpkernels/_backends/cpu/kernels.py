"""Contractions and the softmax."""

import math
from functools import cache, lru_cache, partial
from typing import Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import OTHER_END, Contraction, End, Shape, computed_type
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.heads import dot_by_head, is_dot_by_head, is_worth_packing
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.programs import plan_product
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.edges import Kernel, Topology
from mpkernels._limits import check_room
from mpkernels._tensors import with_dense_rows

_VECTOR_TERMS, _MATRIX_TERMS = 16, 1024
_PLAN_BYTES = 64  # for each term
_NEAR_BYTES = 1 << 20  # Gathering from so little costs less than writing results out of order.


def plan(
    spec: Contraction, dtype: torch.dtype, strides: tuple[int, int], find_argmax: bool
) -> Kernel:
    if _has_matrices(spec) and dtype.is_floating_point:
        _check_room_for(spec)
        return plan_product(spec, dtype)
    lhs_side, rhs_side, (side, row) = spec.lhs.side, spec.rhs.side, spec.out
    result_type, pairs_ends, is_copy = spec.result_type(dtype), spec.pairs_ends, spec.op == "copy"
    in_order = cache(partial(_plan_in_order, spec, dtype, strides, find_argmax))

    def run(edges: Topology, lhs: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor | None]:
        end: End | None = None
        if side != "e":
            end = side
        elif pairs_ends and lhs.nbytes > _NEAR_BYTES:
            end = edges.pairing_end()
        kernel, gathered, lhs_step, rhs_step, out_step = in_order(end, runtime.isa)
        shape = edges.count(side), *row
        out = empty(shape, result_type)
        argmax = empty(shape, torch.int32) if find_argmax else None
        order = edges.order(end, gathered)
        # What order.operand gives, without its calls, which take a tenth of a small launch.
        index = order.indices
        a = lhs, index[lhs_side], lhs_step[0], lhs_step[1], lhs.nbytes
        b = None if is_copy else (rhs, index[rhs_side], rhs_step[0], rhs_step[1], rhs.nbytes)
        result = out, index[side], out_step[0], out_step[1], out.nbytes
        kernel.run(order.rows, a, b, result, argmax, threads())
        return out, argmax

    def run_by_head(edges: Topology, lhs: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor | None]:
        if is_worth_packing(edges, spec.terms) and (end := edges.pairing_end()):
            return dot_by_head(edges, end, *((lhs, rhs) if lhs_side == end else (rhs, lhs))), None
        return run(edges, lhs, rhs)

    return run_by_head if dtype.is_floating_point and is_dot_by_head(spec) else run


def _has_matrices(spec: Contraction) -> bool:
    """Whether it is a large outer product, or a product of a large matrix and a vector.

    The tuned loops take a few columns of many edges at a time, and the interpreter whole rows.
    """
    narrower = min(math.prod(spec.lhs.shape), math.prod(spec.rhs.shape))
    is_product = spec.op == "mul" and spec.reducer in ("sum", "mean")
    return is_product and _VECTOR_TERMS <= narrower < math.prod(spec.terms) >= _MATRIX_TERMS


def _plan_in_order(
    spec: Contraction,
    dtype: torch.dtype,
    strides: tuple[int, int],
    find_argmax: bool,
    end: End | None,
    isa: Any,
) -> tuple[Any, ...]:
    """The native plan, the bytes that an edge gathers, and each tensor's strides in this order."""
    reducer = native.Reducer["none" if spec.out.side == "e" else spec.reducer]
    by_row = [slot.side == end for slot in (spec.lhs, spec.rhs, spec.out)]
    kernel = native.ContractionPlan(
        isa, DTYPES[dtype], spec.op, reducer, _shapes(spec), *by_row[:2], find_argmax
    )
    gathered = _gathered(spec, end) * dtype.itemsize if end else 0
    steps = zip((*strides, math.prod(spec.out.shape)), by_row, strict=True)
    return kernel, gathered, *[(0, step) if is_own else (step, 0) for step, is_own in steps]


def _gathered(spec: Contraction, end: End) -> int:
    """How many more numbers an edge reads from its neighbour than it has of its own."""
    widths = dict.fromkeys("uve", 0)
    for side, row in spec.lhs, spec.rhs, spec.out:
        widths[side] = max(widths[side], math.prod(row))
    return widths[OTHER_END[end]] - widths["e"]


def _check_room_for(spec: Contraction) -> None:
    check_room(_PLAN_BYTES * math.prod(spec.terms), f"a kernel for rows of shape {spec.terms}")


def _shapes(spec: Contraction) -> tuple[Shape, ...]:
    _check_room_for(spec)
    return spec.terms, spec.lhs.shape, spec.rhs.shape, spec.out.shape


@lru_cache(maxsize=256)
def _scatter_plan(
    spec: Contraction, dtype: torch.dtype, sums: bool, argmax_row: Shape, isa: Any
) -> Any:
    return native.ArgmaxScatterPlan(isa, DTYPES[dtype], sums, spec.op, _shapes(spec), argmax_row)


def scatter_argmax(
    spec: Contraction, edges: Topology, lhs: Tensor, rhs: Tensor, argmax: Tensor
) -> Tensor:
    side, order = spec.out.side, edges.order("v")
    sums = side == "u" or spec.out.shape != spec.terms
    dtype = computed_type(lhs.dtype) if sums else lhs.dtype
    out = empty((edges.count(side), *spec.out.shape), dtype).zero_()
    make = _scatter_plan if spec.is_worth_caching else _scatter_plan.__wrapped__
    kernel = make(spec, lhs.dtype, sums, argmax.shape[1:], runtime.isa)
    operands = map(order.operand, (spec.lhs.side, spec.rhs.side, side), (lhs, rhs, out))
    kernel.run(order.rows, *operands, argmax, side == "u", threads())
    return out if dtype is lhs.dtype else empty(out.shape, lhs.dtype).copy_(out)


def softmax(edges: Topology, values: Tensor, gradient: Tensor | None) -> Tensor:
    values = with_dense_rows(values, keep_broadcast=False)
    if gradient is not None:
        gradient = with_dense_rows(gradient, keep_broadcast=False)
    out, order = empty(values.shape, values.dtype), edges.order("v")
    width, operands = math.prod(out.shape[1:]), map(order.operand, "eee", (values, gradient, out))
    native.softmax(runtime.isa, DTYPES[out.dtype], order.rows, width, *operands, threads())
    return out
