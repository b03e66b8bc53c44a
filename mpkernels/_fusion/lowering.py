"""From recorded values to expressions over numbered operands, and from those to tensors."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.expression import Expr, constant, operand
from mpkernels._fusion.deferred import Leaf, Value
from mpkernels._fusion.expressions import filled, reduce
from mpkernels._fusion.running import Inputs, evaluate
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.terms import require
from mpkernels._primitives.compute import compute

_SEVERAL = object()


class Lowering:
    """Numbers operands in the order of their use, so that equal functions give equal expressions.

    It reads the recordings of a reducer's buckets side by side. A number that differs among them
    becomes a field of the destinations, whose bucket is in ``buckets``.
    """

    def __init__(self, scope: Scope, buckets: Tensor | None = None) -> None:
        self.inputs = Inputs([], [], [], [])
        self._scope, self._buckets = scope, buckets
        self._known: dict[Any, Expr] = {}

    def expr(self, *alike: Any) -> Expr:
        """Raises ``Unknown`` if the buckets' values differ in more than numbers."""
        first = alike[0]
        require(all(type(x) is type(first) for x in alike))
        if isinstance(first, Leaf):
            require(all(x.place == first.place for x in alike))
            return self._operand([x.replayed() for x in alike], first.place)
        if alike not in self._known:
            self._known[alike] = self._of_values(*alike)
        return self._known[alike]

    def _of_values(self, first: Value, *others: Value) -> Expr:
        alike, (template, layout, *_) = (first, *others), first.template
        if any(x.result is not None for x in alike):
            require(all(x is first for x in others))
            rows = first.result.reshape(-1, *layout.row) if layout.axes == "E" else first.result
            return self._operand([rows], "e")
        assert template
        require(all(x.template.expr is template for x in others))
        if template.op == "slot":  # An index, or the tensor that gave a type, is not an operand.
            return self.expr(*[x.operands[template.detail[0]] for x in alike])
        operands = [self.expr(*each) for each in zip(*[x.operands for x in alike], strict=True)]
        numbers = zip(*[x.template.numbers for x in alike], strict=True)
        return filled(template, *operands, *map(self._number, numbers))

    def _operand(self, tensors: Sequence[Tensor], place: Any) -> Expr:
        x, inputs = tensors[0], self.inputs
        if any(other is not x for other in tensors):
            require(all(not other.dim() for other in tensors))
            return self._by_bucket(torch.stack([t.to(self._scope.dtype) for t in tensors]))
        if (key := (id(x), place)) not in self._known:
            if isinstance(place, Adjacency):
                inputs.lookups.extend([] if place in inputs.lookups else [place])
                place = inputs.lookups.index(place)
            row = x.shape if place == "shared" else x.shape[1:]
            self._known[key] = operand(len(inputs.tensors), place, row)
            inputs.operands.append(self._known[key])
            inputs.tensors.append(x)
        return self._known[key]

    def _number(self, values: tuple[float, ...]) -> Expr:
        if (key := repr(values)) not in self._known:
            if any(repr(value) != repr(values[0]) for value in values[1:]):
                device = self._scope.adjacency.device
                numbers = torch.tensor(values, dtype=self._scope.dtype, device=device)
                self._known[key] = self._by_bucket(numbers)
            else:
                self._known[key] = constant(len(self.inputs.constants))
                self.inputs.constants.append(values[0])
        return self._known[key]

    def _by_bucket(self, numbers: Tensor) -> Expr:
        assert self._buckets is not None
        return self._operand([numbers.index_select(0, self._buckets)], "v")


def settle(scope: Scope, needed: Iterable[Value], later: Iterable[Value] = ()) -> None:
    """Computes values for each edge, fused. Those in ``later`` stay deferred.

    Whatever reads one of them then reads its tensor, so that gradients by it are whole. Work on
    edges that several of them need is done once.
    """
    roots = {value for value in needed if value.result is None}
    if not roots:
        return
    readers: dict[Value, object] = dict.fromkeys(later)
    for value in reversed(_waiting([*roots, *readers])):
        if readers.get(value) is _SEVERAL and _is_costly(value):
            roots.add(value)
        reader = value if value in roots else readers[value]
        for x in _waiting_operands(value):
            readers[x] = reader if readers.get(x, reader) is reader else _SEVERAL
            if value in roots and not _gains(scope, value):
                roots.add(x)
    for value in sorted(roots, key=lambda value: value.serial):
        if _gains(scope, value) and _waiting_operands(value):
            lowering = Lowering(scope)
            value.become(*evaluate(scope, [lowering.expr(value)], "e", lowering.inputs))
        else:
            with scope.own_modes():
                value.replayed()


def reduced(scope: Scope, messages: Value | Tensor, reducer: str, name: str) -> Tensor:
    """What a builtin reduce function gives."""
    if isinstance(messages, Value):
        if messages.result is None and scope.adopts(messages.template.layout.dtype):
            lowering = Lowering(scope)
            root = reduce(lowering.expr(messages), reducer)
            return evaluate(scope, [root], "v", lowering.inputs)[0]
        settle(scope, [messages])
        messages = messages.result
    return compute(scope.adjacency, "copy", reducer, ("e", cast("Tensor", messages), name))


def _waiting_operands(value: Value) -> list[Value]:
    return [x for x in value.operands if isinstance(x, Value) and x.result is None]


def _waiting(values: list[Value]) -> list[Value]:
    """They and all that they need, in the order of their recording."""
    found = set()
    while values:
        if (value := values.pop()) not in found:
            found.add(value)
            values += _waiting_operands(value)
    return sorted(found, key=lambda value: value.serial)


def _gains(scope: Scope, value: Value) -> bool:
    """Whether a kernel can give it. A view must share its memory, and strides must stay."""
    expr, (axes, _, dtype, strides), _, is_view = value.template
    return bool(expr) and axes == "e" and dtype is scope.dtype and not (strides or is_view)


def _is_costly(value: Value) -> bool:
    expr = value.template.expr
    is_copy = value.template.is_view or (expr is not None and expr.op == "cat")
    return value.place == "e" and not is_copy
