"""Launches fused attention and its two backward passes. Nothing here waits for the device."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import End, computed_type, with_dense_rows
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.call import Work, address, launch
from mpkernels._backends.cuda.heads import Share, heads_of
from mpkernels._backends.walk import Walk

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency

# AttentionCall of heads.cuh, what GradientCall adds to it, and DropoutCall.
_ATTENTION, _GRADIENT, _DROPOUT = (struct.Struct(text) for text in ("25q3d", "9q", "2qd3q"))
_SUMMARY_NUMBERS = 4  # Summary of attention_backward.cuh


def attend(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result, and each destination's peaks and inverse totals."""
    problem = _Problem(spec, adjacency, inputs, seed)
    q, k, v = problem.inputs[:3]
    rows, heads, _ = q.shape
    out = memory.empty((rows, *v.shape[1:]), v.dtype, v)
    state = memory.empty((rows, 2, heads), problem.wide, v)
    pieces = None, problem.scratch(v.shape[2]), problem.scratch(2)
    work = problem.work("v", (q, k, v, out), state, pieces)
    scan, merge = variants.attention(v.dtype, spec.score, problem.heads, problem.tied)
    work.launch_on_pieces(scan)
    if work.cuts:
        work.launch_on_cuts(merge)
    return out, state


def attend_backward(
    spec: Attention,
    adjacency: Adjacency,
    inputs: Inputs,
    seed: Tensor | None,
    out: Tensor,
    state: Tensor,
    grad: Tensor,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """The gradients of those inputs that are wanted."""
    problem = _Problem(spec, adjacency, inputs, seed)
    q, k, v = problem.inputs[:3]
    out, grad = (
        _aligned(with_dense_rows(field, keep_broadcast=False), problem.heads.value)
        for field in (out, grad)
    )
    state = state.contiguous()
    dq, dk, dv, dvector, dbias, dweight = found = [
        memory.empty(field.shape, field.dtype, v) if field is not None and needed else None
        for field, needed in zip(inputs, wanted, strict=True)
    ]
    summaries = None
    if dk is not None or dv is not None or dvector is not None:
        summaries = memory.empty((*q.shape[:2], _SUMMARY_NUMBERS), problem.wide, v)

    def run(
        end: End,
        own: tuple[Tensor, Tensor],
        other: tuple[Tensor, Tensor],
        *gradients: Tensor | None,
    ) -> Tensor | None:
        """One pass, from keys and values. It returns this end's part of the vector's gradient."""
        keys, values = own
        terms = None if dvector is None else memory.empty(keys.shape, problem.wide, v)
        pieces = (
            None if gradients[0] is None and terms is None else problem.scratch(keys.shape[2]),
            None if gradients[1] is None else problem.scratch(values.shape[2]),
            None,
        )
        more = _GRADIENT.pack(
            *_node_field(values), *_node_field(summaries), *map(address, (*gradients, terms))
        )
        work = problem.work(end, (keys, *other, out), state, pieces, more)
        scan, merge = variants.attention_backward(
            v.dtype, spec.score, problem.heads, problem.tied and end == "v", end == "u"
        )
        work.launch_on_pieces(scan)
        if any(piece is not None for piece in pieces):
            work.launch_on_cuts(merge)
        return None if terms is None else terms.sum(0)

    of_destinations = run("v", (q, grad), (k, v), dq, None, dbias, dweight)
    if summaries is not None:
        of_sources = run("u", (k, v), (q, grad), dk, dv, None, None)
        if dvector is not None:
            assert of_destinations is not None and of_sources is not None
            torch.add(of_destinations, of_sources, out=dvector)
    return found


def dropout_scales(
    spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
) -> Tensor:
    """What the fused kernels multiply each weight by, given this seed."""
    out = memory.empty((edges, heads), dtype, seed)
    arguments = _DROPOUT.pack(*_draws(spec, seed), out.data_ptr(), edges, heads)
    launch(out.device, variants.dropout_scales(dtype), edges * heads, arguments)
    return out


class _Problem:
    """What is the same in every pass."""

    __slots__ = ("_adjacency", "_seed", "_spec", "heads", "inputs", "tied", "wide")

    def __init__(
        self, spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
    ) -> None:
        self._spec, self._adjacency, self._seed = spec, adjacency, seed
        q, k, v, vector, bias, weight = inputs.readable()
        self.heads = heads_of(*q.shape[1:], v.shape[2], v.itemsize)
        key, value = self.heads.key, self.heads.value
        self.tied = key == value and _node_field(k) == _node_field(v)
        q, k = _aligned(q, key), _aligned(k, key)
        v = k if self.tied else _aligned(v, value)
        vector = None if vector is None else _aligned(vector, key)
        self.inputs, self.wide = Inputs(q, k, v, vector, bias, weight), computed_type(v.dtype)

    def scratch(self, width: int) -> Tensor | None:
        """So many numbers for each head of each of the hubs' pieces."""
        q = self.inputs.q
        return memory.scratch(self._adjacency.num_edges, q.shape[1] * width, self.wide, q)

    def work(
        self,
        end: End,
        nodes: tuple[Tensor, ...],
        state: Tensor,
        pieces: tuple[Tensor | None, ...],
        more: bytes = b"",
    ) -> Work:
        q, _, v, vector, bias, weight = self.inputs
        walk = Walk(self._adjacency, end)
        fields = _ATTENTION.pack(
            walk.indices[end],
            *q.shape[1:],
            v.shape[2],
            *(number for field in nodes for number in _node_field(field)),
            *_edge_field(bias),
            *_edge_field(weight),
            *map(address, (vector, state, *pieces)),
            *_draws(self._spec, self._seed),
            self._spec.scale,
            self._spec.slope,
        )
        return Work(v.device, walk, self.heads.group, fields + more)


def _aligned(field: Tensor, share: Share) -> Tensor:
    """Narrower loads would sum a score in another order, and a saved tensor may come back moved."""
    first, row_bytes = _node_field(field)
    if (first | row_bytes) % (share.pack * field.itemsize) or row_bytes >= 2**32:
        return field.clone(memory_format=torch.contiguous_format)
    return field


def _node_field(field: Tensor | None) -> tuple[int, int]:
    return (0, 0) if field is None else (field.data_ptr(), field.stride(0) * field.itemsize)


def _edge_field(field: Tensor | None) -> tuple[int, int, int]:
    return (
        (0, 0, 0) if field is None else (field.data_ptr(), field.stride(0), int(field.shape[1] > 1))
    )


def _draws(spec: Attention, seed: Tensor | None) -> tuple[int, int, float]:
    return (0, 0, 1.0) if seed is None else (seed.data_ptr(), spec.threshold(), spec.kept_scale())
