"""Attention as a composition of ops: the specification of the fused kernels."""

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import computed_type
from mpkernels._primitives.compute import Operand, compute
from mpkernels._primitives.primitive import Primitive, Tensors
from mpkernels._primitives.softmax import softmax
from mpkernels._tracing import registered

_Draws = tuple[float, int, torch.dtype]
"""A rate of dropout, a number of heads, and the type of the result."""


def attend_unfused(
    spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The result and its weights, from ops that store a tensor for each edge."""
    dtype, wide = inputs.v.dtype, computed_type(inputs.v.dtype)
    ends: list[Operand] = [("v", inputs.q.to(wide), "q"), ("u", inputs.k.to(wide), "k")]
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
        (scales,) = _DROPOUT(adjacency, (spec.dropout, weights.shape[1], wide), seed)
        weights = weights * scales.unsqueeze(2)
    if inputs.weight is not None:
        weights = weights * inputs.weight.unsqueeze(2)
    out = compute(adjacency, "mul", "sum", ("u", inputs.v.to(wide), "v"), ("e", weights, "weights"))
    # The backward pass needs the weights as they are, so the caller gets a copy.
    return out.to(dtype), weights.to(dtype, copy=True)


class _Dropout(Primitive):
    """What the fused kernels multiply each edge's and head's weight by, for the same seed."""

    def launch(self, adjacency: Adjacency, draws: _Draws, seed: Tensor) -> Tensors:
        return (_scales(seed, adjacency.num_edges, *draws),)

    def record(self, adjacency: Adjacency, draws: _Draws, seed: Tensor) -> Tensors:
        return (_op(seed, adjacency.num_edges, *draws),)


def _scales(seed: Tensor, edges: int, rate: float, heads: int, dtype: torch.dtype) -> Tensor:
    if not edges * heads:
        return _unset(seed, edges, rate, heads, dtype)
    spec = Attention("dot", 1.0, 0.0, rate)
    return backend_for(seed.device).dropout_scales(spec, seed, edges, heads, dtype)


def _unset(seed: Tensor, edges: int, rate: float, heads: int, dtype: torch.dtype) -> Tensor:
    return seed.new_empty(edges, heads, dtype=dtype)


_DROPOUT = _Dropout()
_SCHEMA = "(Tensor seed, SymInt edges, float rate, SymInt heads, ScalarType dtype) -> Tensor"
_op = registered("dropout_scales", _SCHEMA)(_scales)
_op.register_fake(_unset)
