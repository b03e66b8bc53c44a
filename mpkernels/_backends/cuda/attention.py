"""Launches fused attention and its two backward passes. Nothing here waits for the device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import End, computed_type
from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.arguments import AttentionCall, DropoutCall, GradientCall
from mpkernels._backends.cuda.heads import Fragment, heads_of
from mpkernels._backends.cuda.launch import launch, launch_on_chunks
from mpkernels._backends.cuda.memory import address
from mpkernels._backends.cuda.source import Kernel
from mpkernels._backends.edges import Topology
from mpkernels._tensors import with_dense_rows

_STATS_NUMBERS = 4  # BackwardStats of attention_backward.cuh


def attend(
    spec: Attention, edges: Topology, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result, and each destination's row max and inverse sum of exponentials."""
    problem = _Problem(spec, edges, inputs, seed)
    q, k, v = problem.inputs[:3]
    rows, heads, _ = q.shape
    out = memory.empty((rows, *v.shape[1:]), v.dtype, v)
    state = memory.empty((rows, 2, heads), problem.wide, v)
    sums, states = problem.scratch(v.shape[2]), problem.scratch(2)
    call = AttentionCall(state=state.data_ptr())
    call.chunk_values, call.chunk_states = address(sums), address(states)
    kernels = variants.attention(v.dtype, spec.score, problem.heads, problem.tied)
    problem.launch(call, "v", (q, k, v, out), kernels)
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
    problem = _Problem(spec, edges, inputs, seed)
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
    stats = None
    if dk is not None or dv is not None or dvector is not None:
        stats = memory.empty((*q.shape[:2], _STATS_NUMBERS), problem.wide, v)

    def run(
        call: GradientCall, end: End, own: tuple[Tensor, Tensor], other: tuple[Tensor, Tensor]
    ) -> Tensor | None:
        """One pass, given each end's keys and values. Returns its part of the vector's gradient."""
        keys, values = own
        terms = None if dvector is None else memory.empty(keys.shape, problem.wide, v)
        call.own_values, call.vector_terms = _node_field(values), address(terms)
        call.state, call.stats = state.data_ptr(), (0, 0) if stats is None else _node_field(stats)
        sums_keys = call.key_gradient or call.vector_terms
        key_sums = problem.scratch(keys.shape[2]) if sums_keys else None
        value_sums = problem.scratch(values.shape[2]) if call.value_gradient else None
        call.chunk_keys, call.chunk_values = address(key_sums), address(value_sums)
        scan, merge = variants.attention_backward(
            v.dtype, spec.score, problem.heads, problem.tied and end == "v", end == "u"
        )
        kernels = [scan] if key_sums is None and value_sums is None else [scan, merge]
        problem.launch(call, end, (keys, *other, out), kernels)
        return None if terms is None else terms.sum(0)

    call = GradientCall(
        key_gradient=address(dq), bias_gradient=address(dbias), weight_gradient=address(dweight)
    )
    of_destinations = run(call, "v", (q, grad), (k, v))
    if stats is not None:
        call = GradientCall(key_gradient=address(dk), value_gradient=address(dv))
        of_sources = run(call, "u", (k, v), (q, grad))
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
    """The aligned inputs, and all else that the forward and backward passes have in common."""

    __slots__ = ("_edges", "_seed", "_spec", "heads", "inputs", "tied", "wide")

    def __init__(
        self, spec: Attention, edges: Topology, inputs: Inputs, seed: Tensor | None
    ) -> None:
        self._spec, self._edges, self._seed = spec, edges, seed
        q, k, v, vector, bias, weight = inputs.readable()
        self.heads = heads_of(*q.shape[1:], v.shape[2], v.itemsize)
        key, value = self.heads.key, self.heads.value
        self.tied = key == value and _node_field(k) == _node_field(v)
        q, k = _aligned(q, key), _aligned(k, key)
        v = k if self.tied else _aligned(v, value)
        vector = None if vector is None else _aligned(vector, key)
        self.inputs, self.wide = Inputs(q, k, v, vector, bias, weight), computed_type(v.dtype)

    def scratch(self, width: int) -> Tensor | None:
        """Room for the partial results of hubs' chunks, with ``width`` numbers for each head."""
        q = self.inputs.q
        return memory.scratch(self._edges.num_edges, q.shape[1] * width, self.wide, q)

    def launch(
        self, call: AttentionCall, end: End, nodes: Sequence[Tensor], kernels: Sequence[Kernel]
    ) -> None:
        """Fills in the fields that every pass has, and runs over the CSR of ``end``."""
        q, _, v, vector, bias, weight = self.inputs
        spec, order = self._spec, self._edges.order(end)
        _, call.heads, call.key_width = q.shape
        call.value_width, call.vector = v.shape[2], address(vector)
        call.neighbours = address(order.indices[end])
        call.own_keys, call.other_keys, call.other_values, call.out = map(_node_field, nodes)
        if bias is not None:
            call.bias = _edge_field(bias)
        if weight is not None:
            call.weight = _edge_field(weight)
        call.dropout, call.scale, call.slope = _dropout(spec, self._seed), spec.scale, spec.slope
        launch_on_chunks(v.device, call, order, self.heads.group, *kernels)


def _aligned(field: Tensor, fragment: Fragment) -> Tensor:
    """Copies misaligned rows, since narrower loads would change the order of a score's sum.

    Every pass must use one order, even if a saved tensor comes back at another address.
    """
    first, row_bytes = _node_field(field)
    if (first | row_bytes) % (fragment.pack * field.itemsize) or row_bytes >= 2**32:
        return field.clone(memory_format=torch.contiguous_format)
    return field


def _node_field(field: Tensor) -> tuple[int, int]:
    return field.data_ptr(), field.stride()[0] * field.itemsize


def _edge_field(field: Tensor) -> tuple[int, int, int]:
    return field.data_ptr(), field.stride()[0], int(field.shape[1] > 1)


def _dropout(spec: Attention, seed: Tensor | None) -> tuple[int, int, float]:
    return (0, 0, 1.0) if seed is None else (seed.data_ptr(), spec.threshold(), spec.kept_scale())
