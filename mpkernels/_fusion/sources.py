"""The values that a recording starts from."""

from functools import lru_cache, partial
from itertools import starmap
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Shape, Side
from mpkernels._backends.expression import Expr, as_expr, constant, elementwise
from mpkernels._errors import DGLError
from mpkernels._fusion.deferred import Leaf, Value, can_read, compute_deferred
from mpkernels._fusion.expressions import reduce, slot
from mpkernels._fusion.scope import Scope
from mpkernels._fusion.templates import Layout, Template
from mpkernels._fusion.terms import Axes, Unknown, require
from mpkernels._primitives import programs
from mpkernels._primitives.compute import Operand, compute
from mpkernels._primitives.softmax import softmax
from mpkernels._tracing import build_for_cache

_KEPT_LOOKUPS = 2


def copy_of(operand: Value | Leaf, axes: Axes, row: Shape, dtype: torch.dtype, call: Any) -> Value:
    """The rows of ``operand``, as ``call`` would gather them."""
    return Value(_identity(axes, tuple(row), dtype), [operand], call)


@lru_cache(maxsize=512)
def _identity(axes: Axes, row: Shape, dtype: torch.dtype) -> Template:
    return Template(slot(0, row), Layout(axes, row, dtype))


def rest_on(value: Value, stored: Tensor) -> None:
    """Makes a value a copy of what was computed for it."""
    axes, row, dtype, _ = value.template.layout
    value.template, value.operands = _identity(axes, row, dtype), [Leaf(stored, "e")]
    value.call, value.depth, value.place = Tensor.clone, 1, "e"
    value.graph = value.piece = None


def fits(scope: Scope, operand: Operand, graph: Adjacency | None = None) -> bool:
    side, x, _ = operand
    compute_deferred(x, "another recording")
    return can_read(x, scope) and x.shape[:1] == ((graph or scope.adjacency).count(side),)


def leaf(scope: Scope, graph: Adjacency, operand: Operand) -> Leaf:
    require(fits(scope, operand, graph))
    return Leaf(operand[1], operand[0], graph)


def builtin(scope: Scope, graph: Adjacency, op: str, *operands: Operand, read: Any = None) -> Value:
    """A builtin's messages. ``read`` may give values for operands, in place of leaves."""
    tensors, dtype = [x for _, x, _ in operands], operands[0][1].dtype
    require(op in ("copy", "add", "sub", "mul", "div", "dot") and all(x.dim() for x in tensors))
    require(op == "copy" or (tensors[1].dtype is dtype and scope.adopts(dtype)))
    given = [(read or partial(leaf, scope))(graph, each) for each in operands]
    template = _message(op, dtype, *[tuple(x.shape[1:]) for x in tensors])
    return Value(template, given, partial(_builtin, graph, op, [side for side, _, _ in operands]))


@lru_cache(maxsize=512)
def _message(op: str, dtype: torch.dtype, *rows: Shape) -> Template:
    if op == "copy":
        return _identity("e", rows[0], dtype)
    try:
        expr = elementwise("mul" if op == "dot" else op, *starmap(slot, enumerate(rows)))
    except ValueError:
        raise Unknown from None
    expr = expr.sum([-1], keepdim=True) if op == "dot" and expr.shape else expr
    return Template(expr, Layout("e", expr.shape, dtype))


def reduction(graph: Adjacency, messages: Value, reducer: str) -> Value:
    _, row, dtype, _ = messages.template.layout
    template = Template(reduce(slot(0, row), reducer), Layout("n", row, dtype))
    value = Value(template, [messages], lambda x: compute(graph, "copy", reducer, ("e", x, "")))
    value.graph = graph
    return value


def normalised(graph: Adjacency, scores: Value) -> Value:
    _, row, dtype, _ = scores.template.layout
    expr = Expr("softmax", row, (slot(0, row),), "edge_softmax")
    value = Value(Template(expr, Layout("e", row, dtype)), [scores], partial(softmax, graph))
    value.graph, value.place = graph, "e"
    return value


def standardised(x: Value | Leaf, mean: Tensor, scale: Tensor, shift: Tensor) -> Value:
    rows = [slot(i, mean.shape) for i in range(4)]
    layout = Layout("e", tuple(mean.shape), mean.dtype)
    template = Template((rows[0] - rows[1]) * rows[2] + rows[3], layout)
    operands = [x, *(Leaf(each, "shared") for each in (mean, scale, shift))]
    return Value(template, operands, lambda x, mean, scale, shift: shift.addcmul(x - mean, scale))


def _builtin(adjacency: Adjacency, op: str, sides: Any, *tensors: Tensor) -> Tensor:
    return compute(adjacency, op, None, *zip(sides, tensors, ("lhs", "rhs"), strict=False))


def end_of(graphs: list[Adjacency], table: Tensor, index: Tensor) -> tuple[Adjacency, Side] | None:
    """A graph whose sources or destinations are these ids, and have the rows of ``table``."""
    # To read the ids is to wait for a GPU, which no capture may.
    require(index.is_cpu or not torch.cuda.is_current_stream_capturing())
    for graph in reversed(graphs):
        ends: dict[Side, Tensor] = {"u": graph.src, "v": graph.dst}
        for end, ids in ends.items():
            fits = graph.device == index.device and graph.count(end) == len(table)
            if fits and ids.to(index.dtype).equal(index):
                return graph, end
    return None


def looked_up(scope: Scope, table: Tensor, index: Tensor, call: Any) -> Value:
    """The row of ``table`` that each edge picks."""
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
