"""The grouped reversible residual block of Li and others."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._tensors import check_dense
from mpkernels.nn._options import check_room_for_modules, check_sizes


class GroupRevRes(nn.Module):
    """RevGNN: splits the columns into groups, and ``y[i] = x[i] + gnn_modules[i](g, y[i - 1])``.

    The first group reads the sum of the other groups of ``x``. The backward pass computes ``x``
    from ``y`` again, so a stack of these blocks keeps only its last output, however deep it is. It
    has first derivatives only.

    Args:
        gnn_module: Maps a graph and one group to rows of the same shape. Each further group gets
            a copy of it.
        groups: The number of groups.
    """

    def __init__(self, gnn_module: nn.Module, groups: int = 2) -> None:
        super().__init__()
        if not isinstance(gnn_module, nn.Module):
            raise DGLError(f"gnn_module must be a torch module, but got {shown(gnn_module)}")
        check_sizes(2, groups=groups)
        check_room_for_modules("groups", groups, 0)
        self.gnn_modules = nn.ModuleList([gnn_module, *map(deepcopy, [gnn_module] * (groups - 1))])
        self.groups = groups

    def forward(self, g: DGLGraph, x: Tensor, *args: Tensor) -> Tensor:
        """Maps ``[nodes, ..., width]`` to the same shape.

        Each of ``args`` is split into groups as ``x`` is, and passed on to the modules.
        """
        for name, rows in [("x", x), *(("each further argument", rows) for rows in args)]:
            check_dense(rows, name)
            if not rows.dim() or rows.shape[-1] % self.groups:
                raise DGLError(
                    f"{name} must split into {self.groups} groups of columns, "
                    f"but has shape {tuple(rows.shape)}"
                )
        call = _Call(self, g, args, x.device)
        if not torch.is_grad_enabled():
            return call.run(x)
        return _Reversible.apply(call, x, *args, *call.parameters)


class _Call:
    """One use of a block, with what it takes to repeat it."""

    def __init__(
        self, block: GroupRevRes, g: DGLGraph, args: tuple[Tensor, ...], device: torch.device
    ) -> None:
        self.modules, self.g, self.device = block.gnn_modules, g, device
        self.args = [rows.detach().requires_grad_(rows.requires_grad) for rows in args]
        self.parameters = [p for p in block.parameters() if p.requires_grad]
        kind = device.type
        self.autocast = kind, torch.get_autocast_dtype(kind), torch.is_autocast_enabled(kind)
        self.random_states: list[list[Tensor]] = []
        self.output: Tensor | None = None
        self.next: _Call | None = None  # It took the output, and can compute it again.

    def run(self, x: Tensor) -> Tensor:
        xs = x.chunk(len(self.modules), -1)
        ys = [sum(xs[2:], xs[1])]
        for i, module in enumerate(self.modules):
            self.random_states.append(_random_state(self.device))
            change = module(self.g, ys[-1], *self._args_of(i))
            if not isinstance(change, Tensor) or change.shape != xs[i].shape:
                found = tuple(change.shape) if isinstance(change, Tensor) else shown(change)
                raise DGLError(
                    f"gnn_module must keep the shape {tuple(xs[i].shape)}, not give {found}"
                )
            ys.append(xs[i] + change)
        return torch.cat(ys[1:], -1)

    def undo(self, grad: Tensor) -> tuple[Tensor, Tensor, list[Tensor | None]]:
        """The input, its gradient, and the gradients of the arguments and the parameters."""
        y = self.output
        if y is None:  # The next block has had no part in this backward pass.
            assert self.next
            y = self.next.undo(torch.zeros_like(grad))[0]
        # Group by group from the last, these turn from the output's into the input's.
        rows, grads = (list(whole.chunk(len(self.modules), -1)) for whole in (y, grad))
        others = [*self.args, *self.parameters]
        totals: dict[Tensor, Tensor] = {}
        for i in reversed(range(len(rows))):
            read = [i - 1] if i else range(1, len(rows))
            given = sum((rows[j] for j in read[1:]), rows[read[0]]).detach().requires_grad_()
            change = self._repeat(i, given)
            wanted = [given, *(x for x in others if x.requires_grad)]
            found = torch.autograd.grad(change, wanted, grads[i], allow_unused=True)
            for x, part in zip(wanted, found, strict=True):
                if part is not None:
                    totals[x] = totals[x] + part if x in totals else part
            rows[i], by_given = rows[i] - change.detach(), totals.pop(given, 0)
            for j in read:
                grads[j] = grads[j] + by_given
        return torch.cat(rows, -1), torch.cat(grads, -1), [totals.get(x) for x in others]

    def _repeat(self, i: int, rows: Tensor) -> Tensor:
        """Runs a module again, with the same dropout, and leaves its running statistics alone."""
        module = self.modules[i]
        buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
        random = _replayed(self.random_states[i], self.device)
        with random, torch.enable_grad(), torch.autocast(*self.autocast):
            return torch.func.functional_call(module, buffers, (self.g, rows, *self._args_of(i)))

    def _args_of(self, i: int) -> list[Tensor]:
        return [rows.chunk(len(self.modules), -1)[i] for rows in self.args]


class _Reversible(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, x: Tensor, *others: Tensor) -> Tensor:
        y = call.run(x)
        call.output = y.clone()  # The caller may edit y.
        ctx.call, ctx.previous = call, None
        ctx.save_for_backward(*others)
        previous = getattr(x.grad_fn, "call", None)
        if isinstance(previous, _Call) and previous.next is None and not x._version:
            ctx.previous, previous.next, previous.output = previous, call, None
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors  # raises if one has been edited since
        x, grad_x, others = ctx.call.undo(grad)
        if ctx.call.next:
            ctx.call.output = None
        if ctx.previous:
            ctx.previous.output = x
        return None, grad_x, *others


def _random_state(device: torch.device) -> list[Tensor]:
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


def _set_random_state(state: list[Tensor], device: torch.device) -> None:
    torch.set_rng_state(state[0])
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(state[1], device)


@contextmanager
def _replayed(state: list[Tensor], device: torch.device) -> Iterator[None]:
    now = _random_state(device)
    try:
        _set_random_state(state, device)
        yield
    finally:
        _set_random_state(now, device)
