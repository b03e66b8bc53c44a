"""Attention as a composition of ops: the specification of the fused kernels."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import computed_type
from mpkernels._primitives.compute import compute
from mpkernels._primitives.primitive import Primitive, Tensors
from mpkernels._primitives.softmax import softmax
from mpkernels._tracing import registered

_Settings = tuple[float, int, torch.dtype]
"""A rate of dropout, a number of heads, and the type of the result."""


def unfused_attention(
    adjacency: Adjacency,
    op: str,
    inputs: Inputs,
    activation: Callable[[Tensor], Tensor],
    dropout: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """The result and the attention weights, from ops that store a tensor for each edge.

    An edge's score is ``activation(op(q, k))``. There may be more dimensions before the heads.
    """
    q, k, v, vector, bias, edge_weight = inputs
    scores = activation(compute(adjacency, op, None, ("v", q, "q"), ("u", k, "k")))
    if vector is not None:
        scores = (scores * vector).sum(-1, keepdim=True)
    if bias is not None:
        scores = scores + bias.unsqueeze(-1)
    weights = dropout(softmax(adjacency, scores))
    if edge_weight is not None:
        weights = weights * edge_weight.unsqueeze(-1)
    return compute(adjacency, "mul", "sum", ("u", v, "v"), ("e", weights, "weights")), weights


def attend_unfused(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result, and weights of the same type that the caller may edit."""
    out, weights = compose_attention(spec, adjacency, inputs, seed)
    return out, weights.to(out.dtype, copy=True)


def compose_attention(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """``unfused_attention`` with a fused kernel's activation, dropout mask and precision."""
    dtype, wide = inputs.v.dtype, computed_type(inputs.v.dtype)
    op = "dot" if spec.score == "dot" else "add"

    def activation(scores: Tensor) -> Tensor:
        return scores * spec.scale if op == "dot" else F.leaky_relu(scores, spec.slope)

    def dropout(weights: Tensor) -> Tensor:
        if seed is None:
            return weights
        (scales,) = _DROPOUT(adjacency, (spec.dropout, weights.shape[1], wide), seed)
        return weights * scales.unsqueeze(2)

    widened = Inputs(inputs.q.to(wide), inputs.k.to(wide), inputs.v.to(wide), *inputs[3:])
    out, weights = unfused_attention(adjacency, op, widened, activation, dropout)
    return out.to(dtype), weights


class _Dropout(Primitive):
    """The scaled dropout mask, ``[edges, heads]``, that the fused kernels draw from a seed."""

    def launch(self, adjacency: Adjacency, settings: _Settings, seed: Tensor) -> Tensors:
        return (_scales(seed, adjacency.num_edges, *settings),)

    def record(self, adjacency: Adjacency, settings: _Settings, seed: Tensor) -> Tensors:
        return (_op(seed, adjacency.num_edges, *settings),)


def _scales(seed: Tensor, edges: int, rate: float, heads: int, dtype: torch.dtype) -> Tensor:
    if not edges * heads:
        return _empty(seed, edges, rate, heads, dtype)
    spec = Attention("dot", 1.0, 0.0, rate)
    return backend_for(seed.device).dropout_scales(spec, seed, edges, heads, dtype)


def _empty(seed: Tensor, edges: int, rate: float, heads: int, dtype: torch.dtype) -> Tensor:
    return seed.new_empty(edges, heads, dtype=dtype)


_DROPOUT = _Dropout()
_SCHEMA = "(Tensor seed, SymInt edges, float rate, SymInt heads, ScalarType dtype) -> Tensor"
_op = registered("dropout_scales", _SCHEMA)(_scales)
_op.register_fake(_empty)
