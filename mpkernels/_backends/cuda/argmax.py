"""The derivatives of max and min, by whichever of two kernels moves fewer bytes."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from mpkernels._backends.contraction import Contraction, Side
from mpkernels._backends.cuda import kernels, memory, variants
from mpkernels._backends.cuda.arguments import ScatterCall
from mpkernels._backends.cuda.launch import launch
from mpkernels._backends.cuda.layout import LOAD_BYTES, bits_for, plan_lanes
from mpkernels._backends.edges import Topology

# In units of one term of a masked sum, which reads 8 bytes. A scattered term makes two passes of
# atomics on a 32-byte sector, and each result's sum of 16 bytes is cleared and read.
_TERM_COST, _RESULT_COST = 16, 4
_SUM_BYTES = 16  # FixedPointSum
_MAX_TERMS = 2**31  # in one sum, which leaves each 32 bits or more

_masked_plan = lru_cache(maxsize=256)(kernels.plan)


def scatter_argmax(
    spec: Contraction, edges: Topology, lhs: Tensor, rhs: Tensor, argmax: Tensor
) -> Tensor:
    if lhs.dtype is not torch.float64 and _is_worth_scattering(spec, edges):
        return _scatter(spec, edges, lhs, rhs, argmax)
    if argmax.data_ptr() % LOAD_BYTES:  # A hook on saved tensors may have moved it.
        argmax = argmax.clone()
    strides = lhs.stride()[0], rhs.stride()[0]
    run = _masked_plan(spec, lhs.dtype, strides, False, tuple(argmax.shape)[1:])
    return run(edges, lhs, rhs, argmax)[0]


def _is_worth_scattering(spec: Contraction, edges: Topology) -> bool:
    """It must cost less, and its sums must take under a byte for each element of each message."""
    width = math.prod(spec.terms)
    terms, masked_terms = edges.count("v") * width, edges.num_edges * width
    results = edges.count(spec.out.side) * math.prod(spec.out.shape)
    is_cheaper = _TERM_COST * terms + _RESULT_COST * results < masked_terms
    return is_cheaper and _SUM_BYTES * results < masked_terms and terms < _MAX_TERMS


def _scatter(
    spec: Contraction, edges: Topology, lhs: Tensor, rhs: Tensor, argmax: Tensor
) -> Tensor:
    """Sends each destination's terms straight to their argmax: see argmax.cuh."""
    nodes, order = edges.count("v"), edges.order(None)
    shapes = spec.lhs.shape, spec.rhs.shape, tuple(argmax.shape)[1:], spec.out.shape
    layout, group, *_ = plan_lanes(spec.terms, shapes, (1, 1), 1)
    out = memory.empty((edges.count(spec.out.side), *spec.out.shape), lhs.dtype, edges)
    sums = memory.empty((len(out), layout.width, 2), torch.int64, edges).zero_()

    def rows(side: Side, tensor: Tensor) -> tuple[int, int, int, int]:
        row_bytes = tensor.stride()[0] * tensor.itemsize
        if side == "v":
            return tensor.data_ptr(), 0, 0, row_bytes
        return tensor.data_ptr(), memory.address(order.indices[side]), row_bytes, 0

    call = ScatterCall(num_rows=nodes, num_edges=edges.num_edges, layout=layout)
    call.column_bits, call.depth_bits, call.columns, call.tiles = group
    call.a, call.b = rows(spec.lhs.side, lhs), rows(spec.rhs.side, rhs)
    call.out, call.argmax = rows(spec.out.side, sums), rows("v", argmax)
    call.result, call.size = out.data_ptr(), out.numel()
    call.precision = 63 - bits_for(nodes * layout.depth)
    threads, arguments = nodes * group.tiles << (group.column_bits + group.depth_bits), bytes(call)
    measure, add, finish = variants.scatter_argmax(lhs.dtype, spec.op)
    for kernel, count in (measure, threads), (add, threads), (finish, call.size):
        launch(edges.device, kernel, count, arguments)
    return out
