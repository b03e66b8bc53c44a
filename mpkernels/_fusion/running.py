"""Runs expressions on a graph, by their cached plan."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import renumber
from mpkernels._backends.contraction import Side
from mpkernels._backends.expression import Expr, Place
from mpkernels._fusion import tiles
from mpkernels._fusion.planning import Plan, plan_for
from mpkernels._fusion.saved import storage_of
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.steps import Run, Step, take
from mpkernels._primitives.compute import compute
from mpkernels._tracing import is_eager

_REDONE_BYTES = 4 << 20  # Smaller activations are not worth the time.


class Inputs(NamedTuple):
    graph: Adjacency
    operands: list[Expr]
    tensors: list[Tensor]
    constants: list[float]
    lookups: list[Adjacency]


def evaluate(scope: Scope, roots: Sequence[Expr], side: Side, inputs: Inputs) -> list[Tensor]:
    """New tensors, for each edge or each destination. One without in-edges gets zeros."""
    with scope.own_modes():
        return _evaluate(scope, roots, side, inputs)


def planned(scope: Scope, roots: Sequence[Expr], side: Side, inputs: Inputs) -> Plan:
    graph = inputs.graph
    counts = {"u": graph.num_src, "v": graph.num_dst}
    counts |= {i: lookup.num_dst for i, lookup in enumerate(inputs.lookups)}  # type: ignore[misc]
    degrees = tuple((place, _rounded(graph.num_edges // n)) for place, n in counts.items())
    return plan_for(tuple(roots), side, scope.dtype, degrees)


def _evaluate(scope: Scope, roots: Sequence[Expr], side: Side, inputs: Inputs) -> list[Tensor]:
    graph, plan = inputs.graph, planned(scope, roots, side, inputs)
    scope.note_fused(*plan.notes)

    # A row that no edge reads must affect nothing, even if it is infinite, so work skips it.
    fewer, picks = graph.cached(_without_unread, "u" in plan.busy, "v" in plan.busy)
    graph, picks, lookups = fewer or graph, dict(picks), list(inputs.lookups)
    for i in plan.busy - {"u", "v"}:
        assert isinstance(i, int)
        if (found := lookups[i].cached(_without_unread, False, True))[0]:
            lookups[i], picks[i] = found[0], found[1]["v"]

    values, editable = {}, []
    wanted = {x for x, y in zip(inputs.operands, inputs.tensors, strict=True) if y.requires_grad}
    for x, given in zip(inputs.operands, inputs.tensors, strict=True):
        tensor = given if x in plan.tracked else given.detach()  # Its history may be spent.
        if pick := picks.get(x.detail[1]):
            tensor = compute(pick, "copy", None, ("v", tensor, "rows"))
        elif torch.is_grad_enabled() and _may_be_edited(x, tensor, plan, wanted):
            editable.append(given)
        is_ready = tensor.dtype is scope.dtype or x in plan.seeds
        values[x] = tensor if is_ready else tensor.to(scope.dtype)
    # A single call copies what it saves at once, which leaves a checkpoint around it its say.
    copied = set() if scope.outlasts_call else set(map(storage_of, editable))
    run = Run(graph, lookups, inputs.constants, scope.dtype, copied, {})
    steps, hidden = plan.tiled
    is_training = torch.is_grad_enabled() and any(x.requires_grad for x in values.values())
    if hidden and is_eager() and tiles.pays(graph, hidden * scope.dtype.itemsize, is_training):
        scope.note_fused("a perceptron, tile by tile")
    else:
        steps = plan.steps
    with scope.saved.boxing(editable) if scope.outlasts_call else nullcontext():
        for step in steps:
            read = [values[x] for x in step.inputs] if step.is_redone and is_training else ()
            take(step, run, values)
            if read and scope.outlasts_call and values[step.outputs[0]].nbytes >= _REDONE_BYTES:
                scope.note_fused("an activation computed again, not saved")
                again = partial(_first_result, step, run)
                scope.saved.recomputes(values[step.outputs[0]], again, *read)
    results = [values[x].contiguous() for x in plan.results]
    if side == "v" and "v" in picks:
        return [compute(picks["v"], "copy", "sum", ("e", x, "results")) for x in results]
    return results


def _first_result(step: Step, run: Run, *tensors: Tensor) -> Tensor:
    return step.run(run, *tensors)[0]


def _rounded(degree: int) -> int:
    """To a power of two, so that few plans serve all graphs."""
    return 1 << max((degree + degree // 2).bit_length() - 1, 0)


def _may_be_edited(x: Expr, tensor: Tensor, plan: Plan, wanted: set[Expr]) -> bool:
    """Before the backward pass, without harm to the plain path."""
    place = x.detail[1]
    if place in ("e", "shared") and not wanted.isdisjoint(plan.kept.get(x, ())):
        return False
    # Autograd guards a leaf against all but an optimiser, and one of these is large.
    return place in ("u", "v", "shared") or not (tensor.requires_grad and tensor.is_leaf)


def _without_unread(
    adjacency: Adjacency, in_src: bool, in_dst: bool
) -> tuple[Adjacency | None, dict[Place, Adjacency]]:
    """The same edges between only the rows that they read, or ``None`` if those are all.

    For each end that loses rows, there is also a loop on each of its old rows that remains.
    """
    ends, counts = [adjacency.src, adjacency.dst], [adjacency.num_src, adjacency.num_dst]
    picks: dict[Place, Adjacency] = {}
    for i, is_asked in enumerate((in_src, in_dst)):
        if is_asked:
            old, (new,) = renumber([ends[i]], counts[i])
            if len(old) < counts[i]:
                picks["v" if i else "u"] = Adjacency(old, old, counts[i], counts[i])
                ends[i], counts[i] = new, len(old)
    return Adjacency(ends[0], ends[1], counts[0], counts[1]) if picks else None, picks
