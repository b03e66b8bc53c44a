"""Watches a function's torch calls. Those that we know give deferred tensors, and the rest run.

Nothing else is deferred: Python runs as written, on every call.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mpkernels import _torch
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Shape
from mpkernels._fusion import calls, sources, views
from mpkernels._fusion.deferred import (
    METADATA,
    Deferred,
    Leaf,
    Value,
    can_read,
    compute_deferred,
    name_of,
    waiting,
)
from mpkernels._fusion.handlers import HANDLERS
from mpkernels._fusion.repeats import Repeats
from mpkernels._fusion.saved import storage_of
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.storing import settle
from mpkernels._fusion.templates import Layout, called, frozen, layout_of, outcome
from mpkernels._fusion.terms import Axes, Unknown, require
from mpkernels._fusion.translations import COMPARISONS, TAKERS, TRANSLATIONS
from mpkernels._fusion.watching import Watcher
from mpkernels._primitives.compute import Operand

RECORDED = {*TRANSLATIONS, *calls.IN_PLACE, *HANDLERS}
_MAX_DEPTH = 40  # Replaying and rewriting recurse.


class Recording(Watcher):
    """That of a message function. It watches inside a ``with`` block."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.repeats = scope, Repeats()
        self.leads: dict[Axes, Shape] = {"e": (scope.adjacency.num_edges,)}
        self._made: list[weakref.ref[Any]] = []

    def __exit__(self, *error: Any) -> None:
        self.close()
        if self.scope.has_escaped and error[0] is None:
            raise RuntimeError("The function caught the error that should have started it again")

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if self.is_open and func not in METADATA:
            with _torch.DisableTorchFunction():
                try:
                    return self.record(func, args, kwargs)
                except Unknown:
                    pass
                self.before_running(func, args, kwargs)
        return func(*args, **kwargs)

    # What has to be computed, and when.

    def defer(self, value: Value) -> Deferred:
        axes, row, *_ = value.template.layout
        leads = self.leads if value.graph is None else {**self.leads, "n": (value.graph.num_dst,)}
        tensor = Deferred.of(value, views.full_shape(leads, axes, row), self)
        self._made.append(weakref.ref(tensor))
        return tensor

    def reachable(self) -> list[Value]:
        """The values whose deferred tensors something still holds."""
        tensors = [x for ref in self._made if isinstance(x := ref(), Deferred)]
        self._made = [*map(weakref.ref, tensors)]
        return [x._value for x in tensors]

    def stop_reading(self, storages: set[int | None], why: str) -> None:
        """Computes the reachable values that depend on this memory."""
        found: set[Value | Leaf] = set()
        values = waiting(reachable := self.reachable())
        deferred = set(values)
        for value in values:
            if any(x in found if x in deferred else x.storage in storages for x in value.operands):
                found.add(value)
        self.compute([value for value in reachable if value in found], why)
        self.repeats.forget(storages)

    def compute(self, values: Sequence[Value], why: str) -> None:
        if why and any(value.template.layout.axes != "n" for value in values):
            self.scope.note_stop(why)
        if values:
            settle(self.scope, values, self.reachable(), self.repeats)

    def compute_all(self, why: str) -> None:
        self.compute(self.reachable(), why)

    def pause(self, why: str) -> None:
        """For good: edits could no longer be seen."""
        self.is_open = False
        self.compute_all(why)
        self.finish()

    def finish(self, needed: Sequence[Value] = (), later: Sequence[Value] = ()) -> None:
        settle(self.scope, [*self.reachable(), *needed], later)
        with _torch.DisableTorchFunction():
            self.scope.saved.release()

    def before_running(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if calls.is_blind(func):
            compute_deferred([args, kwargs], func)
        if calls.hands_out_memory(func):
            self.pause(name_of(func))
        elif edited := calls.edited(func, args, kwargs):
            self.before_editing(edited, name_of(func))
        elif func in calls.BACKWARD:
            compute_deferred([args, kwargs], func)
            self.repeats.forget()

    def before_editing(self, tensors: list[Tensor], why: str) -> None:
        compute_deferred(tensors, why)
        self.stop_reading(storages := set(map(storage_of, tensors)), why)
        self.scope.saved.before_editing(storages)

    def graphs(self) -> list[Adjacency]:
        """Those whose ends an index may be."""
        return [self.scope.adjacency]

    def note_size(self) -> None:
        """The function read how many edges or nodes it has."""

    # Recording one call.

    def record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if handler := HANDLERS.get(func):
            require(args and self.scope.is_in_own_modes())
            return handler(self, func, args, kwargs)
        if pure := calls.out_of_place(func, kwargs):
            return self.in_place(pure[0], args, pure[1])
        require(func in TRANSLATIONS and kwargs.get("out") is None)
        return self.known(func, args, kwargs)

    def known(self, func: Any, args: Any, kwargs: dict[str, Any], written: Any = None) -> Any:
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
        whole, results = Value(found.templates[0], operands, call), []
        for i, template in enumerate(found.templates):
            value = Value(template, operands, partial(_piece, call, i))
            value.piece = whole, i
            results.append(self._result(value, has_gradient))
        return found.container(results)

    def own_value(self, x: Tensor) -> Value | None:
        """Of a deferred tensor that an expression here can extend. Any other is computed."""
        if isinstance(x, Deferred):
            expr, layout, *_ = (value := x._value).template
            is_own = x._recorder is self and (layout.axes in self.leads or layout.axes in TAKERS)
            if is_own and expr and value.depth < _MAX_DEPTH:
                return value
            compute_deferred(x, "an operand that is not recorded with the others")
            require(self.is_open)
        return None

    def _layout(self, operands: list[Value | Leaf], x: Tensor) -> Layout:
        if value := self.own_value(x):
            operands.append(value)
            return value.template.layout
        require(can_read(x, self.scope))
        on_edges = x.shape[:1] == self.leads.get("e")
        operands.append(Leaf(x, "e" if on_edges else "shared"))
        return layout_of(x, "e" if on_edges else "")

    def read(self, graph: Adjacency, operand: Operand) -> Value | Leaf:
        """An operand of a builtin."""
        if value := self.own_value(operand[1]):
            require(value.template.layout.axes == "e")
            return value
        return sources.leaf(self.scope, graph, operand)

    def _result(self, value: Value, has_gradient: bool) -> Deferred:
        value.requires_grad &= has_gradient
        if value.template.is_view and isinstance(base := value.operands[0], Value):
            base.views += 1
        return self.defer(value)

    def in_place(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
        """An edit of a tensor that shares its memory with no other only gives it a new value."""
        require(args and isinstance(args[0], Deferred) and func not in COMPARISONS)
        target, old = args[0], args[0]._value
        require(not old.template.is_view and not old.views and old.socket is None)
        result = self.record(func, args, kwargs)
        require(isinstance(target, Deferred))  # Another operand may have needed it.
        if result is not target:
            new = result._value
            require(new.template.layout == old.template.layout and not new.template.is_view)
            target._value, new.deferred, old.deferred = new, old.deferred, None
            target.requires_grad = new.requires_grad
        return target

    def mask(self, axes: Axes, row: Shape, rate: float) -> Deferred:
        return self.defer(sources.noise(self.scope, row, rate))


def _piece(call: Any, number: int, *operands: Tensor) -> Tensor:
    return call(*operands)[number]
