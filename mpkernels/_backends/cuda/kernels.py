"""Contractions and the softmax: allocates, picks a variant and launches, with no wait."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._backends.contraction import Contraction, End, Shape, Slot
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.arguments import Call, packer
from mpkernels._backends.cuda.launch import grid_for, launch_on_chunks
from mpkernels._backends.cuda.layout import LOAD_BYTES, Group, plan_lanes
from mpkernels._backends.cuda.memory import address
from mpkernels._backends.cuda.source import Kernel
from mpkernels._backends.edges import Topology
from mpkernels._tensors import with_dense_rows

_pack = packer(Call, before="layout")


class _Variant(NamedTuple):
    """All of a contraction's launch that does not depend on the graph."""

    kernel: Kernel
    merge: Kernel | None
    group: Group
    layout: bytes
    strides: list[int]  # by edge and by row, for a, b, the output and the argmax


def plan(
    spec: Contraction,
    dtype: torch.dtype,
    strides: tuple[int, int],
    find_argmax: bool,
    mask_row: Shape | None = None,
) -> Callable[..., tuple[Tensor, Tensor | None]]:
    """An argmax holds edge ids. With a ``mask_row``, the kernel takes one that masks its terms."""
    lhs_side, rhs_side, (side, row) = spec.lhs.side, spec.rhs.side, spec.out
    result_type, pairs_ends, width = spec.result_type(dtype), spec.pairs_ends, math.prod(row)
    wide = _wide(result_type)
    variant_for = cache(partial(_variant, spec, dtype, strides, mask_row))

    def run(
        edges: Topology, lhs: Tensor, rhs: Tensor, argmax: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        end = side if side != "e" else edges.pairing_end() if pairs_ends else None
        a, b = lhs.data_ptr(), rhs.data_ptr()
        kernel, merge, group, layout, steps = variant_for(end, a % LOAD_BYTES, b % LOAD_BYTES)
        shape = edges.count(side), *row
        out = memory.empty(shape, result_type, edges)
        if find_argmax:
            argmax = memory.empty(shape, torch.int32, edges)
        grid = grid_for(edges.order(end), group)
        index, chunk_values, chunk_argmax = grid.indices, 0, 0
        if merge and grid.cuts:
            size = 2 * grid.cuts * width  # The argmax follows the values, in the same scratch.
            scratch = memory.empty((2 * size if find_argmax else size,), wide, edges)
            chunk_values = scratch.data_ptr()
            chunk_argmax = chunk_values + size * wide.itemsize if find_argmax else 0
        a_edge, a_row, b_edge, b_row, out_edge, out_row, argmax_edge, argmax_row = steps
        fields = _pack(
            a, index[lhs_side], a_edge, a_row,
            b, index[rhs_side], b_edge, b_row,
            out.data_ptr(), index[side], out_edge, out_row,
            0 if argmax is None else argmax.data_ptr(), index["v"], argmax_edge, argmax_row,
            chunk_values, chunk_argmax,
        )  # fmt: skip
        launch_on_chunks(edges.device, grid, fields + layout, kernel, merge)
        return out, argmax

    return run


def _variant(
    spec: Contraction,
    dtype: torch.dtype,
    strides: tuple[int, int],
    mask_row: Shape | None,
    end: End | None,
    *addresses: int,
) -> _Variant:
    row_bytes = [stride * dtype.itemsize for stride in strides]
    a, b = (_alignment(*pair, dtype.itemsize) for pair in zip(addresses, row_bytes, strict=True))
    shapes = spec.lhs.shape, spec.rhs.shape, mask_row or (), spec.out.shape
    lanes = plan_lanes(spec.terms, shapes, (a, b), LOAD_BYTES // dtype.itemsize)

    def access(slot: Slot, is_dense: bool, can_hold: bool) -> str:
        if is_dense:
            return "held" if can_hold and slot.side == end else "dense"
        return "scalar" if lanes.packs > 1 and math.prod(slot.shape) == 1 else "broadcast"

    argmax = Slot("v", spec.out.shape if mask_row is None else mask_row)
    can_hold = lanes.summing == "within_packs" and not lanes.loops
    accesses = (
        access(spec.lhs, lanes.dense[0], can_hold),
        "absent" if spec.op == "copy" else access(spec.rhs, lanes.dense[1], can_hold),
        "absent" if mask_row is None else access(argmax, lanes.dense[2], False),
    )
    message = variants.message(dtype, spec.op, accesses, lanes)
    kernels: tuple[Kernel, Kernel | None] = variants.edgewise(message), None
    if spec.out.side != "e":
        kernels = variants.aggregate(message, spec.result_type(dtype), spec.reducer)
    row_bytes += lanes.layout.width * dtype.itemsize, math.prod(argmax.shape) * torch.int32.itemsize
    sizes = zip((spec.lhs, spec.rhs, spec.out, argmax), row_bytes, strict=True)
    steps = [x for slot, size in sizes for x in ((0, size) if slot.side == end else (size, 0))]
    return _Variant(*kernels, lanes.group, bytes(lanes.layout), steps)


def softmax(edges: Topology, values: Tensor, gradient: Tensor | None) -> Tensor:
    values = with_dense_rows(values, keep_broadcast=False)
    second = values if gradient is None else with_dense_rows(gradient, keep_broadcast=False)
    out = memory.empty(values.shape, values.dtype, edges)
    row, itemsize = tuple(values.shape)[1:], out.itemsize
    a, a_step = values.data_ptr(), values.stride()[0] * itemsize
    b, b_step = second.data_ptr(), second.stride()[0] * itemsize
    aligned = _alignment(a, a_step, itemsize), _alignment(b, b_step, itemsize)
    lanes = plan_lanes(row, (row, row, (), row), aligned, 1)
    grid, width = grid_for(edges.order("v"), lanes.group), lanes.layout.width
    ids, states = grid.indices["e"], memory.scratch(grid.cuts, 2 * width, _wide(out.dtype), edges)
    fields = _pack(
        a, ids, a_step, 0,
        b, ids, b_step, 0,
        out.data_ptr(), ids, width * itemsize, 0,
        0, 0, 0, 0,
        address(states), 0,
    )  # fmt: skip
    kernels = variants.softmax(out.dtype, lanes.pack, gradient is not None)
    launch_on_chunks(edges.device, grid, fields + bytes(lanes.layout), *kernels)
    return out


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.itemsize == 2 else dtype


def _alignment(first: int, row_bytes: int, itemsize: int) -> int:
    """How many elements, of up to 16 bytes, every row is aligned to."""
    bits = first | row_bytes | LOAD_BYTES
    return (bits & -bits) // itemsize
