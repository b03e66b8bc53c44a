"""Allocates, picks a variant and launches. Nothing here waits for the device."""

from functools import partial

import torch
from torch import Tensor

from mpkernels._backends.contraction import Contraction
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.arguments import Call, RowAccessor
from mpkernels._backends.cuda.launch import launch_on_chunks
from mpkernels._backends.cuda.layout import LanePlan, plan_lanes
from mpkernels._backends.edges import EdgeOrder, Kernel, Topology
from mpkernels._tensors import with_dense_rows


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.itemsize == 2 else dtype


def _rows(order: EdgeOrder, side: str, tensor: Tensor) -> RowAccessor:
    _, index, edge_stride, row_stride, _ = order.operand(side, tensor)
    return RowAccessor(tensor.data_ptr(), memory.address(index), edge_stride, row_stride)


def _alignment(rows: RowAccessor, itemsize: int) -> int:
    """How many elements, of up to 16 bytes, every row is aligned to."""
    bits = (rows.data or 0) | (rows.edge_stride | rows.row_stride) * itemsize | 16
    return (bits & -bits) // itemsize


def _message_call(
    spec: Contraction, order: EdgeOrder, lhs: Tensor, rhs: Tensor, out: Tensor, mask: Tensor | None
) -> tuple[Call, LanePlan, str]:
    """The kernel's argument, how lanes divide a message, and the message's C++ type."""
    shapes = lhs.shape[1:], rhs.shape[1:], () if mask is None else mask.shape[1:], spec.out.shape
    call, itemsize = Call(), lhs.itemsize
    call.a = a = _rows(order, spec.lhs.side, lhs)
    call.b = b = _rows(order, spec.rhs.side, rhs)
    lanes = plan_lanes(spec.terms, shapes, (_alignment(a, itemsize), _alignment(b, itemsize)))
    call.out, call.layout = _rows(order, spec.out.side, out), lanes.layout
    if mask is not None:
        call.argmax = _rows(order, "v", mask)
    message = variants.message(
        lhs.dtype, spec.op, lanes.pack, lanes.dense, lanes.summing, mask is not None
    )
    return call, lanes, message


def plan(
    spec: Contraction, dtype: torch.dtype, strides: tuple[int, int], find_argmax: bool
) -> Kernel:
    """The variant depends on how the operands are aligned, so each call picks its own."""
    if spec.out.side == "e":
        return lambda edges, lhs, rhs: (_edgewise(spec, edges, lhs, rhs), None)
    return partial(_aggregate, spec, find_argmax=find_argmax)


def _edgewise(
    spec: Contraction, edges: Topology, lhs: Tensor, rhs: Tensor, mask: Tensor | None = None
) -> Tensor:
    out = memory.empty((edges.num_edges, *spec.out.shape), lhs.dtype, lhs)
    order = edges.order(edges.pairing_end() if spec.pairs_ends else None)
    call, lanes, message = _message_call(spec, order, lhs, rhs, out, mask)
    launch_on_chunks(out.device, call, order, lanes.group, variants.edgewise(message))
    return out


def _aggregate(
    spec: Contraction,
    edges: Topology,
    lhs: Tensor,
    rhs: Tensor,
    find_argmax: bool,
    mask: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The result, in float64 for a mean of integers, and the argmax as edge ids."""
    end = spec.out.side
    assert end != "e"
    shape = (edges.count(end), *spec.out.shape)
    out = memory.empty(shape, spec.result_type(lhs.dtype), lhs)
    order = edges.order(end)
    call, lanes, message = _message_call(spec, order, lhs, rhs, out, mask)
    num_edges, width = edges.num_edges, lanes.layout.width
    chunk_values = memory.scratch(num_edges, width, _wide(out.dtype), lhs)
    call.chunk_values, argmax = memory.address(chunk_values), None
    if find_argmax:
        argmax = memory.empty(shape, torch.int32, lhs)
        chunk_argmax = memory.scratch(num_edges, width, torch.int32, lhs)
        call.argmax, call.chunk_argmax = _rows(order, "v", argmax), memory.address(chunk_argmax)
    reduce, merge = variants.aggregate(message, out.dtype, spec.reducer)
    launch_on_chunks(out.device, call, order, lanes.group, reduce, merge)
    return out, argmax


def scatter_argmax(
    spec: Contraction, edges: Topology, lhs: Tensor, rhs: Tensor, argmax: Tensor
) -> Tensor:
    if spec.out.side == "e":
        return _edgewise(spec, edges, lhs, rhs, mask=argmax)
    return _aggregate(spec, edges, lhs, rhs, find_argmax=False, mask=argmax)[0]


def softmax(edges: Topology, values: Tensor, gradient: Tensor | None) -> Tensor:
    values = with_dense_rows(values, keep_broadcast=False)
    second = values if gradient is None else with_dense_rows(gradient, keep_broadcast=False)
    out = memory.empty(values.shape, values.dtype, values)
    call, order, row, itemsize = Call(), edges.order("v"), values.shape[1:], out.itemsize
    call.a = a = _rows(order, "e", values)
    call.b = b = _rows(order, "e", second)
    lanes = plan_lanes(row, (row, row, (), row), (_alignment(a, itemsize), _alignment(b, itemsize)))
    states = memory.scratch(edges.num_edges, 2 * lanes.layout.width, _wide(out.dtype), out)
    call.out, call.layout = _rows(order, "e", out), lanes.layout
    call.chunk_values = memory.address(states)
    scan, merge, finish = variants.softmax(out.dtype, lanes.pack, gradient is not None)
    launch_on_chunks(out.device, call, order, lanes.group, scan, merge, finish)
    return out
