"""Cuts expressions into steps: torch calls, single kernels and edge programs.

Work on nodes and matrix products are torch's. What lies between them on the edges becomes one
kernel, which stores only its result.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import torch

from mpkernels._backends.contraction import Side
from mpkernels._backends.expression import Expr, Place, as_expr, in_order, operand
from mpkernels._fusion import steps
from mpkernels._fusion.expressions import VIEWS, home, linear, rebuilt, stored, transformed
from mpkernels._fusion.rewrites import rewritten
from mpkernels._fusion.steps import Step
from mpkernels._fusion.tiles import tiled
from mpkernels._primitives.programs import OPERATIONS, Output, dropout
from mpkernels._primitives.programs.passes import as_builtin

_FUSIBLE = {*OPERATIONS, *VIEWS, "sum", "noise"}
_REDUCTIONS = ("reduce", "attention")
_KEEP_OPERANDS = ("mul", "div", "linear", "matmul")  # in torch, for the backward pass
_NARROWER = 4  # A value this much narrower than its neighbour is cheaper to store than to redo.


class Plan(NamedTuple):
    steps: list[Step]
    results: list[Expr]
    tiled: tuple[list[Step], int]  # other steps to the same end, and the width that they spare
    busy: set[Place]  # where work was moved to, which must skip the rows that no edge reads
    kept: dict[Expr, set[Expr]]  # what the plain path saves, and for whose gradients
    seeds: set[Expr]  # the only operands that stay integers
    tracked: set[Expr]  # the operands that a gradient can reach
    computes: set[Expr]  # the parts of the roots that the rewrites have not taken apart
    notes: list[str]


@lru_cache(maxsize=512)
def plan_for(
    roots: tuple[Expr, ...], side: Side, dtype: torch.dtype, degrees: tuple[tuple[Place, int], ...]
) -> Plan:
    """Each result is a tensor of its own, with a row for each edge or each destination."""
    better, computes, notes = rewritten(roots, dict(degrees))
    better = transformed(_with_biases_apart(better), lambda _, x: _with_gathers(x))
    readers = Counter([*better, *(arg for node in in_order(better) for arg in node.args)])
    results = [_own(x, side, readers, i) for i, x in enumerate(better)]
    planner = _Planner(results, dtype)
    for x in results:
        planner.emit(x)

    moved = [x for x in in_order(results) if x.args and x.op not in (*VIEWS, *_REDUCTIONS, "copy")]
    busy: set[Place] = {home(x) for x in moved} - {"e", "shared"}
    if side == "v" and any(_base(x).op not in _REDUCTIONS for x in better):
        busy.add("v")  # Only a reduction gives zeros to the nodes without messages.
    kept: dict[Expr, set[Expr]] = {}
    for a, b, *_ in [x.args for x in in_order(roots) if x.op in _KEEP_OPERANDS]:
        kept.setdefault(_base(a), set()).update(_tracked([b]))
        kept.setdefault(_base(b), set()).update(_tracked([a]))
    seeds = {x.args[0] for x in in_order(roots) if x.op == "noise"}
    notes += ["work on nodes, not on edges"] * bool(busy) + planner.notes
    ordered, others = steps.scheduled(planner.steps, results), tiled(planner.steps, results)
    return Plan(ordered, results, others, busy, kept, seeds, _tracked(results), computes, notes)


def _tracked(results: Sequence[Expr]) -> set[Expr]:
    found = set(results)
    for x in reversed(in_order(results)):
        if x in found and (x.op not in OPERATIONS or OPERATIONS[x.op].rule):
            found.update(x.args)
    return found


def _base(x: Expr) -> Expr:
    return _base(x.args[0]) if x.op in VIEWS else x


def _with_biases_apart(roots: list[Expr]) -> list[Expr]:
    """A kernel that reads a Linear adds its bias for free. torch makes two more passes for it."""
    others = {*roots, *(y for x in in_order(roots) if x.op not in OPERATIONS for y in x.args)}

    def change(old: Expr, x: Expr) -> Expr:
        is_apart = x.op == "linear" and home(x) == "e" and old not in others
        return sum(x.args[2:], linear(*x.args[:2])) if is_apart else x

    return transformed(roots, change)


def _with_gathers(x: Expr) -> Expr:
    """A torch call on the edges needs a row for each of them, from each of its arguments."""
    if home(x) != "e" or x.op in _FUSIBLE or x.op == "stored":
        return x
    rows = x.args[:1] if x.op == "typed" else x.args
    gathered = [arg if home(arg) in ("e", "shared") else stored(arg) for arg in rows]
    return rebuilt(x, [*gathered, *x.args[len(rows) :]])


def _own(x: Expr, side: Side, readers: Counter[Expr], number: int) -> Expr:
    """The user may edit a result, so it is no operand, and no backward pass keeps it."""
    if side == "e" and home(x) != "e":
        return stored(x)
    base = x.inside("reshape")
    is_free = base.op == "reduce" and readers[base] == readers[x] == 1
    if is_free or (side == "e" and _base(x).op not in ("operand", "rowwise")):
        return x
    return Expr("copy", x.shape, (x,), number)


@lru_cache(maxsize=4096)
def _stage(x: Expr) -> int:
    """How many reductions lie on the longest way to it. Those of one stage are independent."""
    return max(map(_stage, x.args), default=0) + (x.op == "reduce")


class _Planner:
    def __init__(self, results: list[Expr], dtype: torch.dtype) -> None:
        self._dtype = dtype
        self.steps: list[Step] = []
        self.notes: list[str] = []
        self._nodes, self._done, self._stored = in_order(results), set[Expr](), set(results)
        self._multiplied = {x.args[0] for x in self._nodes if x.op == "linear" and home(x) == "e"}
        self._multiplied -= {*map(_base, results)}
        for x in reversed(self._nodes):
            is_torchs = x.op not in (*_FUSIBLE, "reduce", "stored")
            widens = x.op == "broadcast" and x.width >= _NARROWER * x.args[0].width
            if is_torchs or widens or (x.op in VIEWS and x in self._stored):
                self._stored.update(x.args)
            if x.op == "sum" and x.args[0].width >= _NARROWER * x.width:
                self._stored.add(x)

    def _is_inlined(self, x: Expr) -> bool:
        """Whether the kernel that reads it computes it."""
        if x.op in ("constant", "literal", "broadcast"):
            return True
        if x.op in VIEWS:  # That of a stored tensor costs nothing.
            return home(x) in ("e", "shared") and self._is_inlined(x.args[0])
        return x.op in _FUSIBLE and home(x) == "e" and x not in self._stored

    def _inlined(self, x: Expr) -> set[Expr]:
        """The work on edges that the kernel for ``x`` does on the way."""
        found, stack = set(), list(x.args)
        while stack:
            if (node := stack.pop()) not in found and self._is_inlined(node):
                found.add(node)
                stack += node.args
        return {node for node in found if home(node) == "e" and node.op not in VIEWS}

    def emit(self, x: Expr) -> None:
        if x in self._done or x.op == "operand":
            return
        if x.op == "reduce":
            work = self._inlined(x)
            alike = [y for y in self._nodes if y.op == "reduce" and _stage(y) == _stage(x)]
            group = [y for y in alike if y is x or work & self._inlined(y)]
            self._add(self._kernel([y for y in group if y not in self._done]))
        elif home(x) == "e" and self._needs_kernel(x):
            self._add(self._kernel([x]))
        else:
            self.notes += ["a softmax over all mailboxes"] * (x.op == "softmax")
            self._add(Step(partial(steps.in_torch, x), steps.inputs_of(x), [x]))

    def _needs_kernel(self, x: Expr) -> bool:
        """Not one operation on what is stored for each edge anyway."""
        if x.op in VIEWS or x.op not in _FUSIBLE:
            return x.op == "stored"
        gathers = any(home(arg) not in ("e", "shared") for arg in x.args)
        return gathers or x.op not in ("add", "sub", "mul", "div", "sum") or bool(self._inlined(x))

    def _add(self, step: Step) -> None:
        for x in step.inputs:
            self.emit(x)
        self.steps.append(step)
        self._done.update(step.outputs)

    def _kernel(self, results: list[Expr]) -> Step:
        inputs: list[Expr] = []

        @cache
        def read(x: Expr) -> Expr:
            if self._is_inlined(x):
                return computed(x)
            inputs.append(x)
            return operand(len(inputs) - 1, home(x), x.shape)

        def computed(x: Expr) -> Expr:
            args = [read(arg) for arg in x.args]
            if x.op == "noise":
                return dropout(as_expr(1).broadcast_to(x.shape), args[1], args[0].detail[0])
            return args[0] if x.op in ("reduce", "stored") else rebuilt(x, args)

        reducers = [x.detail[0] if x.op == "reduce" else "sum" for x in results]
        pairs = zip(results, reducers, strict=True)
        outputs = tuple(Output(computed(x), home(x), how, self._dtype) for x, how in pairs)
        builtin = None if outputs[1:] else as_builtin(outputs[0], [self._dtype] * len(inputs))
        what = " and ".join(out.reducer if out.place == "v" else "messages" for out in outputs)
        self.notes.append(f"{what} by {'one operator' if builtin else 'an edge program'}")
        if builtin and any(x.op == "reshape" for x in in_order([outputs[0].value])):
            builtin = None
        is_redone = results[0] in self._multiplied and steps.keeps_its_rows(
            outputs, inputs, self._dtype
        )
        return Step(partial(steps.program, outputs, builtin), inputs, results, is_redone)
