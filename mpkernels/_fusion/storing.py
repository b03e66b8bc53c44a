"""Computes deferred values, and stores on the way those others that ``costs`` picks."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import cast

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Side
from mpkernels._fusion import bypass, sources
from mpkernels._fusion.costs import is_copy, is_identity, is_product, is_reduction, worth_storing
from mpkernels._fusion.deferred import Leaf, Value, tensor_of, waiting, waiting_operands
from mpkernels._fusion.expressions import reduce
from mpkernels._fusion.lowering import Lowering
from mpkernels._fusion.repeats import Repeats
from mpkernels._fusion.running import evaluate, planned
from mpkernels._fusion.scope import Scope
from mpkernels._primitives.compute import compute


def settle(
    scope: Scope,
    needed: Iterable[Value],
    later: Iterable[Value] = (),
    repeats: Repeats | None = None,
) -> None:
    """Makes plain tensors of values. Those in ``later`` may stay deferred."""
    ordered = sorted(needed, key=lambda value: value.serial)
    if any(value.result is None for value in ordered):
        with scope.own_modes():
            settling = _Settling(scope, [*later, *ordered], repeats or Repeats())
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
    def __init__(self, scope: Scope, later: list[Value], repeats: Repeats) -> None:
        self._scope, self._later, self._repeats = scope, later, repeats

    def expose(self, value: Value) -> None:
        """Gives a value the tensor that the user sees."""
        if value.result is not None:
            return
        if self._is_repeated(value):
            self._store(value)
        is_bypassed = value.socket is not None and tensor_of(value) is not None
        if is_reduction(value):
            roots = [x for x in dict.fromkeys(self._later) if x.result is None]
            roots = [x for x in roots if is_reduction(x) and x.graph is value.graph]
            for root, result in zip(roots, self._computed(roots), strict=True):
                root.become(bypass.switched(self._scope, root, result))
        elif self._is_dense(value) and _gains_by_a_plan(value):
            (result,) = self._computed([value])
            if is_bypassed:
                bypass.plug(value, result)
            else:
                value.become(bypass.switched(self._scope, value, result))
        else:
            for x in waiting_operands(value):
                self.expose(x)
            given = [x.read() for x in value.operands]
            self._repeats.note_read([*given, *_gathered_by([value])], value)
            if is_bypassed:
                result, is_shared = value.call(*given), value.template.is_view or is_identity(value)
                bypass.plug(value, result.clone() if is_shared else result)
            else:
                value.replayed()
            if value.template.is_view and given[0].requires_grad and not value.requires_grad:
                self._scope.saved.aliased.add(value.storage)

    def _store(self, value: Value) -> None:
        """For other kernels to read. A bypassed value's own tensor would take the slow way back."""
        if value.result is not None:
            return
        is_repeated = self._is_repeated(value)
        if is_repeated or (value.socket is not None and self._is_dense(value)):
            (result,) = self._computed([value], is_repeated)
            sources.rest_on(value, bypass.switched(self._scope, value, result))
        else:
            self.expose(value)

    def _is_dense(self, value: Value) -> bool:
        """Whether a kernel can give it. A view must share its memory, and strides must stay."""
        expr, (axes, _, dtype, strides), _, is_view = value.template
        return (
            bool(expr) and axes == "e" and dtype is self._scope.dtype and not (strides or is_view)
        )

    def _is_repeated(self, value: Value) -> bool:
        is_dear = self._is_dense(value) and is_product(value)
        return is_dear and value in self._repeats.among(waiting([value]))

    def _computed(self, roots: Sequence[Value], is_repeated: bool = False) -> list[Tensor]:
        values = waiting(roots)
        graph = _graph_for(values) or self._scope.adjacency
        side: Side = "v" if is_reduction(roots[0]) else "e"
        for x in values:
            if x.graph not in (None, graph) or (_is_shared_view(x) and x not in roots):
                self._store(x)
        values = waiting(roots)
        wanted = self._wanted_later(values) | (set() if is_repeated else self._repeated(values))
        lowering = Lowering(self._scope, graph)
        exprs = [*map(lowering.expr, roots)]
        if worth_storing(values, wanted := wanted - {*roots}):
            plan = planned(self._scope, exprs, side, lowering.inputs)
            for x in reversed(values):  # The rewrites may do without them.
                if x in wanted and (is_copy(x) or lowering.expr(x) not in plan.computes):
                    wanted = (wanted - {x}) | {*waiting_operands(x)}
            for x in worth_storing(values, wanted):
                self._store(x)
            lowering = Lowering(self._scope, graph)
            exprs = [*map(lowering.expr, roots)]
        self._repeats.note_read([*lowering.inputs.tensors, *_gathered_by(values)], values[-1])
        run = partial(evaluate, self._scope, exprs, side, lowering.inputs)
        if is_repeated:
            self._scope.note_fused("a product that a loop repeats, kept")
            return [self._repeats.once(exprs[0], lowering.inputs, lambda: run()[0])]
        return run()

    def _wanted_later(self, values: list[Value]) -> set[Value]:
        now = set(values)
        others = [x for x in waiting(self._later) if x not in now]
        return now & {*self._later, *(y for x in others for y in waiting_operands(x))}

    def _repeated(self, values: list[Value]) -> set[Value]:
        """The last products that a loop repeats."""
        found = set(filter(is_product, self._repeats.among(values)))
        return found.difference(waiting(y for x in found for y in waiting_operands(x)))


def _graph_for(values: Sequence[Value]) -> Adjacency | None:
    """The last that is reduced over, or else one that is gathered from. The others are lookups."""
    return next(filter(None, [*(x.graph for x in reversed(values)), *_gathered_by(values)]), None)


def _gathered_by(values: Sequence[Value]) -> list[Adjacency]:
    leaves = [x for value in values for x in value.operands if isinstance(x, Leaf)]
    return [x.graph for place in "uv" for x in leaves if x.place == place and x.graph]


def _gains_by_a_plan(value: Value) -> bool:
    """For a mere copy, a plan would give the operand, whose backward pass may keep that tensor."""
    assert value.template.expr
    op = value.template.expr.inside("reshape").op
    return op == "linear" or (op != "slot" and bool(waiting_operands(value)))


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
