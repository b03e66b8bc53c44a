"""Runs a fused attention under autograd, beside the plain composition that specifies it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention, Inputs, computed_type
from mpkernels.ops._contract import check_unchanged, is_tracked
from mpkernels.ops._messages import compute
from mpkernels.ops._softmax import softmax


def attend(spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None) -> Tensor:
    if any(field is not None and is_tracked(field) for field in inputs):
        return _Attend.apply(spec, adjacency, seed, *inputs)
    return _forward(spec, adjacency, inputs, seed)[0]


def attend_in_steps(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result and its weights, from ops that store a tensor for each edge."""
    dtype, wide = inputs.v.dtype, computed_type(inputs.v.dtype)
    ends = ("v", inputs.q.to(wide), "q"), ("u", inputs.k.to(wide), "k")
    if spec.score == "dot":
        scores = compute(adjacency, "dot", None, *ends) * spec.scale
    else:
        scores = torch.nn.functional.leaky_relu(compute(adjacency, "add", None, *ends), spec.slope)
    if inputs.vector is not None:
        scores = (scores * inputs.vector).sum(2, keepdim=True)
    if inputs.bias is not None:
        scores = scores + inputs.bias.unsqueeze(2)
    weights = softmax(adjacency, scores)
    if seed is not None:
        weights = weights * _dropout_scales(spec, seed, *weights.shape[:2], wide).unsqueeze(2)
    if inputs.weight is not None:
        weights = weights * inputs.weight.unsqueeze(2)
    out = compute(adjacency, "mul", "sum", ("u", inputs.v.to(wide), "v"), ("e", weights, "weights"))
    # The backward pass needs the weights as they are, so the caller gets a copy.
    return out.to(dtype), weights.to(dtype, copy=True)


def _dropout_scales(
    spec: Attention, seed: Tensor, edges: int, heads: int, dtype: torch.dtype
) -> Tensor:
    if not edges * heads:
        return seed.new_empty(edges, heads, dtype=dtype)
    return backend_for(seed.device).dropout_scales(spec, seed, edges, heads, dtype)


def _forward(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result, and ``[destinations, 2, heads]`` of softmax state for the backward pass."""
    backend, (rows, heads, _) = backend_for(adjacency.device), inputs.q.shape
    if not adjacency.num_edges or not inputs.v.numel():
        out = inputs.v.new_zeros(rows, *inputs.v.shape[1:])
        return out, out.new_zeros(rows, 2, heads, dtype=computed_type(out.dtype))
    return backend.attend(spec, adjacency, inputs, seed)


def _backward(
    spec: Attention,
    adjacency: Adjacency,
    inputs: Inputs,
    seed: Tensor | None,
    out: Tensor,
    state: Tensor,
    grad: Tensor,
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    if not adjacency.num_edges or not inputs.v.numel():
        pairs = zip(inputs, wanted, strict=True)
        return [x.new_zeros(x.shape) if x is not None and needed else None for x, needed in pairs]
    backend = backend_for(adjacency.device)
    return backend.attend_backward(spec, adjacency, inputs, seed, out, state, grad, wanted)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, spec: Attention, adjacency: Adjacency, seed: Tensor | None, *fields: Any
    ) -> Tensor:
        out, state = _forward(spec, adjacency, Inputs(*fields), seed)
        ctx.spec, ctx.adjacency = spec, adjacency
        ctx.shapes = [None if field is None else field.shape for field in (out, *fields)]
        ctx.save_for_backward(seed, state, out, *fields)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        seed, state, out, *fields = ctx.saved_tensors
        for field, shape in zip((out, *fields), ctx.shapes, strict=True):
            check_unchanged(field, shape, grad)
        spec, adjacency, wanted = ctx.spec, ctx.adjacency, ctx.needs_input_grad[3:]
        if not torch.is_grad_enabled():
            found = _backward(spec, adjacency, Inputs(*fields), seed, out, state, grad, wanted)
            return None, None, None, *found
        # Views tell the inputs apart, even if one was computed from another.
        views: list[Any] = [None if field is None else field.view_as(field) for field in fields]
        plain, _ = attend_in_steps(spec, adjacency, Inputs(*views), seed)
        sources = [view for view, needed in zip(views, wanted, strict=True) if needed]
        grads = iter(torch.autograd.grad(plain, sources, grad, create_graph=True))
        return None, None, None, *(next(grads) if needed else None for needed in wanted)
