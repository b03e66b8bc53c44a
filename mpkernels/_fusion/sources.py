"""The values that a recording starts from."""

from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Shape
from mpkernels._backends.expression import Expr, as_expr, constant, elementwise
from mpkernels._errors import DGLError
from mpkernels._fusion.deferred import Leaf, Value, can_read
from mpkernels._fusion.expressions import slot
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.templates import Layout, Template
from mpkernels._fusion.terms import Axes, Unknown, require
from mpkernels._primitives import programs
from mpkernels._primitives.compute import Operand, compute
from mpkernels._tracing import build_for_cache

_KEPT_LOOKUPS = 2


def copy_of(operand: Value | Leaf, axes: Axes, row: Shape, dtype: torch.dtype, call: Any) -> Value:
    """The rows of ``operand``, as ``call`` would gather them."""
    return Value(_identity(axes, tuple(row), dtype), [operand], call)


@lru_cache(maxsize=512)
def _identity(axes: Axes, row: Shape, dtype: torch.dtype) -> Template:
    return Template(slot(0, row), Layout(axes, row, dtype))


def fits(scope: Scope, operand: Operand) -> bool:
    side, x, _ = operand
    return can_read(x, scope.adjacency.device) and x.shape[:1] == (scope.adjacency.count(side),)


def gathered(scope: Scope, operand: Operand) -> Value:
    """A field, for each edge."""
    require(fits(scope, operand))
    side, x, _ = operand
    call = partial(_builtin, scope.adjacency, "copy", side)
    return copy_of(Leaf(x, side), "e", x.shape[1:], x.dtype, call)


def builtin(scope: Scope, op: str, first: Operand, second: Operand | None) -> Value:
    """A builtin's messages."""
    if second is None:
        return gathered(scope, first)
    operands, dtype = (first, second), first[1].dtype
    require(op in ("add", "sub", "mul", "div", "dot") and all(fits(scope, x) for x in operands))
    require(second[1].dtype is dtype and scope.adopts(dtype))
    slots = [slot(i, x.shape[1:]) for i, (_, x, _) in enumerate(operands)]
    try:
        expr = elementwise("mul" if op == "dot" else op, *slots)
    except ValueError:
        raise Unknown from None
    expr = expr.sum([-1], keepdim=True) if op == "dot" and expr.shape else expr
    leaves = [Leaf(x, side) for side, x, _ in operands]
    call = partial(_builtin, scope.adjacency, op, first[0] + second[0])
    return Value(Template(expr, Layout("e", expr.shape, dtype)), leaves, call)


def _builtin(adjacency: Adjacency, op: str, sides: Any, *tensors: Tensor) -> Tensor:
    return compute(adjacency, op, None, *zip(sides, tensors, ("lhs", "rhs"), strict=False))


def looked_up(scope: Scope, table: Tensor, index: Tensor, call: Any) -> Value:
    """The row of ``table`` that each edge picks."""
    require(can_read(index, scope.adjacency.device))
    leaves = [Leaf(table, _lookup(scope.adjacency, index, len(table))), Leaf(index, "shared")]
    return Value(_identity("e", tuple(table.shape[1:]), table.dtype), leaves, call)


def _lookup(adjacency: Adjacency, index: Tensor, rows: int) -> Adjacency:
    """The graph keeps the last few, since each layer and each epoch tends to bring the same."""
    kept = adjacency.cached(_last_lookups)
    for lookup in kept:
        if lookup.num_dst == rows and lookup.dst.to(index.dtype).equal(index):
            return lookup
    try:
        lookup = build_for_cache(programs.lookup, index, rows)
    except DGLError:  # torch takes negative ids, and has its own words for the rest.
        raise Unknown from None
    kept[:] = lookup, *kept[: _KEPT_LOOKUPS - 1]
    return lookup


def _last_lookups(adjacency: Adjacency) -> list[Adjacency]:
    return []


def noise(scope: Scope, row: Shape, rate: float) -> Value:
    """A dropout's mask. The seed comes from torch's generator, so that ``manual_seed`` works."""
    seed = torch.randint(2**63 - 1, (), device=scope.adjacency.device)
    expr = Expr("noise", row, (slot(0, ()), slot(1, ())))
    template = Template(expr, Layout("e", row, scope.dtype), (rate,))
    call = partial(_mask, scope.adjacency, row, scope.dtype, rate)
    return Value(template, [Leaf(seed, "shared")], call)


def _mask(adjacency: Adjacency, row: Shape, dtype: Any, rate: float, seed: Tensor) -> Tensor:
    mask = programs.dropout(as_expr(1).broadcast_to(row), constant(0), 0)
    return programs.run(adjacency, [programs.Output(mask, "e", dtype=dtype)], [seed], [rate])[0]
