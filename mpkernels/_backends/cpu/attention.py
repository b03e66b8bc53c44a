"""Fused attention: one pass over the edges forward, and one in each direction backward."""

from collections.abc import Sequence

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import computed_type
from mpkernels._backends.cpu.attention_call import Call
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.edges import Topology


def attend(
    spec: Attention, edges: Topology, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    inputs = inputs.readable()
    (rows, heads, _), dtype = inputs.q.shape, inputs.q.dtype
    out = empty((rows, *inputs.v.shape[1:]), dtype)
    state = empty((rows, 2, heads), computed_type(dtype))
    Call(spec, inputs, seed).forward(edges.order("v", _gathered(inputs)), out, state)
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
    q, k, v, _, bias, weight = inputs
    wants_q, wants_k, wants_v, wants_vector, wants_bias, wants_weight = wanted
    call = Call(spec, inputs.readable(), seed)
    call.prepare(edges.order("v"), out, grad, state.contiguous())

    # The vector's gradient comes with those of q and k. It is summed over the rows, so its last
    # bits depend on their order.
    dvector = empty(q.shape[1:], torch.float64).zero_() if wants_vector else None
    gathered = 0 if wants_vector else _gathered(inputs)
    dq = _room_for(q, wants_q or wants_vector)
    dbias, dweight = _room_for(bias, wants_bias), _room_for(weight, wants_weight)
    if wants_q or wants_vector or wants_bias or wants_weight:
        order = edges.order("v", gathered)
        call.backward(order, own=dq, bias=dbias, weight=dweight, vector=dvector)

    # These take the place of the packed sources, which the first pass has freed.
    dk, dv = _room_for(k, wants_k or wants_vector), _room_for(v, wants_v)
    if wants_k or wants_vector or wants_v:
        call.backward(edges.order("u", gathered), own=dk, values=dv, vector=dvector)
    dvector = None if dvector is None else dvector.to(q.dtype)
    return [dq if wants_q else None, dk if wants_k else None, dv, dvector, dbias, dweight]


def dropout_scales(
    spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
) -> Tensor:
    kept = empty((edges, heads), torch.uint8)
    native.draw_dropout(int(seed), spec.threshold(), edges, heads, kept, threads())
    return kept.to(dtype).mul_(spec.kept_scale())


def _room_for(field: Tensor | None, is_wanted: bool) -> Tensor | None:
    return empty(field.shape, field.dtype) if is_wanted and field is not None else None


def _gathered(inputs: Inputs) -> int:
    _, heads, value_width = inputs.v.shape
    return heads * (inputs.k.shape[2] + value_width) * inputs.v.itemsize
