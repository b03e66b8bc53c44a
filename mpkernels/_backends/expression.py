"""What an edge program computes for one edge: an expression over rows of numbers.

=============================  =========================  ========================================
``op``                         ``detail``                 The value
=============================  =========================  ========================================
``operand``                    a tensor's number, a place The edge's row of that tensor
``is_argmax``                  a tensor's number, a place 1 where that int32 row names the edge
``uniform``                    a tensor's number          Draws in [0, 1) from that int64 seed
``constant``                   a constant's number        That argument of the call
``literal``                    a float's ``repr``         A number that belongs to a formula
``reshape``, ``broadcast``                                The argument, in another shape
``sum``                                                   Over the dimensions that become 1
``permute``                    the dimensions             As in torch
``slice``                      dimension, start, step     Part of the argument
``pad``                        dimension, start, step     Zeros, with the argument as that part
any other                                                 A functor of csrc/core/elementwise.h
=============================  =========================  ========================================

A functor's arguments all have the shape of its result. Truth is 1 and falsehood 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, Literal

from mpkernels._backends.contraction import Shape, Side
from mpkernels._weak import WeakValues

Place = Side | Literal["shared"] | int
"""Where rows live: on a side, as one for all edges, or in a table that this lookup indexes."""

_EXPRESSIONS: WeakValues[Expr] = WeakValues()


def _operator(op: str, reflected: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    return lambda a, b: elementwise(op, b, a) if reflected else elementwise(op, a, b)


class Expr:
    """An immutable expression. Equal ones are one object, so they hash and compare in one step.

    Shapes and dimensions are those of one edge's row, without the edges' own dimension.
    """

    __slots__ = ("__weakref__", "args", "detail", "op", "shape")

    op: str
    shape: Shape
    args: tuple[Expr, ...]
    detail: tuple[Any, ...]

    def __new__(cls, op: str, shape: Shape, args: tuple[Expr, ...], *detail: Any) -> Expr:
        key = op, shape, args, detail
        if (self := _EXPRESSIONS.get(key)) is None:
            self = super().__new__(cls)
            self.op, self.shape, self.args, self.detail = key
            _EXPRESSIONS.put(key, self)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.op, self.shape, self.args, *self.detail)

    def __repr__(self) -> str:
        parts = *(arg.op for arg in self.args), *map(str, self.detail)
        return f"{self.op}({', '.join(parts)}){list(self.shape)}"

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", reflected=True)
    __le__, __ge__ = _operator("le"), _operator("le", reflected=True)
    eq, ne = _operator("eq"), _operator("ne")

    def __neg__(self) -> Expr:
        return elementwise("neg", self)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def inside(self, op: str) -> Expr:
        """The argument if this is an ``op``, and otherwise itself."""
        return self.args[0] if self.op == op else self

    def reshape(self, shape: Sequence[int]) -> Expr:
        shape, source = tuple(shape), self.inside("reshape")
        if math.prod(shape) != self.width or min(shape, default=0) < 0:
            raise ValueError(f"A row of shape {self.shape} cannot take the shape {shape}")
        return source if shape == source.shape else Expr("reshape", shape, (source,))

    def broadcast_to(self, shape: Sequence[int]) -> Expr:
        if (shape := tuple(shape)) == self.shape:
            return self
        if joint_shape([self.shape, shape]) != shape:
            raise ValueError(f"A row of shape {self.shape} does not broadcast to {shape}")
        if math.prod(shape) == self.width:
            return self.reshape(shape)
        return Expr("broadcast", shape, (self.inside("broadcast"),))

    def sum_to(self, shape: Shape) -> Expr:
        """The sum over the dimensions that a broadcast from ``shape`` would fill."""
        kept = (1,) * (len(self.shape) - len(shape)) + shape
        return (self if kept == self.shape else Expr("sum", kept, (self,))).reshape(shape)

    def sum(self, dims: Iterable[int], keepdim: bool = False) -> Expr:
        summed = {range(len(self.shape))[dim] for dim in dims}
        total = self.sum_to(tuple(1 if i in summed else n for i, n in enumerate(self.shape)))
        left = [n for i, n in enumerate(self.shape) if i not in summed]
        return total if keepdim else total.reshape(left)

    def permute(self, dims: Sequence[int]) -> Expr:
        dims = [range(len(self.shape))[dim] for dim in dims]
        if sorted(dims) != list(range(len(self.shape))):
            raise ValueError(f"{dims} does not order the dimensions of {self.shape}")
        return Expr("permute", tuple(self.shape[dim] for dim in dims), (self,), *dims)

    def slice(self, dim: int, start: int | None, stop: int | None, step: int = 1) -> Expr:
        """``[start:stop:step]`` along ``dim``, with a positive step."""
        part = range(self.shape[dim])[start:stop:step]
        return self._resized("slice", dim, len(part), part.start, step)

    def pad(self, dim: int, size: int, start: int, step: int = 1) -> Expr:
        """Zeros that are ``size`` long in ``dim``, with this as their slice from ``start`` on."""
        return self._resized("pad", dim, size, start, step)

    def _resized(self, op: str, dim: int, size: int, start: int, step: int) -> Expr:
        dim = range(len(self.shape))[dim]
        shape = *self.shape[:dim], size, *self.shape[dim + 1 :]
        return self if shape == self.shape else Expr(op, shape, (self,), dim, start, step)


def operand(number: int, place: Place, shape: Sequence[int]) -> Expr:
    """The edge's row of ``tensors[number]``. A shared tensor is one row, with no dimension more."""
    return Expr("operand", tuple(shape), (), number, place)


def constant(number: int) -> Expr:
    """``constants[number]``, which may differ from call to call of one plan."""
    return Expr("constant", (), (), number)


def uniform(number: int, shape: Sequence[int]) -> Expr:
    """Random numbers that follow from the seed ``tensors[number]``, the edge and the column."""
    return Expr("uniform", tuple(shape), (), number)


def as_expr(value: Expr | float) -> Expr:
    return value if isinstance(value, Expr) else Expr("literal", (), (), repr(float(value)))


def elementwise(op: str, *operands: Expr | float) -> Expr:
    """A functor on operands that broadcast. What they all repeat is computed only once."""
    given = [as_expr(each) for each in operands]
    distinct = [each.inside("broadcast") for each in given]
    shape = joint_shape([each.shape for each in distinct])
    result = Expr(op, shape, tuple([each.broadcast_to(shape) for each in distinct]))
    return result.broadcast_to(joint_shape([each.shape for each in given]))


def joint_shape(shapes: Sequence[Shape]) -> Shape:
    if len(distinct := set(shapes) - {()}) < 2:
        return distinct.pop() if distinct else ()
    sizes = [set(dim) - {1} for dim in zip_longest(*map(reversed, distinct), fillvalue=1)]
    if any(len(choices) > 1 for choices in sizes):
        raise ValueError(f"Rows of the shapes {list(shapes)} do not broadcast")
    return tuple(min(choices, default=1) for choices in reversed(sizes))


def in_order(roots: Iterable[Expr]) -> list[Expr]:
    """Each subexpression once, after its arguments."""
    done: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        if waiting := [arg for arg in stack[-1].args if arg not in done]:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return list(done)


def replaced(root: Expr, find: Callable[[Expr], Expr | None]) -> Expr:
    """With the outermost subexpressions for which ``find`` has a substitute replaced by that."""
    nodes, reached, new = in_order([root]), {root}, {}
    for node in reversed(nodes):
        if node in reached and (substitute := find(node)):
            new[node] = substitute
        elif node in reached:
            reached.update(node.args)
    for node in nodes:
        if node in reached and node not in new:
            new[node] = Expr(node.op, node.shape, tuple(new[x] for x in node.args), *node.detail)
    return new[root]
