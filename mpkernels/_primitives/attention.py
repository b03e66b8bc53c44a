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
from mpkernels._primitives.primitive import Primitive, Tensors, adjacency_for, check_unchanged
from mpkernels._primitives.unfused_attention import attend_unfused, compose_attention
from mpkernels._tensors import zeros
from mpkernels._torch import in_transform
from mpkernels._tracing import ADJACENCY, is_traced, outside_inference, registered

_FIELDS = "Tensor q, Tensor k, Tensor v, Tensor? vector, Tensor? bias, Tensor? weight, Tensor? seed"
_GRADIENT_FIELDS = f"{_FIELDS}, Tensor out, Tensor state, Tensor grad"
_SETTINGS = f"{ADJACENCY}, str score, float scale, float slope, float dropout"
_MANY_EDGES = 4096  # With fewer, each further call costs more than any kernel can save.
_SHORT_ROW, _WIDE_FIELD = 8, 128


def attend(spec: Attention, adjacency: Adjacency, inputs: Inputs, seed: Tensor | None) -> Tensor:
    if not is_traced() and is_faster_unfused(spec, adjacency, inputs):
        return compose_attention(spec, adjacency, inputs, seed)[0]
    return _ATTEND(adjacency, spec, *inputs, seed)[0]


def is_faster_unfused(spec: Attention, adjacency: Adjacency, inputs: Inputs) -> bool:
    """The CPU's kernels pack each node's rows, and their backward pass finds each score twice more.

    That does not pay for one head, or for short rows. In a wide field, a row is short until it has
    as many edges as a head has columns. The composition then stores little, unless it has GATv2's
    whole row for each edge or has to widen its inputs. Whether gradients are wanted has no say, so
    that a result has the same bits with and without them.
    """
    q, k, v, *_ = inputs
    if not v.is_cpu or adjacency.num_edges < _MANY_EDGES:
        return False
    _, heads, width = v.shape
    short_row = max(_SHORT_ROW, width) if heads * width >= _WIDE_FIELD else _SHORT_ROW
    return (
        (heads == 1 or adjacency.num_edges < short_row * (len(q) + len(k)) / 2)
        and spec.score != "gatv2"
        and v.dtype == computed_type(v.dtype)
    )


class _Attend(Primitive):
    """From the inputs and a seed, the result and ``[destinations, 2, heads]`` of softmax state."""

    def launch(self, adjacency: Adjacency, spec: Attention, *tensors: Any) -> Tensors:
        *fields, seed = tensors
        backend, inputs = backend_for(adjacency.device), Inputs(*fields)
        if not adjacency.num_edges or not inputs.v.numel():
            return _zeros(*inputs)
        return backend.attend(spec, adjacency, inputs, seed)

    def record(self, adjacency: Adjacency, spec: Attention, *tensors: Any) -> Tensors:
        return _op(*tensors, adjacency.handle, adjacency.counts, *spec)

    def with_tangents(self, adjacency: Adjacency, spec: Attention, *tensors: Any) -> Tensors:
        *fields, seed = tensors
        out, _weights = attend_unfused(spec, adjacency, Inputs(*fields), seed)
        return (out,)

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        (*fields, _seed), (out, state) = tensors, outputs
        ctx.mark_non_differentiable(state)
        ctx.shapes = [None if x is None else x.shape for x in (*fields, out)]
        ctx.save_for_backward(*tensors, out, state)

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        (*fields, seed, out, state), (grad, _of_state) = saved, grads
        for field, shape in zip((*fields, out), ctx.shapes, strict=True):
            check_unchanged(field, shape, grad)
        task = ctx.task, tuple(wanted[: len(fields)])
        return *_GRADIENTS(ctx.adjacency, task, *fields, seed, out.detach(), state, grad), None


_Task = tuple[Attention, Sequence[bool]]
"""An attention, and which of its inputs' gradients are wanted."""


class _Gradients(Primitive):
    """From all that ``_Attend`` took and gave, and the result's gradient, the inputs'."""

    def launch(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        (spec, wanted), (*fields, seed, out, state, grad) = task, tensors
        backend, inputs = backend_for(adjacency.device), Inputs(*fields)
        if not adjacency.num_edges or not inputs.v.numel():
            pairs = zip(fields, wanted, strict=True)
            return tuple(x.new_zeros(x.shape) if needed else None for x, needed in pairs)
        found = backend.attend_backward(spec, adjacency, inputs, seed, out, state, grad, wanted)
        return tuple(found)

    def record(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        spec, wanted = task
        found = _gradients_op(*tensors, adjacency.handle, adjacency.counts, *spec, list(wanted))
        return tuple(grad if needed else None for grad, needed in zip(found, wanted, strict=True))

    def with_tangents(self, adjacency: Adjacency, task: _Task, *tensors: Any) -> Tensors:
        *fields, seed, _out, _state, grad = tensors
        return _gradients_unfused(adjacency, task, seed, grad, *fields)

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        *fields, seed, _out, _state, grad = tensors
        ctx.save_for_backward(seed, grad, *fields)

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        (spec, found), (seed, *sources) = ctx.task, saved
        *wants_fields, _seed, _out, _state, wants_grad = wanted
        grads = [grad if was_found else None for grad, was_found in zip(grads, found, strict=True)]
        given = [grad is not None for grad in grads]
        function = partial(_gradients_unfused, ctx.adjacency, (spec, given), seed)
        of_grad, *of_fields = _pull_back(function, sources, (wants_grad, *wants_fields), grads)
        return *of_fields, None, None, None, of_grad


_ATTEND, _GRADIENTS = _Attend(), _Gradients()


def _gradients_unfused(
    adjacency: Adjacency, task: _Task, seed: Tensor | None, grad: Tensor, *fields: Any
) -> Tensors:
    spec, wanted = task

    def result(*fields: Any) -> Tensors:
        out, _weights = attend_unfused(spec, adjacency, Inputs(*fields), seed)
        return (out,)

    return _pull_back(result, fields, wanted, (grad,))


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
    out = zeros((rows, *v.shape[1:]), v.dtype, like=v)
    return out, zeros((rows, 2, heads), computed_type(v.dtype), like=v)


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
    *fields, seed, handle, counts, score, scale, slope, dropout = arguments
    adjacency = _fitting_adjacency(handle, counts, Inputs(*fields))
    return _ATTEND.launch(adjacency, Attention(score, scale, slope, dropout), *fields, seed)


@registered(
    "attend_gradients",
    f"({_GRADIENT_FIELDS}, {_SETTINGS}, bool[] wanted) -> ({', '.join(['Tensor'] * 6)})",
)
def _gradients_op(*arguments: Any) -> Tensors:
    *tensors, handle, counts, score, scale, slope, dropout, wanted = arguments
    *fields, _seed, out, _state, grad = tensors
    inputs, spec = Inputs(*fields), Attention(score, scale, slope, dropout)
    adjacency = _fitting_adjacency(handle, counts, inputs)
    check_unchanged(grad, out.shape, inputs.q)
    found = _GRADIENTS.launch(adjacency, (spec, wanted), *tensors)
    return tuple(inputs.q.new_empty(0) if x is None else x.contiguous() for x in found)


@_gradients_op.register_fake
def _(*arguments: Any) -> Tensors:
    q, *_, wanted = arguments
    pairs = zip(arguments, wanted, strict=False)
    return tuple(q.new_empty(x.shape if needed else (0,)) for x, needed in pairs)


def _gradients_task(_tensors: Tensors, settings: Sequence[Any]) -> _Task:
    *spec, wanted = settings
    return Attention(*spec), wanted


_op.register_fake(_zeros)
_ATTEND.differentiates(
    _op, _FIELDS.count("Tensor"), lambda _tensors, settings: Attention(*settings)
)
_GRADIENTS.differentiates(_gradients_op, _GRADIENT_FIELDS.count("Tensor"), _gradients_task)
