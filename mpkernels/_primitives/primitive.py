"""One kernel's derivatives, written once, behind each of torch's ways to call it.

No single way serves. A registered op is all that a tracer can record, but ``torch.func`` cannot
differentiate one. The ``autograd.Function`` that ``torch.func`` takes costs three times as much
to call as the classic kind, and no autograd at all is cheaper still.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from mpkernels import _torch
from mpkernels._adjacency.adjacency import Adjacency, StandIn, adjacency_behind
from mpkernels._backends.contraction import Shape
from mpkernels._errors import DGLError
from mpkernels._tensors import check_storage
from mpkernels._torch import in_transform
from mpkernels._tracing import in_forward_mode, is_eager, is_traced

Tensors = Sequence[Any]
"""Tensors, with ``None`` for those that are absent."""

PRIMITIVES: dict[str, "Primitive"] = {}


class Primitive:
    """A kernel that takes an adjacency, a task (its settings) and tensors, and returns tensors.

    The derivatives find the first two as ``ctx.adjacency`` and ``ctx.task``.
    """

    def __init__(self) -> None:
        self.name = type(self).__name__
        PRIMITIVES[self.name] = self

        def function(**methods: Callable[..., Any]) -> Any:
            static = {name: staticmethod(method) for name, method in methods.items()}
            return type(self.name, (torch.autograd.Function,), static)

        def classic_forward(ctx: Any, adjacency: Any, task: Any, *tensors: Any) -> Tensors:
            outputs = self.launch(adjacency, task, *tensors)
            self._save(ctx, adjacency, task, ctx.needs_input_grad[2:], tensors, outputs)
            return outputs

        def forward(*inputs: Any) -> Tensors:
            return self.record(*inputs) if is_traced() else self.launch(*inputs)

        def setup_context(ctx: Any, inputs: Tensors, output: Tensors) -> None:
            adjacency, task, *tensors = inputs
            self._save(ctx, adjacency, task, ctx.needs_input_grad[2:], tensors, output)
            if in_forward_mode():
                ctx.save_for_forward(*self.for_tangents(task, tensors, output))

        def backward(ctx: Any, *grads: Any) -> Tensors:
            wanted = ctx.needs_input_grad[2:]
            return None, None, *self.gradients(ctx, wanted, ctx.saved_tensors, grads)

        def unwrapping_backward(ctx: Any, *grads: Any) -> Tensors:
            # What vjp saved is still wrapped when its function is called, after the transform.
            saved = [x if x is None else _torch.unwrap_if_dead(x) for x in ctx.saved_tensors]
            return None, None, *self.gradients(ctx, ctx.needs_input_grad[2:], saved, grads)

        def jvp(ctx: Any, *tangents: Any) -> Tensors:
            # torch turns forward mode off here, which would give an outer jvp zeros.
            with _torch.set_forward_grad_enabled(True):
                saved = [
                    x if x is None else forward_ad.unpack_dual(x, level=0)[0]
                    for x in ctx.saved_tensors
                ]
                return self.jvp(ctx, saved, tangents[2:])

        def vmap(info: Any, dims: Sequence[Any], *inputs: Any) -> tuple[Tensors, Tensors]:
            outputs, dim = self.vmap(info.batch_size, dims[2:], *inputs)
            return tuple(outputs), tuple(None if out is None else dim for out in outputs)

        self._classic = function(forward=classic_forward, backward=backward)
        self._transformable = function(
            forward=forward,
            setup_context=setup_context,
            backward=unwrapping_backward,
            jvp=jvp,
            vmap=vmap,
        )

    # What a kernel defines.

    def launch(self, adjacency: Any, task: Any, *tensors: Any) -> Tensors:
        raise NotImplementedError

    def record(self, adjacency: Any, task: Any, *tensors: Any) -> Tensors:
        """The same through a registered op."""
        raise NotImplementedError

    def save(self, ctx: Any, wanted: Sequence[bool], tensors: Tensors, outputs: Tensors) -> None:
        """Keeps what ``backward`` needs."""

    def for_tangents(self, task: Any, tensors: Tensors, outputs: Tensors) -> Tensors:
        """What ``jvp`` needs."""
        return outputs

    def backward(self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors) -> Tensors:
        raise NotImplementedError

    def jvp(self, ctx: Any, saved: Tensors, tangents: Tensors) -> Tensors:
        raise NotImplementedError

    def with_tangents(self, adjacency: Any, task: Any, *tensors: Any) -> Tensors:
        """The call in forward mode. By default it goes by ``jvp``."""
        return self._transformable.apply(adjacency, task, *tensors)

    def vmap(
        self, size: int, dims: Sequence[int | None], adjacency: Any, task: Any, *tensors: Any
    ) -> tuple[Tensors, int]:
        """The outputs for a batch, and their batch dimension. By default, one call a sample."""

        def sample(i: int) -> Tensors:
            pairs = zip(tensors, dims, strict=True)
            return self(adjacency, task, *[x if d is None else x.select(d, i) for x, d in pairs])

        if not size:
            raise DGLError("vmap over this op needs at least one sample")
        outputs = zip(*map(sample, range(size)), strict=True)
        return [None if parts[0] is None else torch.stack(parts) for parts in outputs], 0

    # How it is reached.

    def __call__(self, adjacency: Any, task: Any, *tensors: Any) -> Tensors:
        if not is_eager() and (outputs := self._in_mode(adjacency, task, *tensors)):
            return outputs
        if torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return self._classic.apply(adjacency, task, *tensors)
        return self.launch(adjacency, task, *tensors)

    def _in_mode(self, adjacency: Any, task: Any, *tensors: Any) -> Tensors:
        """The outputs, or none under a mode that only watches, such as a counter of operations."""
        if in_transform() or in_forward_mode():
            if torch.compiler.is_dynamo_compiling():  # It would refuse or drop these rules.
                from mpkernels._primitives.in_graph import call

                return call(self.name, adjacency.handle, adjacency.counts, task, *tensors)
            run = self.with_tangents if in_forward_mode() else self._transformable.apply
            return run(adjacency, task, *tensors)
        if is_traced():
            return self.record(adjacency, task, *tensors)
        if torch.jit.is_tracing():
            raise DGLError("Kernels cannot be traced by torch.jit.trace: use torch.export")
        return ()

    def differentiates(self, op: Any, count: int, task_of: Callable[..., Any]) -> None:
        """Gives ``op`` these derivatives.

        Its arguments are ``count`` tensors, an adjacency's ``handle`` and ``counts``, and then
        settings. ``task_of`` takes a list of the tensors and a list of the settings.
        """

        def setup_context(ctx: Any, inputs: Tensors, output: Any) -> None:
            tensors, (handle, counts, *settings) = inputs[:count], inputs[count:]
            adjacency = (StandIn if is_traced() else adjacency_behind)(
                handle, counts, tensors[0].device
            )
            task, wanted = task_of(tensors, settings), ctx.needs_input_grad[:count]
            outputs = (output,) if isinstance(output, Tensor) else output
            self._save(ctx, adjacency, task, wanted, tensors, outputs)

        def backward(ctx: Any, *grads: Any) -> Tensors:
            wanted = ctx.needs_input_grad
            found = self.gradients(ctx, wanted[:count], ctx.saved_tensors, grads)
            return *found, *[None] * len(wanted[count:])

        op.register_autograd(backward, setup_context=setup_context)

    def _save(
        self,
        ctx: Any,
        adjacency: Any,
        task: Any,
        wanted: Sequence[bool],
        tensors: Tensors,
        outputs: Tensors,
    ) -> None:
        ctx.adjacency, ctx.task = adjacency, task
        ctx.set_materialize_grads(False)
        self.save(ctx, wanted, tensors, outputs)

    def gradients(
        self, ctx: Any, wanted: Sequence[bool], saved: Tensors, grads: Tensors
    ) -> Tensors:
        if all(grad is None for grad in grads):
            return [None] * len(wanted)
        for grad in grads:
            if grad is not None:
                check_storage(grad, "A gradient")
        return self.backward(ctx, wanted, saved, grads)


def adjacency_for(
    handle: Tensor, counts: Sequence[int], *operands: tuple[Any, Tensor | None]
) -> Adjacency:
    """The adjacency of an op that is running, once each operand is known to fit it.

    A traced program may be handed any graph and any tensors, and the kernels trust their sizes.
    """
    if in_forward_mode() and _torch.is_forward_grad_enabled():  # torch would give zero tangents.
        raise DGLError("A traced program has no forward-mode derivatives: use the model itself")
    first = operands[0][1]
    assert first is not None
    adjacency = adjacency_behind(handle, counts, first.device)
    for side, tensor in operands:
        if tensor is not None:
            check_unchanged(tensor, (adjacency.count(side), *tensor.shape[1:]), first)
    return adjacency


def check_unchanged(tensor: Tensor | None, shape: Shape, like: Tensor) -> None:
    """Kernels trust sizes, which a program's inputs or an assignment to ``.data`` may change."""
    if tensor is None:
        return
    check_storage(tensor, "An operand")
    if tensor.shape != shape or tensor.dtype != like.dtype or tensor.device != like.device:
        raise DGLError(
            f"A kernel needs {like.dtype} of shape {tuple(shape)} on {like.device}, but the tensor "
            f"has since become {tensor.dtype} of shape {tuple(tensor.shape)} on {tensor.device}"
        )
