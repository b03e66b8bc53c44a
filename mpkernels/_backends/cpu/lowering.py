"""Turns a pass of an edge program into steps for the interpreter in csrc/cpu/program.h.

Arithmetic costs little beside its loads and stores, so a value gets a buffer only when a step needs
one. Until then an operand is read where it lies, and a sum or a product waits to share the loop of
its only reader.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch

from mpkernels._backends.expression import Expr, Place, in_order
from mpkernels._backends.program import Output, Pass

_UNIFORM = 0  # the width of a value that all edges and columns share
_WIDE = 16  # Narrower rows are faster to gather first, and then combine as one flat array.
_BLOCK = 64  # the most columns that arithmetic takes at a time
_CHAINED = ("add", "sub", "mul")
_BY_ROWS = (*_CHAINED, "div", "sigmoid_backward", "relu_backward")
_RESHAPING = ("take", "repeat", "sum_runs", "sum_columns")


class Argument(NamedTuple):
    """An operand of the call, or else a value at first and then a buffer."""

    number: int
    is_operand: bool = False
    repeats: bool = False


class Buffer(NamedTuple):
    width: int
    is_invariant: bool
    repeats_row: bool  # whether steps that take rows read only the first


class Step(NamedTuple):
    """See csrc/cpu/instruction.h."""

    name: str
    dtype: torch.dtype
    width: int
    out: Argument
    args: Sequence[Argument]
    number: int = 0
    length: int = 0
    runs: int = 0
    pitch: int = 0
    starts: Sequence[int] = ()


class Lowering:
    """The steps and buffers of a pass, and what a call must hand them.

    A call's operands are the outputs and then the ``reads``, which are kept with their widths.
    Its constants follow the ``literals``.
    """

    def __init__(self, spec: Pass) -> None:
        self.reads: dict[tuple[int, Place], int] = {}
        self._spec, self._steps, self._values = spec, list[Step](), list[Buffer]()
        self._held: dict[Expr, Argument] = {}
        self._waiting: set[Expr] = set()
        roots = [_source(out.value) for out in spec.outputs]
        nodes = [node for node in in_order(roots) if _source(node) is node]
        self._literals = [node for node in nodes if node.op == "literal"]
        self.literals = [float(node.detail[0]) for node in self._literals]
        self._readers = Counter([*roots, *(arg for node in nodes for arg in _args(node))])
        self._varying, self._uniform = _classified(nodes)
        for node in nodes:
            if node.op in _CHAINED and node in self._varying:
                if self._readers[node] == 1 and not self._chain(node):
                    self._waiting.add(node)
                else:
                    self._hold(node)
            elif node.args and node.op != "broadcast":
                self._hold(node)
            for number in (i for i, root in enumerate(roots) if root is node):
                self._write(number, node)  # At once, so that its buffer can be used again.
        self.steps, self.buffers = _allocated(self._steps, self._values)

    def _add(self, name: str, like: Expr, args: Sequence[Argument] = (), **more: Any) -> Argument:
        """A step whose result varies as ``like`` does, and by default has its width."""
        width, out = more.pop("width", like.width), Argument(len(self._values))
        is_invariant = like not in self._varying
        self._values.append(Buffer(width, is_invariant, is_invariant and _is_long(width)))
        step = Step(name, self._spec.computed, max(width, 1), out, args)
        self._steps.append(step._replace(**more))
        return out

    def _read(self, node: Expr) -> Argument:
        key: Any = node.detail[0], "shared" if node.op == "uniform" else node.detail[1]
        self.reads.setdefault(key, node.width)
        return Argument(len(self._spec.outputs) + list(self.reads).index(key), is_operand=True)

    def _hold(self, node: Expr) -> Argument:
        """Its buffer."""
        if node not in self._held:
            self._held[node] = self._lower(node)
            self._waiting.discard(node)
        return self._held[node]

    def _in_full(self, node: Expr) -> Argument:
        """A buffer with a number for each edge and column."""
        held = self._hold(node)
        return held if self._values[held.number].width else self._add("detach", node, [held])

    def _in_rows(self, node: Expr) -> Argument:
        """Its whole rows, in a tensor if they lie there as they are needed."""
        if node.op == "operand" and node in self._varying and node not in self._held:
            is_computed = self._spec.dtypes[node.detail[0]] == self._spec.computed
            # Several readers gain more from one flat copy than it costs.
            is_flat = (node.detail[1], self._spec.end) == ("e", None)
            has_few_readers = self._readers[node] <= (1 if node.width % _WIDE else 2)
            if is_computed and node.width >= _WIDE and (is_flat or has_few_readers):
                return self._read(node)
        return self._in_full(node)

    def _for_arithmetic(self, node: Expr) -> Argument:
        if node in self._uniform:
            return self._hold(node)
        if node.op == "broadcast" and node.args[0].width == 1 and _is_long(node.width):
            block = Expr("broadcast", (_BLOCK,), (node.args[0].reshape(()),))
            if node in self._varying:
                self._varying.add(block)
            return self._hold(block)._replace(repeats=True)
        return self._in_rows(node)

    def _for_sum(self, name: str, node: Expr) -> tuple[str, list[Argument]]:
        """The step that sums a value, and its arguments. A product shares that loop."""
        if node in self._waiting and node.op == "mul":
            return f"{name}_product", [*map(self._in_rows, _args(node))]
        return name, [self._in_rows(node)]

    def _chain(self, node: Expr) -> tuple[str, Sequence[Expr]] | None:
        """The step that also computes a waiting argument, and its three arguments."""
        a, b = _args(node)
        for inner, other in ((a, b),) if node.op == "sub" else ((a, b), (b, a)):
            if inner in self._waiting:
                return f"{inner.op}_{node.op}", (*_args(inner), other)
        return None

    def _write(self, number: int, node: Expr) -> None:
        output, out = self._spec.outputs[number], Argument(number, is_operand=True)
        name, args = self._writer(output, node, out)
        dtype = output.dtype or self._spec.computed
        self._steps.append(Step(name, dtype, node.width, out, args))

    def _writer(self, output: Output, node: Expr, out: Argument) -> tuple[str, list[Argument]]:
        if output.place == "e":
            return "store", [self._in_full(node)]
        if output.place == "shared":
            return self._for_sum("shared", node)
        if self._spec.end is None:
            if node in self._waiting:
                return f"rows_{node.op}_add", [*map(self._for_arithmetic, _args(node)), out]
            return "rows_add", [self._for_arithmetic(node), out]
        if output.reducer == "sum" and output.dtype == self._spec.computed:
            return self._for_sum("sum", node)
        return output.reducer, [self._in_rows(node)]

    def _lower(self, node: Expr) -> Argument:
        args = _args(node)
        match node.op:
            case "operand":
                dtype = self._spec.dtypes[node.detail[0]]
                return self._add("operand", node, [self._read(node)], dtype=dtype)
            case "is_argmax":
                return self._add("is_argmax", node, [self._read(node)])
            case "uniform":
                return self._add("uniform", node, number=self._read(node).number)
            case "literal":
                number = self._literals.index(node)
                return self._add("constant", node, width=_UNIFORM, number=number)
            case "constant":
                number = len(self.literals) + node.detail[0]
                return self._add("constant", node, width=_UNIFORM, number=number)
            case "broadcast" if node in self._uniform:
                return self._hold(*args)
            case "broadcast" | "permute" | "slice" | "pad":
                return self._rearrange(node)
            case "sum":
                return self._sum(node)
        if node in self._uniform:
            return self._add(node.op, node, [*map(self._hold, args)], width=_UNIFORM)
        if node.op not in _BY_ROWS:
            return self._add(node.op, node, [*map(self._hold, args)])
        name, inputs = (node.op in _CHAINED and self._chain(node)) or (node.op, args)
        found = [*map(self._for_arithmetic, inputs)]
        is_flat = not any(
            x.is_operand or x.repeats or self._values[x.number].repeats_row for x in found
        )
        return self._add(name if is_flat else f"rows_{name}", node, found)

    def _rearrange(self, node: Expr) -> Argument:
        """By the longest runs that all copy consecutive columns, or all repeat one."""
        (arg,), columns = _args(node), _source_columns(node)
        repeats = len(columns) > 1 and node.op == "broadcast" and columns[0] == columns[1]
        before, after = columns[:-1], columns[1:]
        breaks = np.flatnonzero(after != np.where(before < 0, before, before + (not repeats))) + 1
        length = math.gcd(len(columns), *breaks.tolist())
        starts = columns[::length].tolist()
        layout = {"length": length, "runs": len(starts), "pitch": arg.width, "starts": starts}
        return self._add("repeat" if repeats else "take", node, [self._in_full(arg)], **layout)

    def _sum(self, node: Expr) -> Argument:
        """One step for each stretch of summed dimensions, from the first on."""
        (arg,) = _args(node)
        if node.width == 1 and arg.width >= _WIDE:
            name, args = self._for_sum("sum_row", arg)
            return self._add(name, node, args, runs=arg.width)
        value, width, inner = self._in_full(arg), arg.width, arg.width
        pairs = [pair for pair in zip(node.args[0].shape, node.shape, strict=True) if pair[0] > 1]
        for is_summed, stretch in groupby(pairs, lambda pair: pair[1] == 1):
            count = math.prod(size for size, _ in stretch)
            inner //= count
            if is_summed:
                width //= count
                name = "sum_runs" if inner > 1 else "sum_columns"
                value = self._add(name, node, [value], width=width, length=inner, runs=count)
        return value


def _is_long(width: int) -> bool:
    """Whether a loop over rows is as fast as a flat one. Unaligned stores would slow it."""
    return width > _BLOCK and width % _WIDE == 0


def _source(node: Expr) -> Expr:
    """The value whose numbers it holds, in the same order."""
    while node.op in ("reshape", "detach"):
        (node,) = node.args
    return node


def _args(node: Expr) -> list[Expr]:
    return [_source(arg) for arg in node.args]


def _classified(nodes: Sequence[Expr]) -> tuple[set[Expr], set[Expr]]:
    """The values that differ among edges, and those that are one number for all columns too."""
    varying, uniform = set[Expr](), set[Expr]()
    for node in nodes:
        if node.op in ("operand", "is_argmax", "uniform"):
            if node.detail[-1] != "shared":
                varying.add(node)
        elif not varying.isdisjoint(_args(node)):
            varying.add(node)
        elif uniform.issuperset(_args(node)) and node.op not in ("sum", "permute", "slice", "pad"):
            uniform.add(node)
    return varying, uniform


def _source_columns(node: Expr) -> np.ndarray:
    """For each column, the argument's column that it holds, or -1 for a zero."""
    (arg,) = node.args
    columns = np.arange(arg.width).reshape(arg.shape)
    if node.op == "broadcast":
        return np.broadcast_to(columns, node.shape).ravel()
    if node.op == "permute":
        return columns.transpose(node.detail).ravel()
    dim, start, step = node.detail
    part = start + step * np.arange(min(node.shape[dim], arg.shape[dim]))
    if node.op == "slice":
        return columns.take(part, dim).ravel()
    padded = np.full(node.shape, -1)
    np.moveaxis(padded, dim, 0)[part] = np.moveaxis(columns, dim, 0)
    return padded.ravel()


def _allocated(steps: list[Step], values: list[Buffer]) -> tuple[list[Step], list[Buffer]]:
    """The steps on as few buffers as will do, and those buffers."""
    last_reader = {
        x.number: i for i, step in enumerate(steps) for x in step.args if not x.is_operand
    }
    free: dict[Buffer, list[int]] = defaultdict(list)
    buffer_of, buffers, allocated = dict[int, int](), list[Buffer](), []

    def placed(x: Argument) -> Argument:
        return x if x.is_operand else x._replace(number=buffer_of[x.number])

    def release(numbers: set[int]) -> None:
        for number in numbers:
            free[values[number]].append(buffer_of[number])

    for i, step in enumerate(steps):
        held = {x.number for x in step.args if not x.is_operand}
        dead = {x for x in held if last_reader[x] == i and not values[x].is_invariant}
        late = dead if step.name in _RESHAPING else set()  # Others may overwrite their arguments.
        release(dead - late)
        if not step.out.is_operand:
            if not free[value := values[step.out.number]]:
                free[value].append(len(buffers))
                buffers.append(value)
            buffer_of[step.out.number] = free[value].pop()
        release(late)
        allocated.append(step._replace(out=placed(step.out), args=[*map(placed, step.args)]))
    return allocated, buffers
