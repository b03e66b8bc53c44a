"""Contractions and the softmax."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import (
    Contraction,
    Shape,
    computed_type,
    readable,
    with_dense_rows,
)
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import ABSENT, DTYPES, HostWalk, threads
from mpkernels._backends.walk import edgewise_order

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency, End


@lru_cache(maxsize=256)
def _plan(
    isa: Any,
    spec: Contraction,
    dtype: torch.dtype,
    end: End | None,
    finds_winners: bool,
    *shapes: Shape,
) -> Any:
    reducer = native.Reducer["none" if spec.out.side == "e" else spec.reducer]
    by_row = spec.lhs.side == end, spec.rhs.side == end
    return native.ContractionPlan(
        isa, DTYPES[dtype], spec.op, reducer, shapes, *by_row, finds_winners
    )


@lru_cache(maxsize=64)
def _route_plan(dtype: torch.dtype, wide: bool, op: str, winners: Shape, *shapes: Shape) -> Any:
    return native.RoutePlan(DTYPES[dtype], wide, op, shapes, winners)


def _shapes(spec: Contraction, lhs: Tensor, rhs: Tensor) -> tuple[Shape, ...]:
    return spec.terms, lhs.shape[1:], rhs.shape[1:], spec.out.shape


def edgewise(spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor) -> Tensor:
    lhs, rhs = readable(lhs, rhs)
    out = empty((adjacency.num_edges, *spec.out.shape), lhs.dtype)
    walk = HostWalk(adjacency, edgewise_order(spec, adjacency))
    plan = _plan(runtime.isa, spec, lhs.dtype, walk.end, False, *_shapes(spec, lhs, rhs))
    plan.run(walk.rows, *walk.operands(spec, lhs, rhs), walk.operand("e", out), 0, threads())
    return out


def aggregate(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, find_winners: bool
) -> tuple[Tensor, Tensor | None]:
    """The result, in float64 for a mean of integers, and winners that only ``route`` reads."""
    lhs, rhs = readable(lhs, rhs)
    end = spec.out.side
    assert end != "e"
    shape = (adjacency.count(end), *spec.out.shape)
    out = empty(shape, spec.result_type(lhs.dtype))
    winners = empty(shape, torch.int32) if find_winners else None
    walk = HostWalk(adjacency, end)
    plan = _plan(runtime.isa, spec, lhs.dtype, end, find_winners, *_shapes(spec, lhs, rhs))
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
    plan = _route_plan(lhs.dtype, sums, spec.op, winners.shape[1:], *_shapes(spec, lhs, rhs))
    plan.run(
        walk.rows,
        *walk.operands(spec, lhs, rhs),
        walk.operand(side, out),
        winners.data_ptr(),
        side == "u",
        threads(),
    )
    return out.to(lhs.dtype)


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
