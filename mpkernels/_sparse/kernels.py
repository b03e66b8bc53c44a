"""The operations that make no new pattern. Most are calls of the message-passing kernels."""

import math

import torch
from torch import Tensor

from mpkernels._arguments import check_choice
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._primitives.compute import check_field, compute
from mpkernels._sparse.pattern import Pattern
from mpkernels._tensors import zeros

_REDUCERS = {"sum": "sum", "smax": "max", "smin": "min", "smean": "mean", "sprod": "prod"}
_OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}


def spmm(pattern: Pattern, val: Tensor, X: Tensor) -> Tensor:
    check_field(X, "X")
    is_batched_alike = val.dim() == 1 or X.shape[2:] == val.shape[1:]
    if X.shape[0] != pattern.shape[1] or X.dim() > 3 or not is_batched_alike:
        expected = (pattern.shape[1], "n", *val.shape[1:])
        raise _mismatch(pattern, val, f"X of shape {_spelled(expected)}", X)
    return compute(pattern.to_rows, "mul", "sum", ("u", X, "X"), ("e", val, "val"))


def sddmm(pattern: Pattern, val: Tensor, X1: Tensor, X2: Tensor) -> Tensor:
    check_field(X1, "X1")
    check_field(X2, "X2")
    left, right = (X1[:, None], X2[None]) if X1.dim() == X2.dim() == 1 else (X1, X2)
    (rows, columns), batch = pattern.shape, val.shape[1:] or left.shape[2:3]
    if (
        left.dim() < 2
        or left.shape not in ((rows, left.shape[1]), (rows, left.shape[1], *batch))
        or right.shape != (left.shape[1], columns, *left.shape[2:])
    ):
        first, second = _spelled((rows, "n", *batch)), _spelled(("n", columns, *batch))
        raise _mismatch(pattern, val, f"X1 of shape {first} and X2 of shape {second}", X1, X2)
    u, v = left.movedim(1, -1), right.movedim(0, -1)
    dots = compute(pattern.to_columns, "dot", None, ("u", u, "X1"), ("v", v, "X2")).squeeze(-1)
    if dots.dim() == val.dim():
        return dots * val
    return dots[:, None] * val if dots.dim() == 1 else dots * val[:, None]


def broadcast(pattern: Pattern, val: Tensor, v: Tensor, op: str) -> Tensor:
    check_choice("op", op, tuple(_OPERATORS))
    check_field(v, "v")
    (rows, columns), spread = pattern.shape, v[None] if v.dim() == 1 else v
    if v.dim() <= 3 and spread.shape[:2] == (1, columns):
        adjacency = pattern.to_columns
    elif v.dim() <= 3 and spread.shape[:2] == (rows, 1):
        adjacency = pattern.to_rows
    else:
        expected = f"v of shape ({columns},), (1, {columns}) or ({rows}, 1)"
        raise _mismatch(pattern, val, expected, v)
    return compute(
        adjacency, _OPERATORS[op], None, ("e", val, "val"), ("v", spread.flatten(0, 1), "v")
    )


def reduce(pattern: Pattern, val: Tensor, dim: int | None, rtype: str) -> Tensor:
    check_choice("rtype", rtype, tuple(_REDUCERS))
    reducer = _REDUCERS[rtype]
    if dim is None:
        return _reduce_all(val, reducer)
    adjacency = pattern.along(dim)
    if reducer != "prod":
        return compute(adjacency, "copy", reducer, ("e", val, "val"))
    shape = adjacency.num_dst, *val.shape[1:]
    check_room(math.prod(shape) * val.itemsize, "the result", val.device)
    owners = adjacency.dst.long().view(-1, *[1] * (val.dim() - 1)).expand_as(val)
    return val.new_zeros(shape).scatter_reduce(0, owners, val, "prod", include_self=False)


def _reduce_all(val: Tensor, reducer: str) -> Tensor:
    if reducer == "prod":
        return val.prod(0)
    if reducer == "mean" and not (val.is_floating_point() or val.is_complex()):
        val = val.to(torch.get_default_dtype())
    if reducer == "sum" or not val.shape[0]:
        return val.sum(0)
    return val.mean(0) if reducer == "mean" else getattr(val, reducer)(0).values


def to_dense(pattern: Pattern, val: Tensor) -> Tensor:
    dense = zeros((math.prod(pattern.shape), *val.shape[1:]), val.dtype, val)
    places = pattern.to_columns.src.long() * pattern.shape[1] + pattern.to_columns.dst
    return dense.index_put_((places,), val, accumulate=True).unflatten(0, pattern.shape)


def _spelled(shape: tuple[object, ...]) -> str:
    return f"({', '.join(map(str, shape))})"


def _mismatch(pattern: Pattern, val: Tensor, expected: str, *found: Tensor) -> DGLError:
    return DGLError(
        f"a sparse matrix of shape {pattern.shape} with values of shape {tuple(val.shape)} takes "
        f"{expected}, but got {' and '.join(str(tuple(x.shape)) for x in found)}"
    )
