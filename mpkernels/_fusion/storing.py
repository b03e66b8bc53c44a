"""Computes deferred values, and decides which others to store on the way.

A value that something may read later is stored if computing it again would cost more than reading
it. Any other is inlined in the kernels that need it, or never computed.
"""

import math
from collections.abc import Iterable, Sequence
from typing import cast

from torch import Tensor

from mpkernels._fusion import bypass, sources
from mpkernels._fusion.deferred import Leaf, Value, tensor_of, waiting, waiting_operands
from mpkernels._fusion.expressions import reduce
from mpkernels._fusion.lowering import Lowering
from mpkernels._fusion.running import evaluate, planned
from mpkernels._fusion.scope import Scope
from mpkernels._primitives.compute import compute

# What it costs to read a number, in gathers. A node's rows are often in the cache.
_EDGE_READ, _STORE = 1.5, 3
_NARROW = 4  # Rows this narrow, such as the vectors that forces are taken by, are always stored.
_PRODUCTS = ("linear", "matmul", "rowwise", "softmax")


def settle(scope: Scope, needed: Iterable[Value], later: Iterable[Value] = ()) -> None:
    """Makes plain tensors of values. Those in ``later`` may stay deferred."""
    ordered = sorted(needed, key=lambda value: value.serial)
    if any(value.result is None for value in ordered):
        with scope.own_modes():
            settling = _Settling(scope, [*later, *ordered])
            for value in ordered:
                settling.expose(value)


def reduced(scope: Scope, messages: Value | Tensor, reducer: str, name: str) -> Tensor:
    """What a builtin reduce function gives."""
    if isinstance(messages, Value):
        if messages.result is None and scope.adopts(messages.template.layout.dtype):
            lowering = Lowering(scope, scope.adjacency)
            root = reduce(lowering.expr(messages), reducer)
            return evaluate(scope, [root], "v", lowering.inputs)[0]
        settle(scope, [messages])
        messages = messages.result
    return compute(scope.adjacency, "copy", reducer, ("e", cast("Tensor", messages), name))


class _Settling:
    def __init__(self, scope: Scope, later: list[Value]) -> None:
        self._scope, self._later = scope, later

    def expose(self, value: Value) -> None:
        """Gives a value the tensor that the user sees."""
        if value.result is not None:
            return
        is_bypassed = value.socket is not None and tensor_of(value) is not None
        if _is_reduction(value):
            roots = [x for x in dict.fromkeys(self._later) if _is_reduction(x)]
            roots = [x for x in roots if x.graph is value.graph and x.result is None]
            for root, result in zip(roots, self._computed(roots), strict=True):
                root.become(bypass.switched(self._scope, root, result))
        elif self._gains(value):
            (result,) = self._computed([value])
            if is_bypassed:
                bypass.plug(value, result)
            else:
                value.become(bypass.switched(self._scope, value, result))
        else:
            for x in waiting_operands(value):
                self.expose(x)
            if is_bypassed:
                result = value.call(*[x.read() for x in value.operands])
                is_shared = value.template.is_view or _is_identity(value)
                bypass.plug(value, result.clone() if is_shared else result)
            else:
                value.replayed()

    def _store(self, value: Value) -> None:
        if value.socket is None or not self._gains(value):
            self.expose(value)
        elif value.result is None:  # Its own tensor would take the slow way back.
            (result,) = self._computed([value])
            sources.rest_on(value, bypass.switched(self._scope, value, result))

    def _gains(self, value: Value) -> bool:
        """Whether a kernel can give it. A view must share its memory, and strides must stay."""
        expr, (axes, _, dtype, strides), _, is_view = value.template
        is_dense = bool(expr) and axes == "e" and not (strides or is_view)
        return is_dense and dtype is self._scope.dtype and bool(waiting_operands(value))

    def _computed(self, roots: Sequence[Value]) -> list[Tensor]:
        *_, last = values = waiting(roots)
        graph = _graph_for(values) or self._scope.adjacency
        side = "v" if _is_reduction(last) else "e"
        for x in values:
            if x.graph not in (None, graph) or (_is_shared_view(x) and x not in roots):
                self._store(x)
        values = waiting(roots)
        wanted = self._wanted_later(values) - {*roots}
        if _worth_storing(values, wanted):  # unless the rewrites do without them
            lowering = Lowering(self._scope, graph)
            plan = planned(self._scope, [*map(lowering.expr, roots)], side, lowering.inputs)
            for x in reversed(values):
                if x in wanted and (_is_copy(x) or lowering.expr(x) not in plan.computes):
                    wanted = (wanted - {x}) | {*waiting_operands(x)}
            for x in _worth_storing(values, wanted):
                self._store(x)
        lowering = Lowering(self._scope, graph)
        return evaluate(self._scope, [*map(lowering.expr, roots)], side, lowering.inputs)

    def _wanted_later(self, values: list[Value]) -> set[Value]:
        now = set(values)
        others = [x for x in waiting(self._later) if x not in now]
        return now & {*self._later, *(y for x in others for y in waiting_operands(x))}


def _graph_for(values: Sequence[Value]) -> sources.Adjacency | None:
    """The last that is reduced over, or else one that is gathered from. The others are lookups."""
    leaves = [x for value in values for x in value.operands if isinstance(x, Leaf)]
    gathered = [x for place in "uv" for x in leaves if x.place == place]
    return next((x.graph for x in (*reversed(values), *gathered) if x.graph), None)


def _worth_storing(values: Sequence[Value], wanted: set[Value]) -> list[Value]:
    if not wanted:
        return []
    # The user may compare a value with its extreme, so both must be made of the same bits.
    is_exact = any(_is_reduction(x) and _expr(x).detail[0] in ("max", "min") for x in values)
    reads: dict[Value | Leaf, dict[object, float]] = {}  # to compute each one again
    stored = []
    for value in values:
        width, found = _expr(value).width, {}
        for x in value.operands:
            found |= reads[x] if x in reads else _reading(x)
        if value.place != "e":
            found = {value: width}
        elif _expr(value).inside("reshape").op in _PRODUCTS:
            found = {value: math.inf}
        is_dear = is_exact or width <= _NARROW or sum(found.values()) >= _STORE * width
        if value in wanted and value.place == "e" and is_dear and not _is_identity(value):
            stored.append(value)
            found = {value: _EDGE_READ * width}
        reads[value] = found
    return stored


def _reading(x: Value | Leaf) -> dict[object, float]:
    if x.place == "shared":
        return {}
    tensor = x.read()
    is_on_edges = x.place == "e" or isinstance(x, Value)
    return {id(tensor): math.prod(tensor.shape[1:]) * (_EDGE_READ if is_on_edges else 1)}


def _expr(value: Value) -> sources.Expr:
    assert value.template.expr
    return value.template.expr


def _is_reduction(value: Value) -> bool:
    return value.graph is not None and value.template.layout.axes == "n"


def _is_identity(value: Value) -> bool:
    return value.template.expr is not None and value.template.expr.op == "slot"


def _is_copy(value: Value) -> bool:
    return value.template.is_view or _expr(value).op == "cat"


def _is_shared_view(value: Value) -> bool:
    """A view that the user holds, beside another way to its memory. It cannot have a socket."""
    if not (value.template.is_view and bypass.is_held(value)):
        return False
    while value.template.is_view:
        base = value.operands[0]
        if isinstance(base, Leaf) or base.views > 1 or base.result is not None:
            return True
        if tensor_of(value := base) is not None:
            return True
    return False
