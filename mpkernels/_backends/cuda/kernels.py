"""Allocates, picks a variant and launches. Nothing here waits for the device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mpkernels._backends.contraction import Contraction, readable
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.arguments import Call, RowAccessor
from mpkernels._backends.cuda.launch import launch_on_chunks
from mpkernels._backends.cuda.layout import LanePlan, plan_lanes
from mpkernels._backends.walk import Walk, edgewise_order
from mpkernels._tensors import with_dense_rows

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.itemsize == 2 else dtype


def _rows(order: Walk, side: str, tensor: Tensor) -> RowAccessor:
    stride = tensor.stride()[0]
    edge_stride, row_stride = (0, stride) if side == order.end else (stride, 0)
    return RowAccessor(tensor.data_ptr(), order.indices[side], edge_stride, row_stride)


def _alignment(rows: RowAccessor, itemsize: int) -> int:
    """How many elements, of up to 16 bytes, every row is aligned to."""
    bits = (rows.data or 0) | (rows.edge_stride | rows.row_stride) * itemsize | 16
    return (bits & -bits) // itemsize


def _message_call(
    spec: Contraction, order: Walk, lhs: Tensor, rhs: Tensor, out: Tensor, mask: Tensor | None
) -> tuple[Call, LanePlan, str]:
    """The kernel's argument, how lanes divide a message, and the message's C++ type."""
    shapes = lhs.shape[1:], rhs.shape[1:], () if mask is None else mask.shape[1:], spec.out.shape
    call, itemsize = Call(), lhs.itemsize
    call.a = a = _rows(order, spec.lhs.side, lhs)
    call.b = b = _rows(order, spec.rhs.side, rhs)
    plan = plan_lanes(spec.terms, shapes, (_alignment(a, itemsize), _alignment(b, itemsize)))
    call.out, call.layout = _rows(order, spec.out.side, out), plan.layout
    if mask is not None:
        call.argmax = _rows(order, "v", mask)
    message = variants.message(
        lhs.dtype, spec.op, plan.pack, plan.dense, plan.summing, mask is not None
    )
    return call, plan, message


def edgewise(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, mask: Tensor | None = None
) -> Tensor:
    lhs, rhs = readable(lhs, rhs)
    out = memory.empty((adjacency.num_edges, *spec.out.shape), lhs.dtype, lhs)
    order = Walk(adjacency, edgewise_order(spec, adjacency))
    call, plan, message = _message_call(spec, order, lhs, rhs, out, mask)
    launch_on_chunks(out.device, call, order, plan.group, variants.edgewise(message))
    return out


def aggregate(
    spec: Contraction,
    adjacency: Adjacency,
    lhs: Tensor,
    rhs: Tensor,
    find_winners: bool,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The result, in float64 for a mean of integers, and the argmax as edge ids."""
    lhs, rhs = readable(lhs, rhs)
    end = spec.out.side
    assert end != "e"
    shape = (adjacency.count(end), *spec.out.shape)
    out = memory.empty(shape, spec.result_type(lhs.dtype), lhs)
    order = Walk(adjacency, end)
    call, plan, message = _message_call(spec, order, lhs, rhs, out, mask)
    edges, width = adjacency.num_edges, plan.layout.width
    chunk_values = memory.scratch(edges, width, _wide(out.dtype), lhs)
    call.chunk_values, argmax = memory.address(chunk_values), None
    if find_winners:
        argmax = memory.empty(shape, torch.int32, lhs)
        chunk_argmax = memory.scratch(edges, width, torch.int32, lhs)
        call.argmax, call.chunk_argmax = _rows(order, "v", argmax), memory.address(chunk_argmax)
    reduce, merge = variants.aggregate(message, out.dtype, spec.reducer)
    launch_on_chunks(out.device, call, order, plan.group, reduce, merge)
    return out, argmax


def route(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, winners: Tensor
) -> Tensor:
    """The argmax scatter: sums only the terms whose edge is the argmax at its destination."""
    if spec.out.side == "e":
        return edgewise(spec, adjacency, lhs, rhs, mask=winners)
    return aggregate(spec, adjacency, lhs, rhs, find_winners=False, mask=winners)[0]


def softmax(adjacency: Adjacency, values: Tensor, gradient: Tensor | None = None) -> Tensor:
    """The softmax of ``values``, or with ``gradient`` the backward pass from that output."""
    values = with_dense_rows(values, keep_broadcast=False)
    second = values if gradient is None else with_dense_rows(gradient, keep_broadcast=False)
    out = memory.empty(values.shape, values.dtype, values)
    call, order, row, itemsize = Call(), Walk(adjacency, "v"), values.shape[1:], out.itemsize
    call.a = a = _rows(order, "e", values)
    call.b = b = _rows(order, "e", second)
    plan = plan_lanes(row, (row, row, (), row), (_alignment(a, itemsize), _alignment(b, itemsize)))
    states = memory.scratch(adjacency.num_edges, 2 * plan.layout.width, _wide(out.dtype), out)
    call.out, call.layout = _rows(order, "e", out), plan.layout
    call.chunk_values = memory.address(states)
    scan, merge, finish = variants.softmax(out.dtype, plan.pack, gradient is not None)
    launch_on_chunks(out.device, call, order, plan.group, scan, merge, finish)
    return out
