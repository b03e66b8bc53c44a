"""Runs a fused attention, beside the plain composition that specifies it.

The kernels give the result and its gradients. Every other derivative comes from the composition.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import computed_type
from mpkernels._limits import check_room
from mpkernels._primitives.primitive import Primitive, Tensors, adjacency_for, check_unchanged
from mpkernels._primitives.unfused_attention import attend_unfused
from mpkernels._tracing import ADJACENCY, in_transform, outside_inference, registered

_FIELDS = "Tensor q, Tensor k, Tensor v, Tensor? vector, Tensor? bias, Tensor? weight, Tensor? seed"
_SETTINGS = f"{ADJACENCY}, str score, float scale, float slope, float dropout"


def attend(spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None) -> Tensor:
    return _ATTEND(adjacency, spec, *inputs, seed)[0]


class _Attend(Primitive):
    """From the inputs and a seed, the result and ``[destinations, 2, heads]`` of softmax state."""

    def launch(self, adjacency: Adjacency, spec: Attention, *tensors: Any) -> Tensors:
        backend, inputs = backend_for(adjacency.device), Inputs(*tensors[:6])
        if not adjacency.num_edges or not inputs.v.numel():
            _, heads, width = inputs.v.shape
            row_bytes = heads * (width + 2) * computed_type(inputs.v.dtype).itemsize
            check_room(adjacency.num_dst * row_bytes, "the result", adjacency.device)
            return _zeros(*inputs)
        return backend.attend(spec, adjacency, inputs, tensors[6])

    def record(self, adjacency: Adjacency, spec: Attention, *tensors: Any) -> Tensors:
        return _op(*tensors, adjacency.handle, adjacency.counts, *spec)

    def with_tangents(self, adjacency: Adjacency, spec: Attention, *tensors: Any) -> Tensors:
        return attend_unfused(spec, adjacency, Inputs(*tensors[:6]), tensors[6])[:1]

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        ctx.mark_non_differentiable(outputs[1])
        ctx.shapes = [None if x is None else x.shape for x in (*tensors[:6], outputs[0])]
        ctx.save_for_backward(*tensors, *outputs)

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        (*fields, seed, out, state), grad = saved, grads[0]
        for field, shape in zip((*fields, out), ctx.shapes, strict=True):
            check_unchanged(field, shape, grad)
        task = ctx.spec, tuple(wanted[:6])
        return *_GRADIENTS(ctx.adjacency, task, *fields, seed, out.detach(), state, grad), None


_Task = tuple[Attention, Sequence[bool]]
"""An attention, and which of its inputs' gradients are wanted."""


class _Gradients(Primitive):
    """From all that ``_Attend`` took and gave, and the result's gradient, the inputs'."""

    def launch(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        (spec, wanted), inputs = task, Inputs(*tensors[:6])
        if not adjacency.num_edges or not inputs.v.numel():
            pairs = zip(tensors, wanted, strict=False)
            return tuple(x.new_zeros(x.shape) if needed else None for x, needed in pairs)
        backend = backend_for(adjacency.device)
        return tuple(backend.attend_backward(spec, adjacency, inputs, *tensors[6:], wanted))

    def record(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        spec, wanted = task
        found = _gradients_op(*tensors, adjacency.handle, adjacency.counts, *spec, list(wanted))
        return tuple(grad if needed else None for grad, needed in zip(found, wanted, strict=True))

    def with_tangents(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        return _gradients_unfused(adjacency, task, tensors[6], tensors[9], *tensors[:6])

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        ctx.save_for_backward(tensors[6], tensors[9], *tensors[:6])

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        (spec, found), (seed, *sources) = ctx.spec, saved
        grads = [grad if was_found else None for grad, was_found in zip(grads, found, strict=True)]
        given = [grad is not None for grad in grads]
        function = partial(_gradients_unfused, ctx.adjacency, (spec, given), seed)
        of_grad, *of_fields = _pull_back(function, sources, (wanted[9], *wanted[:6]), grads)
        return *of_fields, None, None, None, of_grad


_ATTEND, _GRADIENTS = _Attend(), _Gradients()


def _gradients_unfused(
    adjacency: Adjacency, task: _Task, seed: Tensor | None, grad: Tensor, *fields: Any
) -> Tensors:
    def result(*fields: Any) -> Tensors:
        return attend_unfused(task[0], adjacency, Inputs(*fields), seed)[:1]

    return _pull_back(result, fields, task[1], (grad,))


def _pull_back(
    function: Callable[..., Tensors], inputs: Tensors, wanted: Sequence[bool], grads: Tensors
) -> Tensors:
    """The wanted inputs' gradients, where inputs and outputs may be ``None``."""

    def dense(chosen: dict[int, Tensor]) -> list[Tensor]:
        outputs = function(*[chosen.get(i, x) for i, x in enumerate(inputs)])
        return [out for out in outputs if out is not None]

    chosen = {i: x for i, x in enumerate(inputs) if wanted[i]}
    given = [grad for grad in grads if grad is not None]
    if in_transform():
        (found,) = torch.func.vjp(dense, chosen)[1](given)
    else:
        found = _by_autograd(dense, chosen, given)
    return [found.get(i) for i in range(len(inputs))]


def _by_autograd(
    function: Callable[[dict[int, Tensor]], list[Tensor]], inputs: dict[int, Tensor], grads: Tensors
) -> dict[int, Tensor]:
    """``torch.func`` refuses to run under hooks on saved tensors, such as a checkpoint's."""
    create_graph = torch.is_grad_enabled()
    with outside_inference(), torch.enable_grad():
        # Each gets a node of its own, since one input may be computed from another.
        own = {i: x.view_as(x).requires_grad_() for i, x in inputs.items()}
        pairs = [pair for pair in zip(function(own), grads, strict=True) if pair[0].requires_grad]
    if not pairs:
        return {}
    outputs, grads = zip(*pairs, strict=True)
    found = torch.autograd.grad(
        outputs, list(own.values()), grads, create_graph=create_graph, materialize_grads=True
    )
    return dict(zip(own, found, strict=True))


def _zeros(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    rows, heads = q.shape[:2]
    state = v.new_zeros(rows, 2, heads, dtype=computed_type(v.dtype))
    return v.new_zeros(rows, *v.shape[1:]), state


def _fitting_adjacency(handle: Tensor, counts: list[int], inputs: Inputs) -> Adjacency:
    q, k, v, vector, bias, weight = inputs
    adjacency = adjacency_for(handle, counts, ("v", q))
    (sources, _, edges), (_, heads, width) = counts, q.shape
    check_unchanged(k, (sources, heads, width), q)
    check_unchanged(v, (sources, heads, v.shape[-1]), q)
    check_unchanged(vector, (heads, width), q)
    for field in (bias, weight):
        check_unchanged(field, (edges, heads), q)
    return adjacency


@registered("attend", f"({_FIELDS}, {_SETTINGS}) -> (Tensor, Tensor)")
def _op(*arguments: Any) -> Tensors:
    tensors, (handle, counts, *spec) = arguments[:7], arguments[7:]
    adjacency = _fitting_adjacency(handle, counts, Inputs(*tensors[:6]))
    return _ATTEND.launch(adjacency, Attention(*spec), *tensors)


@registered(
    "attend_gradients",
    f"({_FIELDS}, Tensor out, Tensor state, Tensor grad, {_SETTINGS}, bool[] wanted) "
    f"-> ({', '.join(['Tensor'] * 6)})",
)
def _gradients_op(*arguments: Any) -> Tensors:
    tensors, (handle, counts, *spec, wanted) = arguments[:10], arguments[10:]
    adjacency = _fitting_adjacency(handle, counts, Inputs(*tensors[:6]))
    check_unchanged(tensors[9], tensors[7].shape, tensors[0])
    found = _GRADIENTS.launch(adjacency, (Attention(*spec), wanted), *tensors)
    return tuple(tensors[0].new_empty(0) if grad is None else grad.contiguous() for grad in found)


@_gradients_op.register_fake
def _(*arguments: Any) -> Tensors:
    pairs = zip(arguments, arguments[-1], strict=False)
    return tuple(arguments[0].new_empty(x.shape if needed else (0,)) for x, needed in pairs)


_op.register_fake(_zeros)
_ATTEND.differentiates(_op, 7, lambda *given: Attention(*given[7:]))
_GRADIENTS.differentiates(_gradients_op, 10, lambda *given: (Attention(*given[10:14]), given[14]))
