"""Softmax over each node's edges."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import ALL, checked_ids, is_all
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import FLOAT_TYPES
from mpkernels._errors import DGLError
from mpkernels.ops._contract import check_unchanged, is_tracked
from mpkernels.ops._messages import adjacency_of, check_choice, check_operand, compute
from mpkernels.ops._tracing import untraceable


def edge_softmax(graph: Any, logits: Tensor, eids: Any = ALL, norm_by: str = "dst") -> Tensor:
    """The softmax of ``logits`` over the edges that share a destination, or a source.

    Each column is normalised on its own. With ``eids``, only those edges take part, and
    ``logits`` has a row for each of them. A node whose scores are all ``-inf`` gets zeros.
    """
    check_choice("norm_by", norm_by, ("dst", "src"))
    adjacency = adjacency_of(graph)
    if not is_all(eids):
        chosen = checked_ids(eids, adjacency.num_edges, "eids")[0].to(adjacency.device)
        adjacency = adjacency.select(chosen)
    if norm_by == "src":
        adjacency.csr("u")  # Built here, it stays with the graph.
        adjacency = adjacency.reversed()
    return softmax(adjacency, logits, "logits")


def softmax(adjacency: Adjacency, scores: Tensor, name: str = "scores") -> Tensor:
    check_operand(adjacency, "e", scores, name)
    if scores.dtype not in FLOAT_TYPES:
        raise DGLError(f"A softmax takes one of {FLOAT_TYPES}, but {name!r} is {scores.dtype}")
    return _Softmax.apply(adjacency, scores) if is_tracked(scores) else _launch(adjacency, scores)


@untraceable
def _launch(adjacency: Adjacency, values: Tensor, gradient: Tensor | None = None) -> Tensor:
    backend = backend_for(adjacency.device)
    if not values.numel():
        return values.new_empty(values.shape)
    return backend.softmax(adjacency, values, gradient)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, adjacency: Adjacency, scores: Tensor) -> Tensor:
        out = _launch(adjacency, scores)
        ctx.adjacency = adjacency
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        adjacency, (out,) = ctx.adjacency, ctx.saved_tensors
        check_unchanged(out, grad.shape, grad)
        if not torch.is_grad_enabled():
            return None, _launch(adjacency, out, grad)
        # What the fused kernel computes, in steps that can be differentiated again.
        mean = compute(adjacency, "mul", "sum", ("e", out, "out"), ("e", grad, "grad"))
        return None, out * compute(adjacency, "sub", None, ("e", grad, "grad"), ("v", mean, "mean"))
