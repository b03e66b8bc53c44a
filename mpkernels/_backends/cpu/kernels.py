"""Contractions and the softmax."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import (
    OTHER_END,
    Contraction,
    End,
    Shape,
    computed_type,
    readable,
)
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.cpu.walk import ABSENT, HostWalk
from mpkernels._backends.walk import edgewise_order
from mpkernels._limits import check_room
from mpkernels._tensors import with_dense_rows

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency

_PLAN_BYTES = 64  # for each term
_NEAR_BYTES = 1 << 20  # Gathering from so little costs less than writing results out of order.


def _kept(make: Callable[..., Any]) -> Callable[..., Any]:
    """Caches plans, but for very wide rows: theirs are large, and cheap beside their work."""
    cached = lru_cache(maxsize=256)(make)
    return lambda spec, *rest: (cached if math.prod(spec.terms) <= 2**14 else make)(spec, *rest)


@_kept
def _plan(
    spec: Contraction,
    isa: Any,
    dtype: torch.dtype,
    end: End | None,
    finds_winners: bool,
    lhs: Shape,
    rhs: Shape,
) -> tuple[Any, int]:
    """The native plan, and the bytes that a tour could help to gather for each edge."""
    reducer = native.Reducer["none" if spec.out.side == "e" else spec.reducer]
    by_row = spec.lhs.side == end, spec.rhs.side == end
    plan = native.ContractionPlan(
        isa, DTYPES[dtype], spec.op, reducer, _shapes(spec, lhs, rhs), *by_row, finds_winners
    )
    # Winners are positions in the CSR, so they rule out a tour.
    return plan, 0 if finds_winners else _gathered(spec, end, lhs, rhs) * dtype.itemsize


def _gathered(spec: Contraction, end: End | None, lhs: Shape, rhs: Shape) -> int:
    """How many more numbers an edge reads from its neighbour than it has of its own."""
    widths = dict.fromkeys("uve", 0)
    for side, row in (spec.lhs.side, lhs), (spec.rhs.side, rhs), spec.out:
        widths[side] = max(widths[side], math.prod(row))
    return widths[OTHER_END[end]] - widths["e"] if end else 0


@_kept
def _route_plan(
    spec: Contraction, dtype: torch.dtype, wide: bool, lhs: Shape, rhs: Shape, winners: Shape
) -> Any:
    return native.RoutePlan(DTYPES[dtype], wide, spec.op, _shapes(spec, lhs, rhs), winners)


def _shapes(spec: Contraction, lhs: Shape, rhs: Shape) -> tuple[Shape, ...]:
    check_room(_PLAN_BYTES * math.prod(spec.terms), f"a kernel for rows of shape {spec.terms}")
    return spec.terms, lhs, rhs, spec.out.shape


def edgewise(spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor) -> Tensor:
    lhs, rhs = readable(lhs, rhs)
    out = empty((adjacency.num_edges, *spec.out.shape), lhs.dtype)
    end = edgewise_order(spec, adjacency) if lhs.nbytes > _NEAR_BYTES else None
    plan, gathered = _plan(spec, runtime.isa, lhs.dtype, end, False, lhs.shape[1:], rhs.shape[1:])
    walk = HostWalk(adjacency, end, gathered)
    plan.run(walk.rows, *walk.operands(spec, lhs, rhs), walk.operand("e", out), 0, threads())
    return out


def aggregate(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, find_winners: bool
) -> tuple[Tensor, Tensor | None]:
    """The result, in float64 for a mean of integers, and winners that only ``route`` reads."""
    lhs, rhs = readable(lhs, rhs)
    end, dtype = spec.out.side, lhs.dtype
    assert end != "e"
    shape = (adjacency.count(end), *spec.out.shape)
    out = empty(shape, spec.result_type(dtype))
    winners = empty(shape, torch.int32) if find_winners else None
    plan, gathered = _plan(
        spec, runtime.isa, dtype, end, find_winners, lhs.shape[1:], rhs.shape[1:]
    )
    walk = HostWalk(adjacency, end, gathered)
    plan.run(
        walk.rows,
        *walk.operands(spec, lhs, rhs),
        walk.operand(end, out),
        0 if winners is None else winners.data_ptr(),
        threads(),
    )
    return out, winners


def route(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, winners: Tensor
) -> Tensor:
    """The sum of only those terms whose edge is the winner at its destination."""
    lhs, rhs = readable(lhs, rhs)
    side = spec.out.side
    sums = side == "u" or spec.out.shape != spec.terms
    dtype = computed_type(lhs.dtype) if sums else lhs.dtype
    out = empty((adjacency.count(side), *spec.out.shape), dtype).zero_()
    walk = HostWalk(adjacency, "v")
    plan = _route_plan(spec, lhs.dtype, sums, lhs.shape[1:], rhs.shape[1:], winners.shape[1:])
    plan.run(
        walk.rows,
        *walk.operands(spec, lhs, rhs),
        walk.operand(side, out),
        winners.data_ptr(),
        side == "u",
        threads(),
    )
    return out if dtype is lhs.dtype else empty(out.shape, lhs.dtype).copy_(out)


def softmax(adjacency: Adjacency, values: Tensor, gradient: Tensor | None = None) -> Tensor:
    """The softmax of ``values``; or, given its output and that one's gradient, the scores'."""
    values = with_dense_rows(values, keep_broadcast=False)
    if gradient is not None:
        gradient = with_dense_rows(gradient, keep_broadcast=False)
    out = empty(values.shape, values.dtype)
    walk = HostWalk(adjacency, "v")
    native.softmax(
        runtime.isa,
        DTYPES[values.dtype],
        walk.rows,
        math.prod(values.shape[1:]),
        walk.operand("e", values),
        ABSENT if gradient is None else walk.operand("e", gradient),
        walk.operand("e", out),
        threads(),
    )
    return out
