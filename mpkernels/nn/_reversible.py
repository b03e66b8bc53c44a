"""The grouped reversible residual block of Li and others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._tensors import check_dense
from mpkernels.nn._options import check_room_for_modules, check_sizes


class GroupRevRes(nn.Module):
    """RevGNN: splits the columns into groups, and ``y[i] = x[i] + gnn_modules[i](g, y[i - 1])``.

    The first group reads the sum of the other groups of ``x``. The backward pass computes ``x``
    from ``y`` again, so a stack of these blocks keeps only its last output, however deep it is.
    Higher derivatives work, but ``create_graph=True`` keeps every block's activations.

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
        return _Reversible.apply(call, x, *args, *call.parameters)[0]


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
        return self._couple(x, self._first_run)

    @torch.no_grad()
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
            change = self._repeat({}, i, given)
            wanted = [given, *(x for x in others if x.requires_grad)]
            found = torch.autograd.grad(change, wanted, grads[i], allow_unused=True)
            for x, part in zip(wanted, found, strict=True):
                if part is not None:
                    totals[x] = totals[x] + part if x in totals else part
            rows[i], by_given = rows[i] - change.detach(), totals.pop(given, 0)
            for j in read:
                grads[j] = grads[j] + by_given
        return torch.cat(rows, -1), torch.cat(grads, -1), [totals.get(x) for x in others]

    def differentiable_gradients(self, grad: Tensor, *inputs: Tensor) -> list[Tensor | None]:
        """The gradients of the input, the arguments and the parameters, with their graph."""
        # Views make these partial derivatives, though one input may have come from another.
        x, *others = views = [each.view_as(each) for each in inputs]
        replacements = dict(zip([*self.args, *self.parameters], others, strict=True))
        y = self._couple(x, partial(self._repeat, replacements))
        wanted = [view for view in views if view.requires_grad]
        found = torch.autograd.grad(y, wanted, grad, create_graph=True, allow_unused=True)
        return list(map(dict(zip(wanted, found, strict=True)).get, views))

    def _couple(self, x: Tensor, run_module: Callable[[int, Tensor], Tensor]) -> Tensor:
        xs = x.chunk(len(self.modules), -1)
        ys = [sum(xs[2:], xs[1])]
        for i, rows in enumerate(xs):
            ys.append(rows + run_module(i, ys[-1]))
        return torch.cat(ys[1:], -1)

    def _first_run(self, i: int, rows: Tensor) -> Tensor:
        self.random_states.append(_random_state(self.device))
        change = self.modules[i](self.g, rows, *self._args_of(i, {}))
        if not isinstance(change, Tensor) or change.shape != rows.shape:
            found = tuple(change.shape) if isinstance(change, Tensor) else shown(change)
            raise DGLError(f"gnn_module must keep the shape {tuple(rows.shape)}, not give {found}")
        return change

    def _repeat(self, replacements: dict[Tensor, Tensor], i: int, rows: Tensor) -> Tensor:
        """Runs a module again, with the same dropout, and leaves its running statistics alone."""
        module = self.modules[i]
        state = {name: buffer.clone() for name, buffer in module.named_buffers()}
        state |= {
            name: replacements[p] for name, p in module.named_parameters() if p in replacements
        }
        random = _replayed(self.random_states[i], self.device)
        with random, torch.enable_grad(), torch.autocast(*self.autocast):
            args = self._args_of(i, replacements)
            return torch.func.functional_call(module, state, (self.g, rows, *args))

    def _args_of(self, i: int, replacements: dict[Tensor, Tensor]) -> list[Tensor]:
        return [replacements.get(rows, rows).chunk(len(self.modules), -1)[i] for rows in self.args]


class _Reversible(torch.autograd.Function):
    """Gives the output, and zeros without memory whose gradient is passed on to ``x``.

    Added to the recomputed ``x``, the zeros tie it to the graph for higher derivatives.
    """

    @staticmethod
    def forward(ctx: Any, call: _Call, x: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        y, zeros = call.run(x), x.new_zeros(()).expand_as(x)
        call.output = y.clone()  # The caller may edit y.
        ctx.call, ctx.previous = call, None
        ctx.save_for_backward(zeros, *others)
        previous = getattr(x.grad_fn, "call", None)
        if isinstance(previous, _Call) and previous.next is None and not x._version:
            ctx.previous, previous.next, previous.output = previous, call, None
        return y, zeros

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_zeros: Tensor) -> tuple[Tensor | None, ...]:
        zeros, *others = ctx.saved_tensors
        x, grad_x, grads = ctx.call.undo(grad)
        if torch.is_grad_enabled():
            grad_x, *grads = ctx.call.differentiable_gradients(grad, x + zeros, *others)
        if ctx.call.next:
            ctx.call.output = None
        if ctx.previous:
            ctx.previous.output = x
        return None, grad_x + grad_zeros, *grads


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
