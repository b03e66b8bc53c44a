"""Launches fused attention and its two backward passes. Nothing here waits for the device."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import OTHER_END, End, computed_type
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.arguments import AttentionCall, DropoutCall, GradientCall, packer
from mpkernels._backends.cuda.heads import Fragment, heads_of
from mpkernels._backends.cuda.launch import grid_for, launch, launch_on_chunks
from mpkernels._backends.cuda.memory import address
from mpkernels._backends.edges import Topology
from mpkernels._tensors import with_dense_rows

_STATS_NUMBERS = 4  # BackwardStats of attention_backward.cuh
_ABSENT = 0, 0, 0  # an EdgeField

_pack, _pack_gradients = packer(AttentionCall), packer(GradientCall)
_computed_type = cache(computed_type)

_Field = tuple[int, int]
"""A ``NodeField``: an address, and the bytes from one row to the next."""


def attend(
    spec: Attention, edges: Topology, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result, and each destination's row max and inverse sum of exponentials."""
    problem = _Problem(spec, inputs, seed)
    (heads, _, width), dtype, rows = problem.sizes, problem.dtype, edges.count("v")
    wide = _computed_type(dtype)
    out = memory.empty((rows, heads, width), dtype, edges)
    state = memory.empty((rows, 2, heads), wide, edges)
    grid = grid_for(edges.order("v"), problem.heads.group)
    # The chunks' sums, and then their states.
    scratch = memory.scratch(grid.cuts, heads * (width + 2), wide, edges)
    sums = address(scratch)
    states = sums + 2 * grid.cuts * heads * width * wide.itemsize
    nodes = *problem.q, *problem.k, *problem.v, out.data_ptr(), heads * width * dtype.itemsize
    fields = problem.packed(grid.indices["u"], nodes, state, 0, sums, states)
    kernels = variants.attention(dtype, spec.score, problem.heads, problem.tied)
    launch_on_chunks(edges.device, grid, fields, *kernels)
    return out, state


def attend_backward(
    spec: Attention,
    edges: Topology,
    inputs: Inputs,
    seed: Tensor | None,
    out: Tensor,
    state: Tensor,
    grad: Tensor,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """The gradients of those inputs that are wanted."""
    problem = _Problem(spec, inputs, seed)
    (heads, key_width, value_width), dtype = problem.sizes, problem.dtype
    wide, state = _computed_type(dtype), state.contiguous()
    result, upstream = (
        problem.aligned(with_dense_rows(field, keep_broadcast=False), problem.heads.value)
        for field in (out, grad)
    )
    dq, dk, dv, dvector, dbias, dweight = found = [
        memory.empty(field.shape, field.dtype, edges) if field is not None and needed else None
        for field, needed in zip(inputs, wanted, strict=True)
    ]
    stats = None
    if dk is not None or dv is not None or dvector is not None:
        stats = memory.empty((edges.count("v"), heads, _STATS_NUMBERS), wide, edges)

    def run(
        end: End, own: Sequence[_Field], other: Sequence[_Field], *gradients: Tensor | None
    ) -> Tensor | None:
        """One pass, given each end's keys and values. Returns its part of the vector's gradient."""
        grid, terms = grid_for(edges.order(end), problem.heads.group), None
        if dvector is not None:
            terms = memory.empty((edges.count(end), heads, key_width), wide, edges)
        key_sums = value_sums = None
        if gradients[0] is not None or terms is not None:
            key_sums = memory.scratch(grid.cuts, heads * key_width, wide, edges)
        if gradients[1] is not None:
            value_sums = memory.scratch(grid.cuts, heads * value_width, wide, edges)
        neighbours, nodes = grid.indices[OTHER_END[end]], (*own[0], *other[0], *other[1], *result)
        fields = problem.packed(neighbours, nodes, state, address(key_sums), address(value_sums), 0)
        stats_field = address(stats), heads * _STATS_NUMBERS * wide.itemsize
        fields += _pack_gradients(*own[1], *stats_field, *map(address, gradients), address(terms))
        scan, merge = variants.attention_backward(
            dtype, spec.score, problem.heads, problem.tied and end == "v", end == "u"
        )
        has_sums = key_sums is not None or value_sums is not None
        launch_on_chunks(edges.device, grid, fields, scan, merge if has_sums else None)
        return None if terms is None else terms.sum(0)

    destinations, sources = (problem.q, upstream), (problem.k, problem.v)
    of_destinations = run("v", destinations, sources, dq, None, dbias, dweight)
    if stats is not None:
        of_sources = run("u", sources, destinations, dk, dv, None, None)
        if dvector is not None:
            assert of_destinations is not None and of_sources is not None
            torch.add(of_destinations, of_sources, out=dvector)
    return found


def dropout_scales(
    spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
) -> Tensor:
    """What the fused kernels multiply each weight by, given this seed."""
    out = memory.empty((edges, heads), dtype, seed)
    call = DropoutCall(_dropout(spec, seed), out.data_ptr(), edges, heads)
    launch(out.device, variants.dropout_scales(dtype), edges * heads, bytes(call))
    return out


class _Problem:
    """The inputs' addresses, and all else that the forward and backward passes have in common."""

    __slots__ = ("_extras", "_kept", "_settings", "dtype", "heads", "k", "q", "sizes", "tied", "v")

    def __init__(self, spec: Attention, inputs: Inputs, seed: Tensor | None) -> None:
        q, k, v, vector, bias, weight = inputs.readable()
        self._kept = [bias, weight]  # alive until the launch, with all that ``aligned`` gives
        (_, heads, key_width), dtype, width = q.shape, v.dtype, v.shape[2]
        self.sizes, self.dtype = (heads, key_width, width), dtype
        key, value, _ = self.heads = heads_of(heads, key_width, width, dtype.itemsize)
        self.q, self.k = self.aligned(q, key), self.aligned(k, key)
        self.v = self.k if v is k else self.aligned(v, value)
        self.tied = self.k == self.v and key == value
        self._extras = (
            *(_ABSENT if bias is None else _edge_field(bias)),
            *(_ABSENT if weight is None else _edge_field(weight)),
            0 if vector is None else self.aligned(vector, key)[0],
        )
        self._settings = *_dropout(spec, seed), spec.scale, spec.slope

    def aligned(self, field: Tensor, fragment: Fragment) -> _Field:
        """Copies misaligned rows, since narrower loads would change the order of a score's sum.

        Every pass must use one order, even if a saved tensor comes back at another address.
        """
        itemsize = self.dtype.itemsize
        first, row_bytes = field.data_ptr(), field.stride()[0] * itemsize
        if (first | row_bytes) % (fragment.pack * itemsize) or row_bytes >= 2**32:
            field = field.clone(memory_format=torch.contiguous_format)
            first, row_bytes = field.data_ptr(), field.stride()[0] * itemsize
        self._kept.append(field)
        return first, row_bytes

    def packed(self, neighbours: int, nodes: Sequence[int], state: Tensor, *chunks: int) -> bytes:
        """An ``AttentionCall``. ``nodes`` are its four node fields, flattened."""
        buffers = state.data_ptr(), *chunks
        return _pack(neighbours, *self.sizes, *nodes, *self._extras, *buffers, *self._settings)


def _edge_field(field: Tensor) -> tuple[int, int, int]:
    return field.data_ptr(), field.stride()[0], int(field.shape[1] > 1)


def _dropout(spec: Attention, seed: Tensor | None) -> tuple[int, int, float]:
    return (0, 0, 1.0) if seed is None else (seed.data_ptr(), spec.threshold(), spec.kept_scale())
