"""Watches a function's torch calls. Those that we know give deferred tensors, and the rest run.

Nothing else is deferred: Python runs as written, on every call.
"""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mpkernels import _torch
from mpkernels._backends.contraction import Shape
from mpkernels._fusion import calls, gates, sources, views
from mpkernels._fusion.deferred import METADATA, Deferred, Leaf, Value, can_read
from mpkernels._fusion.lowering import settle
from mpkernels._fusion.scope import Scope, outnumber
from mpkernels._fusion.templates import FLOATS, Layout, called, frozen, layout_of, outcome
from mpkernels._fusion.terms import Axes, Unknown, require
from mpkernels._fusion.translations import COMPARISONS, TRANSLATIONS

_MAX_DEPTH = 40  # Replaying and rewriting recurse.


class Recording(TorchFunctionMode):
    """That of a message function. It watches inside a ``with`` block."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.is_open = scope, False
        self.leads: dict[Axes, Shape] = {"e": (scope.adjacency.num_edges,)}
        self._made: list[weakref.ref[Tensor]] = []

    def __enter__(self) -> Recording:
        gates.enter(self)
        self.is_open = True
        return super().__enter__()

    def __exit__(self, kind: Any, *error: Any) -> None:
        self.close()
        if self.scope.has_escaped and kind is None:
            raise RuntimeError("The function caught the error that should have started it again")

    def close(self) -> None:
        """Safe to repeat, since Ctrl-C can cut entering or leaving short."""
        self.is_open = False
        gates.leave()
        if _torch.is_innermost_mode(self):
            super().__exit__(None, None, None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if self.is_open and func not in METADATA:
            try:
                with _torch.DisableTorchFunction():
                    return self._record(func, args, kwargs)
            except Unknown:
                pass
            self.before_running(func, kwargs)
        return func(*args, **kwargs)

    # What has to be computed, and when.

    def defer(self, value: Value) -> Deferred:
        axes, row, *_ = value.template.layout
        tensor = Deferred.of(value, views.full_shape(self.leads, axes, row), self)
        self._made.append(weakref.ref(tensor))
        return tensor

    def reachable(self) -> list[Value]:
        """The values whose deferred tensors something still holds."""
        return [x._value for ref in self._made if isinstance(x := ref(), Deferred)]

    def compute(self, value: Value, func: Any) -> None:
        """With gradients, what came before is replayed: the user may yet differentiate by it."""
        self.scope.note_stop(calls.name_of(func))
        with self.scope.own_modes():
            if torch.is_grad_enabled():
                value.replayed()
            else:
                settle(self.scope, [value], self.reachable())

    def compute_all(self, why: str) -> None:
        if waiting := self.reachable():
            self.scope.note_stop(why)
            with self.scope.own_modes():
                for value in waiting:
                    value.replayed()
        self._made.clear()

    def stop(self, why: str) -> None:
        """For when edits could no longer be seen."""
        self.is_open = False
        self.compute_all(why)

    def before_running(self, func: Any, kwargs: dict[str, Any]) -> None:
        if calls.hands_out_memory(func):
            self.stop(calls.name_of(func))
        elif calls.may_edit(func, kwargs):
            self.compute_all(calls.name_of(func))

    def note_size(self) -> None:
        """The function read how many edges or nodes it has."""

    # Recording one call.

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if handler := _HANDLERS.get(func):
            require(args and self.scope.is_in_own_modes())
            return handler(self, func, args, kwargs)
        if pure := calls.out_of_place(func, kwargs):
            return self._in_place(pure[0], args, pure[1])
        require(func in TRANSLATIONS and kwargs.get("out") is None)
        return self._known(func, args, kwargs)

    def _known(self, func: Any, args: Any, kwargs: dict[str, Any], written: Any = None) -> Any:
        """``written`` replays the user's own call, if this is a simpler one that stands for it."""
        operands: list[Value | Leaf] = []
        key = frozen((*args, *kwargs.values()), partial(self._layout, operands))
        is_plain = Value not in map(type, operands)
        require(not is_plain or any(x.place == "e" for x in operands))
        require(self.scope.is_in_own_modes())
        if (found := outcome(func, key, tuple(kwargs), torch.get_default_dtype())) is None:
            raise Unknown
        if not found.templates:
            require(not is_plain)  # Unlike its sample, it may have gaps for `contiguous` to close.
            return args[0]
        require(not (is_plain and found.templates[0].is_view))  # It costs nothing now.
        require(found.dtype is None or self.scope.adopts(found.dtype))
        call = written or partial(called, func, key, tuple(kwargs))
        has_gradient = func not in calls.WITHOUT_GRADIENT
        if found.container is None:
            return self._result(Value(found.templates[0], operands, call), has_gradient)
        whole = Value(found.templates[0], operands, call)
        return found.container(
            [
                self._result(Value(each, operands, partial(_piece, whole, i)), has_gradient)
                for i, each in enumerate(found.templates)
            ]
        )

    def _layout(self, operands: list[Value | Leaf], x: Tensor) -> Layout:
        if isinstance(x, Deferred):
            value = x._value
            require(x._recorder is self and value.template.expr and value.depth < _MAX_DEPTH)
            operands.append(value)
            return value.template.layout
        require(can_read(x, self.scope.adjacency.device))
        on_edges = x.shape[:1] == self.leads.get("e")
        operands.append(Leaf(x, "e" if on_edges else "shared"))
        return layout_of(x, "e" if on_edges else "")

    def _result(self, value: Value, has_gradient: bool) -> Deferred:
        value.requires_grad &= has_gradient
        if value.template.is_view and isinstance(base := value.operands[0], Value):
            base.is_viewed = True
        return self.defer(value)

    def _in_place(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """An edit of a tensor that shares its memory with no other only gives it a new value."""
        require(args and isinstance(args[0], Deferred) and func not in COMPARISONS)
        target, old = args[0], args[0]._value
        require(not old.template.is_view and not old.is_viewed)
        result = self._record(func, args, kwargs)
        if result is not target:
            new = result._value
            require(new.template.layout == old.template.layout and not new.template.is_view)
            target._value, new.deferred, old.deferred = new, old.deferred, None
            target.requires_grad = new.requires_grad
        return target

    # Calls that need more than their layouts.

    def _resize(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        x, simpler = args[0], calls.RESIZES[func]
        require(isinstance(x, Deferred) and not kwargs)
        sizes = calls.sizes_in(args[1:])
        axes, row = views.resized(
            simpler, x._value.template.layout.axes, tuple(x.shape), sizes, self.leads
        )
        if axes == "nd" or sizes[0] != (1 if simpler is views.repeat else -1):
            self.note_size()
        if simpler in (views.expand, views.repeat) and x.shape[1:2] == (1,):
            self.note_size()  # The size that it gets may be a degree.
        return self._known(simpler, (x, axes, row), {}, lambda x: func(x, sizes))

    def _resize_as(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        require(len(args) == 2 and isinstance(args[1], Tensor))
        self.note_size()
        call = calls.RESIZES_AS[func], (args[0], args[1].shape), kwargs
        if isinstance(args[0], Deferred):
            return self._resize(*call)
        return calls.plainly(*call)

    def _convert(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Conversions and ``new_zeros`` and its kin read only a type and a device."""
        x = args[0]
        empty = [_empty_like(x) if isinstance(x, Deferred) else x for x in args]
        require(any(isinstance(each, Deferred) for each in args) and "memory_format" not in kwargs)
        rest = args[1:] if func in calls.FACTORIES else empty[1:]
        result = calls.plainly(func, (empty[0], *rest), kwargs)
        if func in calls.FACTORIES or not isinstance(x, Deferred):
            return result
        if result is empty[0]:
            return x
        require(isinstance(result, Tensor) and result.device == x.device)
        require(result.layout == torch.strided)
        return self._known(views.cast, (x, result.dtype), {})

    def _dropout(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """A product with a mask, which follows from a seed that is drawn now."""
        x, rate = args[0], kwargs["p"]
        require(isinstance(x, Deferred) and isinstance(rate, int | float) and 0 <= rate < 1)
        if not (kwargs["training"] and rate):
            return x
        axes, row, dtype, _ = x._value.template.layout
        require(axes in ("e", "nd", "m") and self.scope.adopts(dtype))
        product = self._in_place if kwargs["inplace"] else self._known
        return product(Tensor.mul, (x, self.mask(axes, row, rate)), {})

    def mask(self, axes: Axes, row: Shape, rate: float) -> Deferred:
        return self.defer(sources.noise(self.scope, row, rate))

    def _look_up(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        table, index = calls.table_and_index(func, args, kwargs)
        if index is None:
            require(func in TRANSLATIONS)
            return self._known(func, args, kwargs)
        require(index.shape == self.leads.get("e") and table.dtype in FLOATS)
        require(can_read(table, self.scope.adjacency.device) and table.dim())
        require(not outnumber(len(table), len(index)))
        require(index.is_cpu)  # To check the ids, we would wait for a GPU, which no capture may.
        if isinstance(index, Deferred):  # Its range is checked now.
            index._value.replayed()
        return self.defer(sources.looked_up(self.scope, table, index, calls.LOOKUPS[func]))


def _empty_like(x: Tensor) -> Tensor:
    return torch.empty(0, dtype=x.dtype, device=x.device)


def _piece(whole: Value, number: int, *operands: Tensor) -> Tensor:
    return whole.replayed()[number]


_HANDLERS = {
    **dict.fromkeys(calls.RESIZES, Recording._resize),
    **dict.fromkeys(calls.RESIZES_AS, Recording._resize_as),
    **dict.fromkeys(calls.CONVERSIONS | calls.FACTORIES, Recording._convert),
    **dict.fromkeys(calls.LOOKUPS, Recording._look_up),
    F.dropout: Recording._dropout,
}
