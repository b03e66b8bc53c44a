"""Softmax over each node's edges."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.contraction import FLOAT_TYPES
from mpkernels._deferring import fused_call
from mpkernels._errors import DGLError
from mpkernels._primitives.compute import check_operand, compute
from mpkernels._primitives.primitive import Primitive, Tensors, adjacency_for, check_unchanged
from mpkernels._tracing import ADJACENCY, in_forward_mode, registered


def softmax(adjacency: Adjacency, scores: Tensor, name: str = "scores") -> Tensor:
    if call := fused_call():
        return call.softmax(adjacency, scores, name)
    check_operand(adjacency, "e", scores, name)
    if scores.dtype not in FLOAT_TYPES:
        raise DGLError(f"A softmax takes one of {FLOAT_TYPES}, but {name!r} is {scores.dtype}")
    return _SOFTMAX(adjacency, None, scores, None)[0]


class _Softmax(Primitive):
    """The softmax of ``values``; or, given its output and that one's gradient, the scores'.

    The second form serves only where nothing will differentiate it.
    """

    def launch(self, adjacency: Adjacency, _: None, values: Tensor, grad: Tensor | None) -> Tensors:
        backend = backend_for(adjacency.device)
        if not values.numel():
            return (values.new_empty(values.shape),)
        return (backend.softmax(adjacency, values, grad),)

    def record(self, adjacency: Adjacency, _: None, values: Tensor, grad: Tensor | None) -> Tensors:
        return (_op(values, grad, adjacency.handle, adjacency.counts),)

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        ctx.save_for_backward(*outputs)

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        adjacency, out, grad = ctx.adjacency, saved[0], grads[0]
        check_unchanged(out, grad.shape, grad)
        if not torch.is_grad_enabled() and not in_forward_mode():
            return self(adjacency, None, out, grad)[0], None
        # What the fused kernel computes, in steps that can be differentiated again.
        mean = compute(adjacency, "mul", "sum", ("e", out, "out"), ("e", grad, "grad"))
        return out * compute(adjacency, "sub", None, ("e", grad, "grad"), ("v", mean, "mean")), None

    def jvp(self, ctx: Any, saved: Tensors, tangents: Tensors) -> Tensors:
        """The Jacobian is symmetric."""
        return (self.backward(ctx, (True,), saved, [tangents[0].to(saved[0])])[0],)

    def vmap(
        self, size: int, dims: Sequence[int | None], adjacency: Any, _: None, *tensors: Any
    ) -> tuple[Tensors, int]:
        """One call, in which the batch is more columns."""

        def folded(tensor: Any, dim: int | None) -> Any:
            if tensor is not None and dim is None:
                tensor, dim = tensor.expand(size, *tensor.shape), 0
            return None if tensor is None else tensor.movedim(dim, 1)

        return self(adjacency, None, *map(folded, tensors, dims)), 1


_SOFTMAX = _Softmax()


@registered("softmax", f"(Tensor values, Tensor? grad, {ADJACENCY}) -> Tensor")
def _op(values: Tensor, grad: Tensor | None, handle: Tensor, counts: list[int]) -> Tensor:
    adjacency = adjacency_for(handle, counts, ("e", values))
    check_unchanged(grad, values.shape, values)
    return _SOFTMAX.launch(adjacency, None, values, grad)[0]


_op.register_fake(lambda values, *_: values.new_empty(values.shape))
_SOFTMAX.differentiates(_op, 2, lambda *_: None)
