"""Turns a pass of an edge program into steps for the interpreter in csrc/cpu/program.h."""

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
_WIDE = 4  # Narrower rows are faster to gather first, and then combine as one flat array.
_NOT_FUNCTORS = ("take", "repeat", "sum_runs", "sum_columns", "add_operand", "mul_operand")


class Step(NamedTuple):
    """See csrc/cpu/instruction.h. ``out`` and ``args`` number values at first, and then buffers."""

    name: str
    dtype: torch.dtype
    width: int
    out: int
    args: Sequence[int]
    number: int = 0
    length: int = 0
    runs: int = 0
    pitch: int = 0
    starts: Sequence[int] = ()


class Lowering:
    """The steps and buffers of a pass, and what a call must hand them.

    A call's operands are the outputs and then the ``reads``. Its constants follow the ``literals``.
    """

    def __init__(self, spec: Pass) -> None:
        self.reads: list[tuple[int, Place]] = []
        self._spec, self._steps = spec, list[Step]()
        self._widths: list[int] = []  # of the values
        self._values: dict[Expr, int] = {}
        nodes = in_order(out.value for out in spec.outputs)
        self._literals = [node for node in nodes if node.op == "literal"]
        self.literals = [float(node.detail[0]) for node in self._literals]
        self._unloaded = _read_in_place(spec, nodes)
        for node in nodes:
            if node not in self._unloaded:
                self._values[node] = self._lower(node)
            for number, output in enumerate(spec.outputs):
                if output.value is node:  # At once, so that its buffer can be used again.
                    self._write(number, output)
        self.steps, self.widths = _allocated(_chained(self._steps), self._widths)

    def _add(self, name: str, width: int, args: Sequence[int] = (), **more: Any) -> int:
        step = Step(name, self._spec.computed, max(width, 1), len(self._widths), args)
        self._steps.append(step._replace(**more))
        self._widths.append(width)
        return step.out

    def _read(self, tensor: int, place: Place = "shared") -> int:
        if (tensor, place) not in self.reads:
            self.reads.append((tensor, place))
        return len(self._spec.outputs) + self.reads.index((tensor, place))

    def _in_full(self, node: Expr) -> int:
        """Its value with a number for each edge and column."""
        value = self._values[node]
        return value if self._widths[value] else self._add("detach", node.width, [value])

    def _write(self, number: int, output: Output) -> None:
        value, place, reducer, dtype = output
        assert dtype is not None
        name = "store" if place == "e" else "shared" if place == "shared" else reducer
        self._steps.append(Step(name, dtype, value.width, -1, [self._in_full(value)], number))

    def _lower(self, node: Expr) -> int:
        if not self._unloaded.isdisjoint(node.args):
            return self._combine(node)
        spec, args = self._spec, [self._values[arg] for arg in node.args]
        match node.op:
            case "operand" | "is_argmax" | "uniform":
                dtype = spec.dtypes[node.detail[0]] if node.op == "operand" else spec.computed
                return self._add(node.op, node.width, number=self._read(*node.detail), dtype=dtype)
            case "literal":
                return self._add("constant", _UNIFORM, number=self._literals.index(node))
            case "constant":
                return self._add("constant", _UNIFORM, number=len(self.literals) + node.detail[0])
            case "reshape" | "detach":
                return args[0]
            case "broadcast" if not self._widths[args[0]]:
                return args[0]
            case "broadcast" | "permute" | "slice" | "pad":
                return self._rearrange(node)
            case "sum":
                return self._sum(node)
        varies = any(self._widths[arg] for arg in args)
        return self._add(node.op, node.width if varies else _UNIFORM, args)

    def _combine(self, node: Expr) -> int:
        number, *other = (self._read(*x.detail) for x in node.args if x in self._unloaded)
        if other:
            return self._add(f"{node.op}_operands", node.width, number=number, runs=other[0])
        held = [self._in_full(x) for x in node.args if x not in self._unloaded]
        return self._add(f"{node.op}_operand", node.width, held, number=number)

    def _rearrange(self, node: Expr) -> int:
        """By the longest runs that all copy consecutive columns, or all repeat one."""
        (arg,), columns = node.args, _source_columns(node)
        repeats = len(columns) > 1 and node.op == "broadcast" and columns[0] == columns[1]
        before, after = columns[:-1], columns[1:]
        breaks = np.flatnonzero(after != np.where(before < 0, before, before + (not repeats))) + 1
        length = math.gcd(len(columns), *breaks.tolist())
        starts = columns[::length].tolist()
        layout = {"length": length, "runs": len(starts), "pitch": arg.width, "starts": starts}
        name = "repeat" if repeats else "take"
        return self._add(name, node.width, [self._in_full(arg)], **layout)

    def _sum(self, node: Expr) -> int:
        """One step for each stretch of summed dimensions, from the first on."""
        (arg,) = node.args
        value, width, inner = self._in_full(arg), arg.width, arg.width
        pairs = [pair for pair in zip(arg.shape, node.shape, strict=True) if pair[0] > 1]
        for is_summed, stretch in groupby(pairs, lambda pair: pair[1] == 1):
            count = math.prod(size for size, _ in stretch)
            inner //= count
            if is_summed:
                width //= count
                name = "sum_runs" if inner > 1 else "sum_columns"
                value = self._add(name, width, [value], length=inner, runs=count)
        return value


def _read_in_place(spec: Pass, nodes: Sequence[Expr]) -> set[Expr]:
    """The operands that need no buffer, since only sums and products of whole rows read them."""
    loaded = {output.value for output in spec.outputs}
    for node in nodes:
        has_number = any(not arg.inside("broadcast").shape for arg in node.args)
        if node.op not in ("add", "mul") or node.width < _WIDE or has_number:
            loaded.update(node.args)
    operands = {x for x in nodes if x.op == "operand" and spec.dtypes[x.detail[0]] == spec.computed}
    return operands - loaded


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


def _chained(steps: list[Step]) -> list[Step]:
    """The steps, with one loop for a product and its sum at a node, if nothing else reads it."""
    readers = Counter(value for step in steps for value in step.args)
    chained = steps[:1]
    for step in steps[1:]:
        last = chained[-1]
        is_only_reader = step.args == [last.out] and readers[last.out] == 1
        if (last.name, step.name, step.dtype) == (
            "mul_operand",
            "sum",
            last.dtype,
        ) and is_only_reader:
            chained[-1] = step._replace(name="sum_product", args=last.args, length=last.number)
        else:
            chained.append(step)
    return chained


def _allocated(steps: list[Step], widths: list[int]) -> tuple[list[Step], list[int]]:
    """The steps on as few buffers as will do, and the buffers' widths."""
    last_reader = {value: i for i, step in enumerate(steps) for value in step.args}
    free: dict[int, list[int]] = defaultdict(list)
    buffer_of, buffers, allocated = {-1: -1}, list[int](), []
    for i, step in enumerate(steps):
        args = [buffer_of[value] for value in step.args]
        dead = {buffer_of[x] for x in step.args if last_reader[x] == i and widths[x]}
        # A functor may overwrite its argument. Other steps get another buffer.
        late = dead if step.name in _NOT_FUNCTORS else set()
        for buffer in dead - late:
            free[buffers[buffer]].append(buffer)
        if step.out >= 0:
            width = widths[step.out]
            if not free[width]:
                free[width].append(len(buffers))
                buffers.append(width)
            buffer_of[step.out] = free[width].pop()
        for buffer in late:
            free[buffers[buffer]].append(buffer)
        allocated.append(step._replace(out=buffer_of[step.out], args=args))
    return allocated, buffers
