"""Splits an edge program into as few passes over the edges as its outputs allow."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Shape, Slot
from mpkernels._backends.expression import Expr, Place, operand
from mpkernels._backends.program import Edges, Output, Pass
from mpkernels._primitives.contract import contract

_SIDES = ("u", "v", "e")
_OPERATORS = ("add", "sub", "mul", "div")

Results = list[tuple[Tensor, Tensor | None]]


class Builtin(NamedTuple):
    """An output that is one operator, and so has a tuned loop."""

    spec: Contraction
    numbers: tuple[int, int]
    shape: Shape

    def __call__(self, edges: Edges, tensors: Sequence[Tensor]) -> Tensor:
        slots = zip(self.numbers, (self.spec.lhs, self.spec.rhs), strict=True)
        lhs, rhs = (_with_rows(tensors[number], slot.shape) for number, slot in slots)
        out = contract(self.spec, edges.graph, lhs, rhs)  # type: ignore[arg-type]
        return _with_rows(out, self.shape)


def _with_rows(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if tensor.shape[1:] == shape else tensor.reshape(tensor.shape[0], *shape)


def as_builtin(output: Output, dtypes: Sequence[torch.dtype]) -> Builtin | None:
    value, place, reducer, dtype = output
    summed = value.inside("reshape")
    terms = summed.inside("sum")
    is_copy = terms.op not in _OPERATORS
    slots, numbers = [], []
    for arg in (terms, terms) if is_copy else terms.args:
        row = arg.inside("broadcast")
        leaf = row.inside("reshape")
        if leaf.op != "operand" or leaf.detail[1] not in _SIDES or dtypes[leaf.detail[0]] != dtype:
            return None
        slots.append(Slot(leaf.detail[1], row.shape))
        numbers.append(leaf.detail[0])
    if place not in _SIDES or (output.has_argmax and (place == "u" or summed is not terms)):
        return None
    out = Slot(place, summed.shape)  # type: ignore[arg-type]
    spec = Contraction("copy" if is_copy else terms.op, reducer, terms.shape, *slots, out)
    return Builtin(spec, (numbers[0], numbers[1]), value.shape)


def plan(
    device: torch.device,
    outputs: Sequence[Output],
    dtypes: tuple[torch.dtype, ...],
    computed: torch.dtype,
) -> Callable[[Edges, Sequence[Tensor], Sequence[float]], Results]:
    """One pass for each end that outputs are reduced at. The first also gives all the others."""
    # A later pass need not compute again what the first one stores, unless that was rounded.
    stored: dict[Expr, Expr] = {
        out.value: operand(len(dtypes) + i, "e", out.value.shape)
        for i, out in enumerate(outputs)
        if out.place == "e" and out.dtype == computed
    }
    dtypes += tuple(out.dtype or computed for out in outputs)
    groups: dict[Place | None, list[int]] = {}
    for i, out in enumerate(outputs):
        groups.setdefault(None if out.place in ("e", "shared") else out.place, []).append(i)
    unreduced = groups.pop(None, [])
    ends = sorted(groups, key=lambda end: all(outputs[i].value in stored for i in groups[end]))

    passes = []
    for end in ends or [None]:
        numbers = groups.get(end, []) + ([] if passes else unreduced)
        own = [outputs[i] for i in numbers]
        if passes:
            own = [out._replace(value=stored.get(out.value, out.value)) for out in own]
        passes.append((numbers, _kernel(device, Pass(end, tuple(own), dtypes, computed))))

    def run(edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]) -> Results:
        results: list = [None] * len(outputs)
        known = [*tensors, *results]
        for numbers, kernel in passes:
            for i, result in zip(numbers, kernel(edges, known, constants), strict=True):
                results[i], known[len(tensors) + i] = result, result[0]
        return results

    return run


def _kernel(device: torch.device, spec: Pass) -> Callable[..., Results]:
    first, *others = spec.outputs
    # A contraction's argmax is not in edge ids.
    if not (others or first.has_argmax) and (builtin := as_builtin(first, spec.dtypes)):
        # Detached, since autograd refuses edits of a view that a Function returns.
        return lambda edges, tensors, _: [(builtin(edges, tensors).detach(), None)]
    return backend_for(device).plan_pass(spec)
