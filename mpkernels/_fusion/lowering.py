"""From recorded values to expressions over numbered operands."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.expression import Expr, constant, operand
from mpkernels._fusion.deferred import Leaf, Value
from mpkernels._fusion.expressions import filled
from mpkernels._fusion.running import Inputs
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.terms import require


class Lowering:
    """Numbers operands in the order of their use, so that equal functions give equal expressions.

    It reads the recordings of a reducer's buckets side by side. A number that differs among them
    becomes a field of the destinations, whose bucket is in ``buckets``.
    """

    def __init__(self, scope: Scope, graph: Adjacency, buckets: Tensor | None = None) -> None:
        self.inputs = Inputs(graph, [], [], [], [])
        self._scope, self._buckets = scope, buckets
        self._known: dict[Any, Expr] = {}

    def expr(self, *alike: Any) -> Expr:
        """Raises ``Unknown`` if the buckets' values differ in more than numbers."""
        first = alike[0]
        require(all(type(x) is type(first) for x in alike))
        if isinstance(first, Leaf):
            require(all(x.place == first.place for x in alike))
            return self._operand([x.read() for x in alike], self._place(first))
        if alike not in self._known:
            self._known[alike] = self._of_values(*alike)
        return self._known[alike]

    def _place(self, leaf: Leaf) -> Any:
        """An end of another graph with as many edges is a table that they look up."""
        if leaf.graph in (None, self.inputs.graph) or leaf.place == "e":
            return leaf.place
        return leaf.graph if leaf.place == "v" else leaf.graph.cached(Adjacency.reversed)

    def _of_values(self, first: Value, *others: Value) -> Expr:
        alike, (template, layout, *_) = (first, *others), first.template
        if any(x.result is not None for x in alike):
            require(all(x is first for x in others))
            rows = first.read().movedim(0, 1) if layout.axes == "S" else first.read()
            return self._operand(
                [rows.reshape(-1, *layout.row) if layout.axes == "E" else rows], "e"
            )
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
