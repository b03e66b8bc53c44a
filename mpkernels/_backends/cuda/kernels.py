"""Allocates, picks a variant and launches. Nothing here waits for the device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mpkernels._backends.contraction import Contraction, readable, with_dense_rows
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.call import NO_OPERAND, call_of
from mpkernels._backends.cuda.layout import Layout, layout_of
from mpkernels._backends.walk import Operand, Walk, edgewise_order

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.itemsize == 2 else dtype


def _aligned(operand: Operand, itemsize: int) -> int:
    """How many elements, of up to 16 bytes, every row of the operand is aligned to."""
    address, _, by_edge, by_row = operand
    bits = address | (by_edge | by_row) * itemsize | 16
    return (bits & -bits) // itemsize


def _prepare(
    spec: Contraction, walk: Walk, lhs: Tensor, rhs: Tensor, mask: Tensor | None
) -> tuple[Layout, str, Operand, Operand]:
    a, b = walk.address(spec.lhs.side, lhs), walk.address(spec.rhs.side, rhs)
    shapes = lhs.shape[1:], rhs.shape[1:], () if mask is None else mask.shape[1:], spec.out.shape
    layout = layout_of(spec.terms, shapes, (_aligned(a, lhs.itemsize), _aligned(b, lhs.itemsize)))
    message = variants.message(
        lhs.dtype, spec.op, layout.pack, layout.dense, layout.summing, mask is not None
    )
    return layout, message, a, b


def edgewise(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, mask: Tensor | None = None
) -> Tensor:
    lhs, rhs = readable(lhs, rhs)
    out = memory.empty((adjacency.num_edges, *spec.out.shape), lhs.dtype, lhs)
    walk = Walk(adjacency, edgewise_order(spec, adjacency))
    layout, message, a, b = _prepare(spec, walk, lhs, rhs, mask)
    winners = NO_OPERAND if mask is None else walk.address("v", mask)
    call = call_of(out.device, walk, layout, (a, b, walk.address("e", out), winners))
    call.launch_on_pieces(variants.edgewise(message))
    return out


def aggregate(
    spec: Contraction,
    adjacency: Adjacency,
    lhs: Tensor,
    rhs: Tensor,
    find_winners: bool,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The result, in float64 for a mean of integers, and the winning edges' ids."""
    lhs, rhs = readable(lhs, rhs)
    end = spec.out.side
    assert end != "e"
    shape = (adjacency.count(end), *spec.out.shape)
    out = memory.empty(shape, spec.result_type(lhs.dtype), lhs)
    found = memory.empty(shape, torch.int32, lhs) if find_winners else None
    walk = Walk(adjacency, end)
    layout, message, a, b = _prepare(spec, walk, lhs, rhs, mask)

    given = found if mask is None else mask
    winners = NO_OPERAND if given is None else walk.address("v", given)
    scratch = (
        memory.scratch(adjacency.num_edges, layout.width, _wide(out.dtype), lhs),
        memory.scratch(adjacency.num_edges, layout.width, torch.int32, lhs)
        if find_winners
        else None,
    )
    call = call_of(out.device, walk, layout, (a, b, walk.address(end, out), winners), scratch)
    reduce, merge = variants.aggregate(message, out.dtype, spec.reducer)
    call.launch_on_pieces(reduce)
    if call.cuts:
        call.launch_on_cuts(merge)
    return out, found


def route(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, winners: Tensor
) -> Tensor:
    """The sum of only those terms whose edge is the winner at its destination."""
    if spec.out.side == "e":
        return edgewise(spec, adjacency, lhs, rhs, mask=winners)
    return aggregate(spec, adjacency, lhs, rhs, find_winners=False, mask=winners)[0]


def softmax(adjacency: Adjacency, values: Tensor, gradient: Tensor | None = None) -> Tensor:
    """The softmax of ``values``; or, given its output and that one's gradient, the scores'."""
    values = with_dense_rows(values, keep_broadcast=False)
    second = values if gradient is None else with_dense_rows(gradient, keep_broadcast=False)
    out = memory.empty(values.shape, values.dtype, values)
    walk = Walk(adjacency, "v")
    a, b, row = walk.address("e", values), walk.address("e", second), values.shape[1:]
    aligned = _aligned(a, out.itemsize), _aligned(b, out.itemsize)
    layout = layout_of(row, (row, row, (), row), aligned)

    states = memory.scratch(adjacency.num_edges, 2 * layout.width, _wide(out.dtype), out)
    call = call_of(
        out.device, walk, layout, (a, b, walk.address("e", out), NO_OPERAND), (states, None)
    )
    scan, merge, finish = variants.softmax(out.dtype, layout.pack, gradient is not None)
    call.launch_on_pieces(scan)
    if call.cuts:
        call.launch_on_cuts(merge)
        call.launch_on_pieces(finish)
    return out
