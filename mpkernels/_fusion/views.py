"""Translations of the calls that only rearrange a row."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._fusion import expressions
from mpkernels._fusion.terms import Axes, Term, Unknown, require

Leads = Mapping[Axes, Shape]
"""The sizes of the dimensions before a row."""

SAMPLE_LEADS: Leads = {"": (), "e": (2,), "n": (2,), "nd": (2, 3), "m": (6,)}


def full_shape(leads: Leads, axes: Axes, row: Shape) -> Shape:
    if axes == "S":
        return row[0], *leads["e"], *row[1:]
    return (leads["e"][0] * row[0], *row[1:]) if axes == "E" else (*leads[axes], *row)


# A call that names the number of edges or nodes is recorded as one of these, which name axes.


def view(x: Tensor, axes: Axes, row: Shape) -> Tensor:
    return x.view(full_shape(SAMPLE_LEADS, axes, row))


def reshape(x: Tensor, axes: Axes, row: Shape) -> Tensor:
    return x.reshape(full_shape(SAMPLE_LEADS, axes, row))


def expand(x: Tensor, axes: Axes, row: Shape) -> Tensor:
    return x.expand(full_shape(SAMPLE_LEADS, axes, row))


def repeat(x: Tensor, axes: Axes, row: Shape) -> Tensor:
    return expand(x, axes, row).clone(memory_format=torch.contiguous_format)


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype, copy=True)


def _reshaped(x: Term, axes: Axes, row: Shape) -> Term:
    return Term(x.expr.reshape(row), axes)


def _expanded(x: Term, axes: Axes, row: Shape) -> Term:
    return Term(x.expr.reshape(x.row[len(axes) - len(x.axes) :]).broadcast_to(row), axes)


SIZED: dict[Any, Callable[..., Term]] = {
    view: _reshaped,
    reshape: _reshaped,
    expand: _expanded,
    repeat: _expanded,
    cast: lambda x, dtype: x,
}
_RESHAPES: dict[Axes, tuple[Axes, ...]] = {"E": ("e",), "nd": ("nd", "m"), "m": ("nd", "m")}


def resized(func: Any, axes: Axes, shape: Shape, sizes: Shape, leads: Leads) -> tuple[Axes, Shape]:
    """The axes and the row that ``sizes`` give a tensor of this shape."""
    require(axes != "S")
    if func in (view, reshape):
        missing = math.prod(shape) // (-math.prod(sizes) or 1)
        new = tuple(missing if size == -1 else size for size in sizes)
        require(sizes.count(-1) < 2 and math.prod(new) == math.prod(shape))
        choices = _RESHAPES.get(axes, (axes,))
    else:
        require(len(sizes) == len(shape) and axes != "E")
        pairs = zip(shape, sizes, strict=True)
        new = tuple(old * n if func is repeat else old if n == -1 else n for old, n in pairs)
        choices = ("nd", "n") if axes == "n" and shape[1:2] == (1,) else (axes,)
    require(min(new, default=0) > 0)
    for choice in choices:
        if new[: len(choice)] == leads[choice]:
            return choice, new[len(choice) :]
    if choices == ("e",) and func in (view, reshape) and new[0] % leads["e"][0] == 0:
        return "E", (new[0] // leads["e"][0], *new[1:])
    raise Unknown


def _with_dims(x: Term, start: int, stop: int, sizes: Sequence[int]) -> Term:
    return x.like(x.expr.reshape((*x.row[:start], *sizes, *x.row[stop:])))


def _unsqueeze(x: Term, dim: int) -> Term:
    return _with_dims(x, x.in_row(dim, 1), x.in_row(dim, 1), [1])


def _squeeze(x: Term, dim: int | None = None) -> Term:
    require(dim is not None or x.axes == "e")  # A bucket may have one node, or the degree 1.
    dims = range(len(x.row)) if dim is None else [x.in_row(dim)]
    return x.like(x.expr.reshape([n for i, n in enumerate(x.row) if n > 1 or i not in dims]))


def _flatten(x: Term, start_dim: int = 0, end_dim: int = -1) -> Term:
    stop = range(x.ndim)[end_dim] + 1 - len(x.axes)
    if range(x.ndim)[start_dim] == 0 and stop >= 0:  # It may take in only ones.
        return Term(_with_dims(x, 0, stop, []).expr, "m" if x.axes == "nd" else x.axes)
    start = x.in_row(start_dim)
    return _with_dims(x, start, stop, [math.prod(x.row[start:stop])])


def _unflatten(x: Term, dim: int, sizes: Sequence[int]) -> Term:
    dim = x.in_row(dim)
    missing = x.row[dim] // -math.prod(sizes)
    return _with_dims(x, dim, dim + 1, [missing if size == -1 else size for size in sizes])


def _permute(x: Term, *dims: Any) -> Term:
    order = [range(x.ndim)[dim] for dim in (dims if isinstance(dims[0], int) else dims[0])]
    require(order[: len(x.axes)] == list(range(len(x.axes))))
    return x.like(x.expr.permute([x.in_row(dim) for dim in order[len(x.axes) :]]))


def _transpose(x: Term, dim0: int, dim1: int) -> Term:
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(x, order)


def _narrow(x: Term, dim: int, start: int, length: int) -> Term:
    start = range(x.row[x.in_row(dim)])[start]
    return x.like(x.expr.slice(x.in_row(dim), start, start + length))


def _select(x: Term, dim: int, index: int) -> Term:
    return _squeeze(_narrow(x, dim, index, 1), dim)


def _index(x: Term, index: Any) -> Term:
    parts = list(index) if isinstance(index, tuple) else [index]
    require(all(part is None or part is ... or type(part) in (int, slice) for part in parts))
    if ... in parts:
        skipped = x.ndim + parts.count(None) + 1 - len(parts)
        parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * skipped
    dim = 0
    for part in parts:
        if part is None:
            x = _unsqueeze(x, dim)
        elif isinstance(part, int):
            x, dim = _select(x, dim, part), dim - 1
        elif part != slice(None):
            x = x.like(x.expr.slice(x.in_row(dim), part.start, part.stop, part.step or 1))
        dim += 1
    return x


def _split(x: Term, sizes: Any, dim: int = 0) -> list[Term]:
    whole = x.row[x.in_row(dim)]
    sizes = [sizes] * math.ceil(whole / sizes) if isinstance(sizes, int) else sizes
    starts = accumulate(sizes, initial=0)
    return [_narrow(x, dim, start, size) for start, size in zip(starts, sizes, strict=False)]


def _chunk(x: Term, chunks: int, dim: int = 0) -> list[Term]:
    return _split(x, math.ceil(x.row[x.in_row(dim)] / chunks), dim)


def unbind(x: Term, dim: int = 0) -> list[Term]:
    return [_select(x, dim, i) for i in range(x.row[x.in_row(dim)])]


def _cat(parts: Sequence[Term], dim: int = 0) -> Term:
    require(all(part.axes == parts[0].axes for part in parts))
    return parts[0].like(expressions.cat([part.expr for part in parts], parts[0].in_row(dim)))


def _stack(parts: Sequence[Term], dim: int = 0) -> Term:
    if dim == 0 and parts[0].axes == "e":
        return Term(_stack(parts, 1).expr, "S")
    return _cat([_unsqueeze(part, dim) for part in parts], dim)


BY_NAMES: dict[str, Callable[..., Any]] = {
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "flatten": _flatten,
    "unflatten": _unflatten,
    "permute": _permute,
    "transpose swapaxes": _transpose,
    "narrow": _narrow,
    "select": _select,
    "__getitem__": _index,
    "split": _split,
    "chunk": _chunk,
    "unbind": unbind,
    "cat concat concatenate": _cat,
    "hstack": lambda parts: _cat(parts, 1),
    "stack": _stack,
}
