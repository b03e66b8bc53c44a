"""Fused attention: one pass over the edges forward, and one in each direction backward."""

from collections.abc import Sequence
from typing import Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import End, computed_type
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.edges import EdgeOrder, Operand, Topology
from mpkernels._tensors import with_dense_rows


def attend(
    spec: Attention, edges: Topology, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    inputs = inputs.readable()
    (rows, heads, _), dtype = inputs.q.shape, inputs.q.dtype
    out = empty((rows, *inputs.v.shape[1:]), dtype)
    state = empty((rows, 2, heads), computed_type(dtype))
    order = edges.order("v", _gathered(inputs))
    found = as_found_by(order, spec, inputs, seed)
    _plan(spec, dtype).forward(found, order.operand("v", out), state, threads())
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
    (rows, heads, _), dtype = inputs.q.shape, inputs.q.dtype
    wants_q, wants_k, _, wants_vector, *_ = wanted
    # The vector's gradient comes with those of q and k.
    needed = wants_q or wants_vector, wants_k or wants_vector, *wanted[2:]
    dq, dk, dv, dvector, dbias, dweight = (
        empty(field.shape, dtype) if field is not None and is_needed else None
        for field, is_needed in zip(inputs, needed, strict=True)
    )
    vector_sum = None if dvector is None else empty(dvector.shape, torch.float64).zero_()
    inputs, plan = inputs.readable(), _plan(spec, dtype)
    out, grad = (with_dense_rows(field, keep_broadcast=False) for field in (out, grad))
    state, statistics = state.contiguous(), empty((rows, 4 * heads), state.dtype)

    by_source = not (dk is None and dv is None)
    # The pass by source can spare the other most of its work.
    hands_over = by_source and dq is not None and _has_room_for_scores(edges, inputs)
    dscores = empty((edges.num_edges, heads), state.dtype) if hands_over else None

    def run(end: End, *gradients: Tensor | None) -> None:
        order = edges.order(end, gathered)
        fields = grad, statistics, *gradients, dscores
        operands = map(order.operand, ("v", "v", end, *"ueee"), fields)
        plan.backward(as_found_by(order, spec, inputs, seed), *operands, vector_sum, threads())

    # The vector's gradient is summed over the rows, so its last bits depend on their order.
    gathered = _gathered(inputs) if dvector is None else 0
    order = edges.order("v", gathered)
    results = order.operand("v", out), order.operand("v", grad)
    plan.prepare(as_found_by(order, spec, inputs, seed), *results, state, statistics, threads())
    if by_source:
        run("u", dk, dv, dbias, dweight)
        if dq is not None:
            run("v", dq, None, None, None)
    else:
        run("v", dq, None, dbias, dweight)
    if dvector is not None and vector_sum is not None:
        dvector.copy_(vector_sum)
    return [dq if wants_q else None, dk if wants_k else None, dv, dvector, dbias, dweight]


def dropout_scales(
    spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
) -> Tensor:
    kept = empty((edges, heads), torch.uint8)
    native.draw_dropout(int(seed), spec.threshold(), edges, heads, kept, threads())
    return kept.to(dtype).mul_(spec.kept_scale())


def _has_room_for_scores(edges: Topology, inputs: Inputs) -> bool:
    """Whether a number for each edge and head fits in the size of the nodes' fields and gradients.

    So a backward pass never takes memory in proportion to the degree.
    """
    (rows, _, score_width), (sources, _, value_width) = inputs.q.shape, inputs.v.shape
    room = 2 * (rows + sources) * (score_width + value_width) * inputs.v.itemsize
    return edges.num_edges * computed_type(inputs.v.dtype).itemsize <= room


def _gathered(inputs: Inputs) -> int:
    _, heads, value_width = inputs.v.shape
    return heads * (inputs.k.shape[2] + value_width) * inputs.v.itemsize


def _plan(spec: Attention, dtype: torch.dtype) -> Any:
    return native.AttentionPlan(runtime.isa, DTYPES[dtype], native.Score[spec.score])


def as_found_by(order: EdgeOrder, spec: Attention, inputs: Inputs, seed: Tensor | None) -> Any:
    """The ``Attention`` of attention_call.h."""

    def by_head(field: Tensor | None) -> tuple[Operand, int]:
        return order.operand("e", field), int(field is not None and field.shape[1] > 1)

    return (
        order.rows,
        order.indices["e"],
        order.end == "u",
        *inputs.q.shape[1:],
        inputs.v.shape[2],
        order.operand("v", inputs.q),
        order.operand("u", inputs.k),
        order.operand("u", inputs.v),
        inputs.vector,
        by_head(inputs.bias),
        by_head(inputs.weight),
        spec.scale,
        spec.slope,
        spec.kept_scale(),
        0 if seed is None else int(seed),
        spec.threshold(),
    )
