"""Gradients by a value that a kernel has bypassed.

A kernel reads the operands of ``gate = sigmoid(a[u] + b[v])``, and not ``gate``. If the user holds
``gate``, they may yet give it a hook, or differentiate by it. So it gets a *socket*: a place in the
autograd graph, with no memory, that its tensor takes if it is ever computed. The kernel's result
gets a *switch* between two ways back. Its gradient goes to the kernel unless someone asks for one
that is bypassed. Then it goes through the user's own calls, which are made again, to the sockets.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mpkernels import _torch
from mpkernels._fusion.deferred import Leaf, Value, tensor_of, waiting
from mpkernels._fusion.scope import Scope


class Interest:
    """Whether the user wants a value's gradient. It keeps no tensor alive."""

    def __init__(self, tensor: weakref.ref[Any]) -> None:
        self._tensor = tensor
        self._hooks: Any = None

    def follow_hooks(self, tensor: Tensor) -> None:
        """They stay in force once the tensor is dropped."""
        with tensor.register_hook(lambda grad: None) as handle:
            self._hooks = handle.hooks_dict_ref()

    def is_possible(self, is_plain_backward: bool) -> bool:
        tensor = self._tensor()
        return bool(self._hooks) or (
            tensor is not None and (not is_plain_backward or tensor.retains_grad)
        )


class Socket(NamedTuple):
    """Two tensors at one place in the autograd graph."""

    for_switches: Tensor
    for_user: Tensor  # No op has seen it, so it can always be swapped.
    interest: Interest


class _Step(NamedTuple):
    call: Callable[..., Tensor]
    operands: list[int]  # counting the inputs, and then the steps
    socket: int | None  # among the inputs


def _by_replay(steps: Sequence[_Step], inputs: Sequence[Tensor], grad: Tensor) -> list[Any]:
    """The gradient of each input."""
    keeps_history = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(grad.device.type, enabled=False):
        stand_ins = [x.view_as(x) for x in inputs]  # One input may be another's ancestor.
        values = stand_ins.copy()
        for call, operands, socket in steps:
            result = call(*[values[i] for i in operands])
            if socket is not None:
                values[socket].data, result = result.detach(), values[socket]
            values.append(result)
    wanted = [x for x in stand_ins if x.requires_grad]
    found = torch.autograd.grad(
        values[-1], wanted, grad, create_graph=keeps_history, allow_unused=True
    )
    grads = iter(found)
    return [next(grads) if x.requires_grad else None for x in stand_ins]


class _Switch(torch.autograd.Function):
    """``fused`` again. A socket is a switch that has no fused way back."""

    @staticmethod
    def forward(
        ctx: Any, steps: Any, interests: Any, probe: Tensor, fused: Tensor, *inputs: Tensor
    ) -> Tensor:
        ctx.steps, ctx.interests, ctx.has_kernel = steps, interests, fused.requires_grad
        ctx.set_materialize_grads(False)
        result = fused.detach()
        ctx.save_for_backward(*inputs, None if ctx.has_kernel else result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        with _torch.DisableTorchFunction():
            # Only a backward pass that names no inputs reaches the probe.
            probe = ctx.next_functions[0][0]
            is_plain = not torch.is_grad_enabled() and _torch.will_run(probe)
            is_asked = any(each.is_possible(is_plain) for each in ctx.interests)
            if grad is None or (ctx.has_kernel and not is_asked):
                return None, None, None, grad, *[None] * (len(ctx.needs_input_grad) - 4)
            return None, None, None, None, *_by_replay(ctx.steps, ctx.saved_tensors[:-1], grad)


_switch = _torch.bare_apply(_Switch)


def is_held(value: Value) -> bool:
    """Whether the user could ask for its gradient."""
    return value.requires_grad and tensor_of(value) is not None


def switched(scope: Scope, value: Value, fused: Tensor) -> Tensor:
    """What a kernel gave for ``value``, with a switch if that bypassed any that the user holds."""
    *before, _ = waiting([value])
    if not fused.requires_grad or not any(map(is_held, before)):
        return fused
    return _with_switch(scope, value, fused)


def _with_switch(scope: Scope, value: Value, fused: Tensor) -> Tensor:
    values = waiting([value])
    tracked: set[Value | Leaf] = {value}  # The rest may have a history that is spent.
    for each in reversed(values):
        if each in tracked:
            tracked.update(x for x in each.operands if x.requires_grad)
    leaves = {x: None for each in values for x in each.operands if x not in values}
    held = [x for x in values[:-1] if x in tracked and is_held(x)]
    for x in held:
        if x.socket is None:
            _give_socket(scope, x)

    given = [x.read() if x in tracked else x.read().detach() for x in leaves]
    places = {x: i for i, x in enumerate([*leaves, *held, *values])}  # A later place wins.
    sockets = {x: i for i, x in enumerate(held, len(leaves))}
    steps = [_Step(x.call, [places[y] for y in x.operands], sockets.get(x)) for x in values]
    probe = torch.empty(0, device="cpu", requires_grad=True)
    with scope.saved.boxing(given):
        given += [x.socket.for_switches for x in held]
        return _switch(steps, [x.socket.interest for x in held], probe, fused, *given)


def _give_socket(scope: Scope, value: Value) -> None:
    tensor = tensor_of(value)
    assert tensor is not None
    shape, steps = tensor.shape, [0] * tensor.dim()
    empty = torch.empty_strided(shape, steps, dtype=tensor.dtype, device=tensor.device)
    empty = _with_switch(scope, value, empty)
    node: Any = empty.grad_fn
    value.socket = Socket(empty, node.saved_tensors[-1], Interest(weakref.ref(tensor)))


def plug(value: Value, numbers: Tensor) -> None:
    """Gives a bypassed value its tensor. ``numbers`` shares its memory with nothing."""
    _, tensor, interest = value.socket
    value.become(tensor)
    value.result.data = numbers.detach()
    interest.follow_hooks(value.result)
