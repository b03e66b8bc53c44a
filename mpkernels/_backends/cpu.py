"""The CPU back end: hands addresses and strides to the native kernels."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import (
    KERNEL_TYPES,
    Contraction,
    Shape,
    check_memory,
    with_dense_rows,
)
from mpkernels._errors import DGLError

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency, End

# An address, the address of an index, the strides by edge and by row, and a size: see operand.h.
_Operand = tuple[int, int, int, int, int]

_CPU = torch.device("cpu")
_DTYPES = {dtype: native.DType[str(dtype).removeprefix("torch.")] for dtype in KERNEL_TYPES}
_INSTRUCTION_SETS = {isa.name: isa for isa in native.instruction_sets()}
_HUGE_OUTPUT_BYTES = 4 << 20
_forked = False


def instruction_sets() -> list[str]:
    """The builds of the kernels that this processor runs, best first."""
    return list(_INSTRUCTION_SETS)


def use(name: str) -> None:
    global _isa
    if name not in _INSTRUCTION_SETS:
        raise DGLError(f"MPKERNELS_ISA must be one of {instruction_sets()} here, not {name!r}")
    _isa = _INSTRUCTION_SETS[name]


def _note_fork() -> None:
    """A forked child inherits OpenMP's pool without its threads, and would wait for them."""
    global _forked
    _forked = True
    torch.set_num_threads(1)  # Checking ids and copying strided inputs is torch's work.


def _threads() -> int:
    return 1 if _forked else torch.get_num_threads()


_isa: Any
use(os.environ.get("MPKERNELS_ISA") or instruction_sets()[0])
os.register_at_fork(after_in_child=_note_fork)


def _empty(shape: Shape, dtype: torch.dtype) -> Tensor:
    tensor = torch.empty(shape, dtype=dtype, device=_CPU)
    if type(tensor) is not Tensor:  # under a mode that fakes its tensors
        check_memory(tensor)
    if tensor.nbytes >= _HUGE_OUTPUT_BYTES:
        native.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


class _Walk:
    """An order in which to visit the edges: by the node at one end, or else as they are stored."""

    __slots__ = ("end", "indices", "rows")

    def __init__(self, adjacency: Adjacency, end: End | None) -> None:
        self.end = end
        if end is None:
            self.rows = (0, 0, adjacency.num_edges)
            self.indices = {"u": adjacency.src.data_ptr(), "v": adjacency.dst.data_ptr(), "e": 0}
        else:
            offsets, neighbours, edge_ids = adjacency.csr(end)
            self.rows = (offsets.data_ptr(), adjacency.count(end), adjacency.num_edges)
            nodes = neighbours.data_ptr()
            self.indices = {"u": nodes, "v": nodes, "e": edge_ids.data_ptr()}

    def operand(self, side: str, tensor: Tensor) -> _Operand:
        stride = tensor.stride(0)
        by_edge, by_row = (0, stride) if side == self.end else (stride, 0)
        return tensor.data_ptr(), self.indices[side], by_edge, by_row, tensor.nbytes

    def operands(self, spec: Contraction, lhs: Tensor, rhs: Tensor) -> tuple[_Operand, _Operand]:
        return self.operand(spec.lhs.side, lhs), self.operand(spec.rhs.side, rhs)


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
        isa, _DTYPES[dtype], spec.op, reducer, shapes, *by_row, finds_winners
    )


@lru_cache(maxsize=64)
def _route_plan(dtype: torch.dtype, wide: bool, op: str, winners: Shape, *shapes: Shape) -> Any:
    return native.RoutePlan(_DTYPES[dtype], wide, op, shapes, winners)


def _shapes(spec: Contraction, lhs: Tensor, rhs: Tensor) -> tuple[Shape, ...]:
    return spec.terms, lhs.shape[1:], rhs.shape[1:], spec.out.shape


def _readable(lhs: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor]:
    first = with_dense_rows(lhs)
    return first, first if rhs is lhs else with_dense_rows(rhs)


def _edgewise_order(spec: Contraction, adjacency: Adjacency) -> End | None:
    """Node by node, a dot product gathers one row for each edge instead of two."""
    gathers_twice = {spec.lhs.side, spec.rhs.side} == {"u", "v"}
    return adjacency.pairing_order() if gathers_twice and spec.out.shape != spec.terms else None


def edgewise(spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor) -> Tensor:
    lhs, rhs = _readable(lhs, rhs)
    out = _empty((adjacency.num_edges, *spec.out.shape), lhs.dtype)
    walk = _Walk(adjacency, _edgewise_order(spec, adjacency))
    plan = _plan(_isa, spec, lhs.dtype, walk.end, False, *_shapes(spec, lhs, rhs))
    plan.run(walk.rows, *walk.operands(spec, lhs, rhs), walk.operand("e", out), 0, _threads())
    return out


def aggregate(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, find_winners: bool
) -> tuple[Tensor, Tensor | None]:
    """The result, in float64 for a mean of integers, and winners that only ``route`` reads."""
    lhs, rhs = _readable(lhs, rhs)
    end = spec.out.side
    assert end != "e"
    shape = (adjacency.count(end), *spec.out.shape)
    averages_integers = spec.reducer == "mean" and not lhs.is_floating_point()
    out = _empty(shape, torch.float64 if averages_integers else lhs.dtype)
    winners = _empty(shape, torch.int32) if find_winners else None
    walk = _Walk(adjacency, end)
    plan = _plan(_isa, spec, lhs.dtype, end, find_winners, *_shapes(spec, lhs, rhs))
    plan.run(
        walk.rows,
        *walk.operands(spec, lhs, rhs),
        walk.operand(end, out),
        0 if winners is None else winners.data_ptr(),
        _threads(),
    )
    return out, winners


def route(
    spec: Contraction, adjacency: Adjacency, lhs: Tensor, rhs: Tensor, winners: Tensor
) -> Tensor:
    """The sum of only those terms whose edge is the winner at its destination."""
    lhs, rhs = _readable(lhs, rhs)
    side = spec.out.side
    sums = side == "u" or spec.out.shape != spec.terms
    dtype = torch.promote_types(lhs.dtype, torch.float32) if sums else lhs.dtype
    out = _empty((adjacency.count(side), *spec.out.shape), dtype).zero_()
    walk = _Walk(adjacency, "v")
    plan = _route_plan(lhs.dtype, sums, spec.op, winners.shape[1:], *_shapes(spec, lhs, rhs))
    plan.run(
        walk.rows,
        *walk.operands(spec, lhs, rhs),
        walk.operand(side, out),
        winners.data_ptr(),
        side == "u",
        _threads(),
    )
    return out.to(lhs.dtype)


def softmax(adjacency: Adjacency, values: Tensor, gradient: Tensor | None = None) -> Tensor:
    """The softmax of ``values``; or, given its output and that one's gradient, the scores'."""
    values = with_dense_rows(values, keep_broadcast=False)
    if gradient is not None:
        gradient = with_dense_rows(gradient, keep_broadcast=False)
    out = _empty(values.shape, values.dtype)
    walk = _Walk(adjacency, "v")
    native.softmax(
        _isa,
        _DTYPES[values.dtype],
        walk.rows,
        math.prod(values.shape[1:]),
        walk.operand("e", values),
        (0, 0, 0, 0, 0) if gradient is None else walk.operand("e", gradient),
        walk.operand("e", out),
        _threads(),
    )
    return out


def sort_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """The offsets, neighbours and edge ids of the CSR that has these edges in a stable order."""
    num_edges = rows.shape[0]
    offsets = _empty((num_rows + 1,), torch.int64)
    csr = offsets, _empty((num_edges,), torch.int32), _empty((num_edges,), torch.int32)
    native.sort_edges(
        rows.data_ptr(), neighbours.data_ptr(), num_edges, num_rows, *map(Tensor.data_ptr, csr)
    )
    return csr


def concat_shifted(parts: Sequence[Tensor], lengths: list[int], steps: list[int]) -> Tensor:
    """The first ``lengths[i]`` of each part, plus ``sum(steps[:i])``, one after another.

    The parts are contiguous, and all int32 or all int64.
    """
    out = _empty((sum(lengths),), parts[0].dtype)
    addresses = list(map(Tensor.data_ptr, parts))
    native.concat_shifted(addresses, lengths, steps, out.data_ptr(), out.dtype == torch.int64)
    return out
