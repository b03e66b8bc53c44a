"""Fused attention: one pass over the edges forward, and one in each direction backward."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import computed_type
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.cpu.walk import ABSENT, HostWalk, Operand
from mpkernels._tensors import with_dense_rows

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency


def attend(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result, and the peak and the total of each destination's softmax."""
    inputs = inputs.readable()
    (rows, heads, _), dtype = inputs.q.shape, inputs.q.dtype
    out = empty((rows, *inputs.v.shape[1:]), dtype)
    state = empty((rows, 2, heads), computed_type(dtype))
    walk = HostWalk(adjacency, "v", _gathered(inputs))
    found = _as_found_by(walk, spec, inputs, seed)
    _plan(spec, dtype).forward(found, walk.operand("v", out), state.data_ptr(), threads())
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
    (rows, heads, _), dtype = inputs.q.shape, inputs.q.dtype
    # The vector's gradient comes with those of q and k.
    needed = (wanted[0] or wanted[3], wanted[1] or wanted[3], *wanted[2:])
    dq, dk, dv, dvector, dbias, dweight = (
        empty(field.shape, dtype) if field is not None and is_needed else None
        for field, is_needed in zip(inputs, needed, strict=True)
    )
    vector_sum = None if dvector is None else empty(dvector.shape, torch.float64).zero_()
    inputs, plan = inputs.readable(), _plan(spec, dtype)
    out, grad = (with_dense_rows(field, keep_broadcast=False) for field in (out, grad))
    state, notes = state.contiguous(), empty((rows, 3, heads), state.dtype)

    def run(walk: HostWalk, *gradients: tuple[str, Tensor | None]) -> None:
        plan.backward(
            _as_found_by(walk, spec, inputs, seed),
            walk.operand("v", grad),
            walk.operand("v", notes),
            *(_optional(walk, *gradient) for gradient in gradients),
            _address(vector_sum),
            threads(),
        )

    # The vector's gradient is summed over the rows, so its last bits depend on their order.
    gathered = _gathered(inputs) if dvector is None else 0
    walk = HostWalk(adjacency, "v", gathered)
    plan.prepare(
        _as_found_by(walk, spec, inputs, seed),
        walk.operand("v", out),
        walk.operand("v", grad),
        state.data_ptr(),
        notes.data_ptr(),
        threads(),
    )
    if not (dq is None and dbias is None and dweight is None):
        run(walk, ("v", dq), ("u", None), ("e", dbias), ("e", dweight))
    if not (dk is None and dv is None):
        run(HostWalk(adjacency, "u", gathered), ("u", dk), ("u", dv), ("e", None), ("e", None))
    if dvector is not None and vector_sum is not None:
        dvector.copy_(vector_sum)
    return [dq if wanted[0] else None, dk if wanted[1] else None, dv, dvector, dbias, dweight]


def dropout_scales(
    spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
) -> Tensor:
    """What the fused kernels multiply each edge's and head's weight by."""
    kept = empty((edges, heads), torch.uint8)
    native.draw_dropout(int(seed), spec.threshold(), edges, heads, kept.data_ptr(), threads())
    return kept.to(dtype).mul_(spec.kept_scale())


def _gathered(inputs: Inputs) -> int:
    _, heads, value_width = inputs.v.shape
    return heads * (inputs.k.shape[2] + value_width) * inputs.v.itemsize


def _plan(spec: Attention, dtype: torch.dtype) -> Any:
    return native.AttentionPlan(runtime.isa, DTYPES[dtype], native.Score[spec.score])


def _as_found_by(walk: HostWalk, spec: Attention, inputs: Inputs, seed: Tensor | None) -> Any:
    def by_head(field: Tensor | None) -> tuple[Operand, int]:
        return _optional(walk, "e", field), int(field is not None and field.shape[1] > 1)

    return native.Attention(
        walk.rows,
        walk.indices["e"],
        walk.end == "u",
        *inputs.q.shape[1:],
        inputs.v.shape[2],
        walk.operand("v", inputs.q),
        walk.operand("u", inputs.k),
        walk.operand("u", inputs.v),
        _address(inputs.vector),
        by_head(inputs.bias),
        by_head(inputs.weight),
        spec.scale,
        spec.slope,
        spec.kept_scale(),
        0 if seed is None else int(seed),
        spec.threshold(),
    )


def _optional(walk: HostWalk, side: str, field: Tensor | None) -> Operand:
    return ABSENT if field is None else walk.operand(side, field)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
