"""Where a sparse matrix has its entries: an adjacency from rows to columns, and its transpose."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Deferred
from mpkernels._adjacency.ids import checked_ids, id_range
from mpkernels._arguments import as_integer
from mpkernels._backends.contraction import OTHER_END, End
from mpkernels._backends.edges import Csr
from mpkernels._deferring import fused_call
from mpkernels._errors import DGLError, shown
from mpkernels._limits import check_count
from mpkernels._structure.rewiring import connect
from mpkernels._tensors import check_dense
from mpkernels._torch import hide_from_dynamo
from mpkernels._tracing import is_traced, outside_inference

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Pattern(NamedTuple):
    """Entry ``i`` is edge ``i`` of both adjacencies. Kernels reduce at an edge's destination."""

    to_columns: Adjacency
    to_rows: Adjacency
    idtype: torch.dtype  # of the indices that users get
    form: str  # what the entries were given as: "coo", "csr", "csc" or "diag"

    @staticmethod
    def of(to_columns: Adjacency, idtype: torch.dtype, form: str = "coo") -> Pattern:
        to_rows = to_columns.reversed() if is_traced() else _Transposed(to_columns)
        return Pattern(to_columns, to_rows, idtype, form)

    @staticmethod
    def checked(row: Any, col: Any, shape: tuple[Any, Any], form: str = "coo") -> Pattern:
        """From a user's indices. A size of ``None`` is one more than the largest index."""
        is_narrow = isinstance(col, Tensor) and col.dtype == torch.int32
        row, rows = checked_ids(row, shape[0], "row indices")
        col, columns = checked_ids(col, shape[1], "column indices")
        if row.shape != col.shape:
            raise DGLError(f"got {len(row)} row indices but {len(col)} column indices")
        if row.device != col.device:
            raise DGLError(f"row indices are on {row.device}, but column indices on {col.device}")
        idtype = torch.int32 if is_narrow else torch.int64
        return Pattern.of(Adjacency(row, col, rows, columns), idtype, form)

    @staticmethod
    def diagonal(shape: tuple[int, int], device: torch.device) -> Pattern:
        with outside_inference():
            ids = id_range(min(shape), torch.int32, device, "a diagonal")
        return Pattern.of(Adjacency(ids, ids, *shape), torch.int64, "diag")

    @property
    def shape(self) -> tuple[int, int]:
        return self.to_columns.num_src, self.to_columns.num_dst

    def indices(self, end: End) -> Tensor:
        """A user's copy of the rows (``"u"``) or the columns, which ``fuse`` knows as a gather."""
        if call := fused_call():
            call.meet(self.to_rows)  # where products and softmax reduce
        return (self.to_columns.src if end == "u" else self.to_columns.dst).to(
            self.idtype, copy=True
        )

    def check_values(self, val: Tensor) -> None:
        check_dense(val, "val")
        count, device = self.to_columns.num_edges, self.to_columns.device
        if val.dim() not in (1, 2) or val.shape[0] != count:
            raise DGLError(
                f"val must hold a number or a vector for each of the {count} entries, "
                f"but has shape {tuple(val.shape)}"
            )
        if val.device != device:
            raise DGLError(f"val is on {val.device}, but the indices are on {device}")

    def transposed(self) -> Pattern:
        form = {"csr": "csc", "csc": "csr"}.get(self.form, self.form)
        return Pattern(self.to_rows, self.to_columns, self.idtype, form)

    def with_entries(self, row: Tensor, col: Tensor, shape: tuple[int, int]) -> Pattern:
        """A pattern of other entries, which are in range, with this one's id type."""
        return Pattern.of(connect(row, col, *shape), self.idtype)

    def along(self, dim: int) -> Adjacency:
        """The adjacency whose destinations are what is left when ``dim`` is reduced."""
        return self.to_rows if checked_dim(dim) else self.to_columns


class _Transposed(Deferred):
    """Every edge turned round. Whichever of the two is asked for a CSR builds it for both."""

    def __init__(self, original: Adjacency) -> None:
        self._set_counts((original.num_dst, original.num_src, original.num_edges), original.device)
        self._original = original
        # The original keeps the caches, for its next transpose. Keeping this would be a cycle.
        self.csrs, self._orders, self._cache = original.cached(_caches_of_transpose)

    def _build_end(self, end: End) -> Tensor:
        return self._original.dst if end == "u" else self._original.src

    def _build_csr(self, end: End) -> Csr:
        return self._original.csr(OTHER_END[end])


def _caches_of_transpose(_: Adjacency) -> tuple[dict[Any, Any], ...]:
    return {}, {}, {}


Entries = tuple[Pattern, Tensor]
"""A pattern, and a value for each of its entries."""


def untraced(function: _Function) -> _Function:
    """For work that depends on the indices: ``torch.compile`` runs it as it is."""
    hide_from_dynamo(function)
    return function


def checked_dim(dim: Any) -> int:
    if (dim := as_integer(dim, "dim")) not in (0, 1):
        raise DGLError(f"dim must be 0 or 1, but got {dim}")
    return dim


def checked_shape(shape: Any) -> tuple[int, int]:
    if not (isinstance(shape, tuple | list) and len(shape) == 2):
        raise DGLError(f"shape must be a pair of integers, but got {shown(shape)}")
    rows, columns = as_integer(shape[0], "shape[0]"), as_integer(shape[1], "shape[1]")
    check_count(rows, "the rows of a sparse matrix")
    check_count(columns, "the columns of a sparse matrix")
    return rows, columns
