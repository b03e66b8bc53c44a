"""Each op of ``torch.ops.mpkernels`` in plain torch ops that ONNX has too.

A tracer passes a handle from op to op and never looks at it. So here the handle is the edges
themselves, as ``[2, edges]`` of int64.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mpkernels._adjacency.adjacency import StandIn
from mpkernels._adjacency.handle import behind
from mpkernels._adjacency.segments import Segments
from mpkernels._backends.attention import Attention, Inputs
from mpkernels._backends.contraction import computed_type
from mpkernels._errors import DGLError
from mpkernels._primitives.unfused_attention import attend_unfused
from mpkernels._torch import DisableTorchFunction, assert_async
from mpkernels._tracing import outside_dispatch_modes

Counts = Sequence[int]
"""How many sources, destinations and edges there are."""

_OPERATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "lshift": lambda a, b: a * b.exp2() if a.is_floating_point() else a.bitwise_left_shift(b),
    "rshift": lambda a, b: a / b.exp2() if a.is_floating_point() else a.bitwise_right_shift(b),
}


class PlainOps(TorchFunctionMode):
    """Answers each call of one of our ops with its plain form."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        library, _, overload = str(func).partition(".")
        if library != "mpkernels":
            return func(*args, **kwargs or {})
        name = overload.partition(".")[0]
        if name not in _PLAIN:
            raise DGLError(f"the op {name!r} has no form in plain torch")
        return _PLAIN[name](*args, **kwargs or {})


def _edges(handle: Tensor) -> Tensor:
    """The edges for any handle. A real one is of a structure that no input gave."""
    if handle.dim() == 2:
        return handle
    with DisableTorchFunction(), outside_dispatch_modes():
        found = behind(handle)
    if not isinstance(found, Segments) or isinstance(found.total, int):
        raise DGLError("it reads a graph that is not among the model's arguments. Pass it as one")
    lengths = [torch.full((1,), length, device=found.device) for length in found.lengths]
    return segments(torch.cat(lengths), found.total, found.device)


def _widened(x: Tensor) -> Tensor:
    return x.to(computed_type(x.dtype)) if x.is_floating_point() else x


def _with_rank(x: Tensor, rank: int) -> Tensor:
    """With dimensions of size 1 before those of a row."""
    return x[:, *[None] * (rank - x.dim())]


def _sum(values: Tensor, ids: Tensor, count: int) -> Tensor:
    # index_add becomes ScatterND, whose threads in ONNX Runtime race if an id repeats.
    index = _with_rank(ids, values.dim()).expand_as(values)
    return values.new_zeros(count, *values.shape[1:]).scatter_add(0, index, values)


def _extreme(values: Tensor, ids: Tensor, count: int, reducer: str) -> Tensor:
    """A row that gets no value keeps the reducer's identity."""
    if values.is_floating_point():
        lowest, highest = -math.inf, math.inf
    else:
        lowest, highest = torch.iinfo(values.dtype).min, torch.iinfo(values.dtype).max
    start = values.new_full((count, *values.shape[1:]), lowest if reducer == "max" else highest)
    index = _with_rank(ids, values.dim()).expand_as(values)
    return start.scatter_reduce(0, index, values, f"a{reducer}")


def _reduced(messages: Tensor, ids: Tensor, count: int, reducer: str) -> Tensor:
    if reducer == "sum":
        return _sum(messages, ids, count)
    degrees = _with_rank(_sum(torch.ones_like(ids), ids, count), messages.dim())
    if reducer == "mean":
        messages = messages if messages.is_floating_point() else messages.double()
        return _sum(messages, ids, count) / degrees.clamp(min=1).to(messages.dtype)
    out = _extreme(messages, ids, count, reducer)
    if messages.is_floating_point():  # ONNX Runtime's maximum drops NaN.
        out = out.masked_fill(_sum(messages.isnan().float(), ids, count) > 0, math.nan)
    return out.masked_fill(degrees == 0, 0)


def _contract(
    lhs: Tensor,
    rhs: Tensor,
    argmax: None,
    handle: Tensor,
    counts: Counts,
    op: str,
    reducer: str,
    sides: str,
    terms: list[int],
    row: list[int],
    find_argmax: bool,
) -> tuple[Tensor, None]:
    edges = _edges(handle)

    def on_edges(x: Tensor, side: str) -> Tensor:
        check_equal(x.shape[0], counts["uve".index(side)])
        x = x if side == "e" else x.index_select(0, edges["uv".index(side)])
        return _with_rank(_widened(x), 1 + len(terms))

    out = on_edges(lhs, sides[0])
    out = out.clone() if op == "copy" else _OPERATORS[op](out, on_edges(rhs, sides[1]))
    if row != terms:  # a dot product
        out = out.sum(out.dim() - 1, keepdim=True, dtype=out.dtype)
    if sides[2] == "v":
        out = _reduced(out, edges[1], counts[1], reducer)
    return out.to(lhs.dtype) if lhs.is_floating_point() else out, None


def _softmax(scores: Tensor, grad: None, handle: Tensor, counts: Counts) -> Tensor:
    check_equal(scores.shape[0], counts[2])
    wide, dst = _widened(scores), _edges(handle)[1]
    row_max = _extreme(wide.detach(), dst, counts[1], "max")
    row_max = row_max.masked_fill(row_max == -math.inf, 0)
    exponentials = (wide - row_max.index_select(0, dst)).exp()
    sums = _sum(exponentials, dst, counts[1])
    return (exponentials / sums.masked_fill(sums == 0, 1).index_select(0, dst)).to(scores.dtype)


def _attend(*arguments: Any) -> tuple[Tensor, Tensor]:
    *fields, seed, handle, counts, score, scale, slope, dropout = arguments
    spec, inputs = Attention(score, scale, slope, dropout), Inputs(*fields)
    with PlainOps():
        return attend_unfused(spec, StandIn(handle, counts, inputs.q.device), inputs, seed)


def _dropout_scales(seed: Tensor, edges: int, rate: float, heads: int, dtype: Any) -> Tensor:
    is_kept = torch.rand(edges, heads, device=seed.device) >= rate
    return is_kept.to(dtype) * Attention("dot", 1.0, 0.0, rate).kept_scale()


def _degrees(handle: Tensor, counts: Counts, device: torch.device, end: str) -> Tensor:
    ids = _edges(handle)["uv".index(end)]
    return _sum(torch.ones_like(ids), ids, counts["uv".index(end)])


def _have_in_edges(handle: Tensor, counts: Counts, device: torch.device) -> Tensor:
    return (_degrees(handle, counts, device, "v") > 0).all()


def segments(lengths: Tensor, total: int, device: torch.device) -> Tensor:
    """An edge from each row to its segment. In ONNX, ``repeat_interleave`` takes quadratic room."""
    lengths = lengths.to(device, torch.int64)
    are_whole = (lengths >= 0).all() & (lengths.sum() == total)
    assert_async(are_whole, "the lengths of a batch or of segments must add up to all the rows")
    ending_at = _sum(torch.ones_like(lengths), lengths.cumsum(0), total + 1)
    rows = torch.arange(total, device=device)
    return torch.stack([rows, ending_at.cumsum(0).index_select(0, rows)])


def checked_ids(ids: Tensor, count: int, what: str) -> Tensor:
    assert_async(((ids >= 0) & (ids < count)).all(), f"{what} are out of range")
    return ids.int()


def check_equal(size: int, other: int) -> None:
    """Tells the tracer that two sizes are one, since it learns that from any comparison."""
    if size != other:
        raise DGLError(f"a tensor has {size} rows where {other} are needed")


_PLAIN: dict[str, Callable[..., Any]] = {
    "adjacency": lambda src, dst, *counts: torch.stack([src, dst]).long(),
    "attend": _attend,
    "check_in_degrees": _have_in_edges,
    "checked_ids": checked_ids,
    "contract": _contract,
    "degrees": _degrees,
    "dropout_scales": _dropout_scales,
    "ends": lambda handle, counts, device, end: _edges(handle)["uv".index(end)].int(),
    "reversed": lambda handle, *_: torch.stack(_edges(handle).unbind()[::-1]),
    "segments": segments,
    "softmax": _softmax,
}
