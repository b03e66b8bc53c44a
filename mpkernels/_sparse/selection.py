"""Selecting, sampling and renumbering a matrix's rows. For columns, its transpose comes here."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.selection import Edges, renumber
from mpkernels._arguments import as_integer
from mpkernels._backends.cpu import sampling
from mpkernels._errors import DGLError, shown
from mpkernels._limits import MAX_COUNT
from mpkernels._random import next_key
from mpkernels._sparse.pattern import Entries, Pattern, untraced
from mpkernels._structure.neighbour_sampling import host_csr


@untraced
def select(pattern: Pattern, val: Tensor, index: Any) -> Entries:
    rows = _checked_rows(pattern, index, "index")
    return _taken(pattern, val, Edges.at(pattern.to_columns, "u", rows, relabel=True), len(rows))


def sliced(count: int, index: slice) -> Any:
    try:
        return range(*index.indices(count))
    except (AttributeError, TypeError, ValueError):
        raise DGLError(f"index must be a slice of integers, not {shown(index)}") from None


@untraced
def sample(
    pattern: Pattern, val: Tensor, fanout: int, ids: Any, replace: bool, bias: bool
) -> Entries:
    if (fanout := as_integer(fanout, "fanout")) < -1:
        raise DGLError(f"fanout must be at least 0, or -1 for all entries, but got {fanout}")
    if bias and (val.shape[1:] not in ((), (1,)) or val.is_complex()):
        raise DGLError(f"bias needs one real value for each entry, not {tuple(val.shape)}")
    rows = _checked_rows(pattern, range(pattern.shape[0]) if ids is None else ids, "ids")
    weights = val.flatten() if bias else None
    options = sampling.SampleOptions(min(fanout, MAX_COUNT + 1), bool(replace), weights)
    plan = host_csr(pattern.to_columns, "u"), rows.cpu(), options
    offsets, _, col, entries = sampling.sample(*plan, sampling.reserve(*plan), next_key())
    row = torch.repeat_interleave(offsets.diff(), output_size=len(col))
    return _taken(pattern, val, Edges(*(x.to(val.device) for x in (entries, row, col))), len(rows))


@untraced
def compact(pattern: Pattern, leading: Any) -> tuple[Pattern, Tensor]:
    """The pattern without its empty rows, and the old index of each row."""
    entries, (count, columns) = pattern.to_columns, pattern.shape
    first = _checked_rows(pattern, [] if leading is None else leading, "leading_indices")
    old, (*_, row) = renumber([first, entries.src.unique(), entries.src], count)
    return pattern.with_entries(row, entries.dst, (len(old), columns)), old.to(pattern.idtype)


def _checked_rows(pattern: Pattern, ids: Any, what: str) -> Tensor:
    return checked_ids(ids, pattern.shape[0], what)[0].to(pattern.to_columns.device)


def _taken(pattern: Pattern, val: Tensor, edges: Edges, num_rows: int) -> Entries:
    taken = pattern.with_entries(edges.src, edges.dst, (num_rows, pattern.shape[1]))
    return taken, val.index_select(0, edges.ids)
