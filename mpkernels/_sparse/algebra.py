"""Sums, products and quotients of two sparse matrices.

The indices decide which values meet. The kernels then combine those, so gradients of any order
follow, and the bits repeat.
"""

from itertools import pairwise
from numbers import Number
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import csr_entries
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.queries import key_pairs, pair_keys
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._primitives.compute import compute
from mpkernels._sparse.pattern import Entries, Pattern, untraced
from mpkernels._structure.rewiring import connect, joined

_TERMS_AT_ONCE = 2**18
"""A product sorts about this many terms at a time, which bounds its scratch memory."""


class WrongOperand(DGLError, TypeError):
    """Python's operators raise a ``TypeError``, and programs may expect one."""


def scalar(symbol: str, x: Any) -> Any:
    if not (isinstance(x, Number) or (isinstance(x, Tensor) and not x.dim())):
        raise WrongOperand(
            f"A {symbol} x takes a number or a tensor of no dimensions, but x is {shown(x)}. "
            "For a vector, see sp_broadcast_v"
        )
    return x


@untraced
def coalesce(pattern: Pattern, val: Tensor) -> Entries:
    found = pattern.to_columns.cached(_coalescing)
    if found is None:
        return pattern, val
    distinct, merging = found
    summed = compute(merging, "copy", "sum", ("u", val, "val"))
    return Pattern.of(distinct, pattern.idtype), summed.to(val.dtype)


@untraced
def has_duplicate(pattern: Pattern) -> bool:
    found = pattern.to_columns.cached(_coalescing)
    return found is not None and found[0].num_edges < pattern.to_columns.num_edges


def _coalescing(entries: Adjacency) -> tuple[Adjacency, Adjacency] | None:
    """The sorted places, and an edge from each entry to its place. ``None`` if coalesced."""
    keys = _keys(entries)
    if (keys[1:] > keys[:-1]).all():
        return None
    keys, order = keys.sort(stable=True)
    keys, runs = keys.unique_consecutive(return_inverse=True)
    distinct = connect(*key_pairs(keys), entries.num_src, entries.num_dst)
    return distinct, connect(order, runs, len(order), len(keys))


def _keys(entries: Adjacency) -> Tensor:
    return pair_keys(entries.src, entries.dst)


def add(a: Entries, b: Entries) -> Entries:
    _check_alike("add", a, b)
    return (a[0], a[1] + b[1]) if _are_diagonal(a, b) else _union(a, b)


@untraced
def _union(a: Entries, b: Entries) -> Entries:
    first, second = a[0].to_columns, b[0].to_columns
    if first is second:
        return coalesce(a[0], a[1] + b[1])
    return coalesce(Pattern.of(joined(first, second), a[0].idtype), torch.cat([a[1], b[1]]))


def mul(a: Entries, b: Entries) -> Entries:
    _check_alike("multiply", a, b)
    return (a[0], a[1] * b[1]) if _are_diagonal(a, b) else _intersection(a, b)


@untraced
def _intersection(a: Entries, b: Entries) -> Entries:
    (pattern, left), (other, right) = coalesce(*a), coalesce(*b)
    if pattern.to_columns is other.to_columns:
        return pattern, left * right
    keys, others = _keys(pattern.to_columns), _keys(other.to_columns)
    places = torch.searchsorted(others, keys)
    is_shared = torch.nn.functional.pad(others, (0, 1), value=-1)[places] == keys
    shared = is_shared.nonzero().squeeze(1)
    val = left.index_select(0, shared) * right.index_select(0, places[shared])
    return Pattern.of(pattern.to_columns.select(shared), pattern.idtype), val


def div(a: Entries, b: Entries) -> Entries:
    _check_alike("divide", a, b)
    return a[0], a[1] / (b[1] if _are_diagonal(a, b) else _values_at(a[0], b))


@untraced
def _values_at(pattern: Pattern, b: Entries) -> Tensor:
    """The value of ``b`` at each entry of ``pattern``. Both must have the same places."""
    if pattern.to_columns is b[0].to_columns and not has_duplicate(pattern):
        return b[1]
    other, val = coalesce(*b)
    keys, places = _keys(pattern.to_columns).unique(return_inverse=True)
    if not torch.equal(keys, _keys(other.to_columns)):
        raise DGLError("to divide two sparse matrices, they must have entries in the same places")
    return compute(connect(places, places, len(val), len(val)), "copy", None, ("u", val, "val"))


def matmul(a: Entries, b: Entries) -> Entries:
    (first, left), (second, right) = a, b
    (rows, inner), columns = first.shape, second.shape[1]
    if inner != second.shape[0] or left.dim() > 1 or right.dim() > 1:
        raise _unlike("take the product of", "matching inner sizes and scalar values", a, b)
    _check_devices(left, right)
    if _are_diagonal(a, b):
        shared = min(rows, inner, columns)
        padding = 0, min(rows, columns) - shared
        val = torch.nn.functional.pad(left[:shared] * right[:shared], padding)
        return Pattern.diagonal((rows, columns), val.device), val
    if first.form == "diag" and rows == inner:
        return second, compute(second.to_columns, "mul", None, ("u", left, "A"), ("e", right, "B"))
    if second.form == "diag" and inner == columns:
        return first, compute(first.to_columns, "mul", None, ("e", left, "A"), ("v", right, "B"))
    return _product(a, b)


@untraced
def _product(a: Entries, b: Entries) -> Entries:
    """Lists the terms of some rows at a time, and coalesces them."""
    (pattern, left), (other, right) = a, b
    shape = pattern.shape[0], other.shape[1]
    offsets, inner, left_ids = pattern.to_columns.csr("u")
    other_offsets, columns, right_ids = other.to_columns.csr("u")
    rows = pattern.to_columns.src.index_select(0, left_ids)
    left, right = left.index_select(0, left_ids), right.index_select(0, right_ids)
    cuts = _cuts(offsets, other_offsets.diff().index_select(0, inner))
    parts, count = [], 0
    for start, stop in pairwise(cuts):
        owners, places = csr_entries(other_offsets, inner[start:stop], "the terms of a row")
        owners += start
        pairs = connect(owners, places, len(left), len(right))
        terms = compute(pairs, "mul", None, ("u", left, "A"), ("v", right, "B"))
        ends = rows.index_select(0, owners), columns.index_select(0, places)
        part, val = coalesce(pattern.with_entries(*ends, shape), terms)
        parts.append((part.to_columns.src, part.to_columns.dst, val))
        count += len(val)
        check_count(count, "the entries of the product")
        check_room_for_ids(count // 4, "the product", val.device)  # joining the parts copies them
    row, col, val = map(torch.cat, zip(*parts, strict=True))
    return pattern.with_entries(row, col, shape), val


def _cuts(offsets: Tensor, terms: Tensor) -> list[int]:
    """Where to cut a CSR's entries, which have so many ``terms`` each, between whole rows."""
    before = torch.nn.functional.pad(terms.cumsum(0), (1, 0))[offsets]
    starts = (before // _TERMS_AT_ONCE).diff().nonzero().squeeze(1) + 1
    return [0, *offsets[starts].tolist(), len(terms)]


def _are_diagonal(a: Entries, b: Entries) -> bool:
    return a[0].form == b[0].form == "diag"


def _check_alike(verb: str, a: Entries, b: Entries) -> None:
    if a[0].shape != b[0].shape or a[1].shape[1:] != b[1].shape[1:]:
        raise _unlike(verb, "one shape and values of one width", a, b)
    _check_devices(a[1], b[1])


def _check_devices(left: Tensor, right: Tensor) -> None:
    if left.device != right.device:
        raise DGLError(f"one matrix is on {left.device}, but the other on {right.device}")


def _unlike(verb: str, demand: str, a: Entries, b: Entries) -> DGLError:
    found = " and ".join(f"{p.shape} with values {tuple(val.shape)}" for p, val in (a, b))
    return DGLError(f"to {verb} two sparse matrices, they need {demand}, but they are {found}")
