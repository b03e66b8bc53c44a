"""Splits an edge program into as few passes over the edges as its outputs allow."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mpkernels._backends import backend_for
from mpkernels._backends.contraction import Contraction, Shape, Slot
from mpkernels._backends.expression import Expr, Place, in_order, operand, replaced
from mpkernels._backends.program import Edges, Output, Pass
from mpkernels._primitives.contract import contract
from mpkernels._primitives.programs.simplification import simplified

_SIDES = ("u", "v", "e")
_OPERATORS = ("add", "sub", "mul", "div")
_CONDENSATION = 8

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
    if summed is not terms and (output.has_argmax or terms.op in ("add", "sub")):
        return None
    if place not in _SIDES or (output.has_argmax and place == "u"):
        return None
    out = Slot(place, summed.shape)  # type: ignore[arg-type]
    op, (lhs, rhs) = "copy" if is_copy else terms.op, slots
    spec = Contraction(op, reducer, terms.shape, lhs, rhs, out)
    return Builtin(spec, (numbers[0], numbers[1]), value.shape)


def suits_blocks(outputs: Sequence[Output], computed: torch.dtype) -> bool:
    """Whether the results at the ends can be added up where they lie, and that gains anything.

    A CSR is faster for one end alone, unless it would disorder the edges' own rows.
    """
    if {(x.reducer, x.dtype) for x in outputs if x.place in ("u", "v")} != {("sum", computed)}:
        return False
    return _edge_rows(outputs) > 0 or {out.place for out in outputs} >= {"u", "v"}


def _edge_rows(outputs: Sequence[Output]) -> int:
    """How many rows of its own an edge reads and writes."""
    read = [x.detail[1] for x in in_order(out.value for out in outputs) if x.op == "operand"]
    return [*read, *(out.place for out in outputs)].count("e")


def plan(
    device: torch.device,
    outputs: Sequence[Output],
    dtypes: tuple[torch.dtype, ...],
    computed: torch.dtype,
    in_blocks: bool,
) -> Callable[[Edges, Sequence[Tensor], Sequence[float]], Results]:
    """One pass for each end that outputs are reduced at. The first also gives all the others.

    For edges that come ``in_blocks``, the first pass takes them as stored and sums at both ends.
    """
    values, count = simplified([out.value for out in outputs]), len(outputs)
    outputs = [out._replace(value=value) for out, value in zip(outputs, values, strict=True)]
    stored = {x.value: i for i, x in enumerate(outputs) if x.place == "e" and x.dtype == computed}
    groups: dict[Place | None, list[int]] = {}
    in_any_order = ("e", "shared", "u", "v") if in_blocks else ("e", "shared")
    for i, out in enumerate(outputs):
        groups.setdefault(None if out.place in in_any_order else out.place, []).append(i)
    unreduced = groups.pop(None, [])

    def work(end: Place | None) -> int:
        return sum(outputs[i].value not in stored for i in groups[end])

    ends = sorted(groups, key=work, reverse=True)
    # A CSR disorders the edges' own rows. If they are many, it is faster to store the messages too.
    as_stored = _edge_rows(outputs) > 2 + 3 * sum(map(work, ends))
    first, *later = [None, *ends] if in_blocks or as_stored or not ends else ends
    groups[first] = groups.get(first, []) + unreduced

    # Later passes read what the first one stores anyway, and small sums that it hands on.
    condensed = _condensed([outputs[i].value for i in groups[first]])
    if as_stored and not in_blocks:
        condensed |= {
            outputs[i].value for end in later for i in groups[end] if outputs[i].value.args
        }

    def read_back(node: Expr) -> Expr | None:
        if node in condensed and node not in stored:
            stored[node] = len(outputs)
            groups[first].append(len(outputs))
            outputs.append(Output(node, "e", "sum", computed))
        is_read = node in stored and node.args
        return operand(len(dtypes) + stored[node], "e", node.shape) if is_read else None

    for end in later:
        for i in groups[end]:
            outputs[i] = outputs[i]._replace(value=replaced(outputs[i].value, read_back))
    known_types = *dtypes, *(out.dtype or computed for out in outputs)
    passes = []
    for end in first, *later:
        spec = Pass(end, tuple(outputs[i] for i in groups[end]), known_types, computed)
        passes.append((groups[end], _kernel(device, spec)))

    def run(edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]) -> Results:
        results: list[Any] = [None] * len(outputs)
        known = [*tensors, *results]
        for numbers, kernel in passes:
            for i, result in zip(numbers, kernel(edges, known, constants), strict=True):
                results[i], known[len(tensors) + i] = result, result[0]
        return results[:count]

    return run


def _condensed(roots: Sequence[Expr]) -> set[Expr]:
    """The values that are far narrower than a sum which went into them."""
    summed: dict[Expr, int] = {}
    for node in in_order(roots):
        own = node.args[0].width if node.op == "sum" else 0
        summed[node] = max([own, *(summed[arg] for arg in node.args)])
    return {node for node, width in summed.items() if width >= _CONDENSATION * node.width}


def _kernel(device: torch.device, spec: Pass) -> Callable[..., Results]:
    first, *others = spec.outputs
    # A contraction's argmax is not in edge ids.
    if not (others or first.has_argmax) and (builtin := as_builtin(first, spec.dtypes)):
        # Detached, since autograd refuses edits of a view that a Function returns.
        return lambda edges, tensors, _: [(builtin(edges, tensors).detach(), None)]
    return backend_for(device).plan_pass(spec)
