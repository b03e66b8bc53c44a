"""The sparse matrix class: a pattern, which matrices share, and a tensor of values."""

from __future__ import annotations

from multiprocessing.reduction import ForkingPickler
from typing import Any, overload

import torch
from torch import Tensor

from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, resolve_device
from mpkernels._primitives.softmax import softmax
from mpkernels._sparse import algebra, kernels, pickling, printing, selection
from mpkernels._sparse.pattern import Entries, Pattern, checked_dim

Scalar = int | float | Tensor


class SparseMatrix:
    """A matrix that stores only some entries, each a number or a vector.

    Entries may stand in any order, and several in one place count as their sum. Make one with
    ``spmatrix``, ``from_csr``, ``diag`` or their kin, or with a graph's ``adj``. It takes the
    operators ``@``, ``+``, ``-``, ``*``, ``/`` and ``**``.
    """

    __module__ = "mpkernels.sparse"  # for pickles, even where that was never imported
    __slots__ = ("__dict__", "__weakref__", "_pattern", "_val")

    _pattern: Pattern
    _val: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise DGLError("calling SparseMatrix is not offered: use spmatrix(indices, val, shape)")

    @property
    def val(self) -> Tensor:
        """The values, ``[nnz]`` or ``[nnz, d]``: the tensor that was given, not a copy."""
        return self._val

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._pattern.shape

    @property
    def nnz(self) -> int:
        """How many entries are stored."""
        return self._pattern.to_columns.num_edges

    @property
    def dtype(self) -> torch.dtype:
        """The type of the values."""
        return self._val.dtype

    @property
    def device(self) -> torch.device:
        """Where the indices and the values are."""
        return self._val.device

    @property
    def row(self) -> Tensor:
        """The row of each entry."""
        return self._pattern.indices("u")

    @property
    def col(self) -> Tensor:
        """The column of each entry."""
        return self._pattern.indices("v")

    def coo(self) -> tuple[Tensor, Tensor]:
        """``(row, col)``."""
        return self.row, self.col

    def indices(self) -> Tensor:
        """The rows and columns of the entries, as ``[2, nnz]``."""
        return torch.stack(self.coo())

    def csr(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each row's offset, and the entries' columns and positions in ``val``, row by row.

        The positions are ``None`` for a matrix that was given row by row.
        """
        entries, _, idtype, form = self._pattern
        indptr, indices, places = (ids.to(idtype, copy=True) for ids in entries.csr("u"))
        return indptr, indices, None if form in ("csr", "diag") else places

    def csc(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """As ``csr``, column by column."""
        return self.T.csr()

    def to_dense(self) -> Tensor:
        """The matrix as a dense tensor, with a third dimension if the values are vectors."""
        return kernels.to_dense(*self._entries)

    def transpose(self) -> SparseMatrix:
        """The transpose, which shares the values and the sorted indices."""
        return assemble(self._pattern.transposed(), self._val)

    t = transpose
    T = property(transpose)

    def coalesce(self) -> SparseMatrix:
        """The matrix sorted by row and column, with the entries in each place summed."""
        return assemble(*algebra.coalesce(*self._entries))

    def has_duplicate(self) -> bool:
        """Whether two entries stand in one place."""
        return algebra.has_duplicate(self._pattern)

    def is_diag(self) -> bool:
        """Whether it was made as a diagonal matrix, by ``diag`` or ``identity`` or from those."""
        return self._pattern.form == "diag"

    def index_select(self, dim: int, index: Tensor) -> SparseMatrix:
        """The rows (``dim=0``) or the columns (``dim=1``) ``index``, which may repeat."""
        return assemble(*selection.select(*self._turned(dim)._entries, index))._turned(dim)

    def range_select(self, dim: int, index: slice) -> SparseMatrix:
        """As ``index_select``, for a slice."""
        return self.index_select(dim, selection.sliced(self.shape[checked_dim(dim)], index))

    def sample(
        self,
        dim: int,
        fanout: int,
        ids: Tensor | None = None,
        replace: bool = False,
        bias: bool = False,
    ) -> SparseMatrix:
        """As ``index_select``, keeping ``fanout`` random entries of each row or column ``ids``.

        ``ids`` are all by default. With ``replace`` an entry may be drawn again, and with ``bias``
        entries are drawn in proportion to their values.
        """
        entries = selection.sample(*self._turned(dim)._entries, fanout, ids, replace, bias)
        return assemble(*entries)._turned(dim)

    def compact(
        self, dim: int, leading_indices: Tensor | None = None
    ) -> tuple[SparseMatrix, Tensor]:
        """The matrix without its empty rows (``dim=0``) or columns, and the others' old indices.

        ``leading_indices`` come first, even if empty, and the others follow in their order.
        """
        pattern, old = selection.compact(self._turned(dim)._pattern, leading_indices)
        return assemble(pattern, self._val)._turned(dim), old

    def reduce(self, dim: int | None = None, rtype: str = "sum") -> Tensor:
        """Reduces the stored entries of each column (``dim=0``), of each row (``dim=1``), or all.

        ``rtype`` is ``"sum"``, ``"smax"``, ``"smin"``, ``"smean"`` or ``"sprod"``. An empty row or
        column gives 0.
        """
        return kernels.reduce(*self._entries, dim, rtype)

    def sum(self, dim: int | None = None) -> Tensor:
        """``reduce`` to the sum."""
        return self.reduce(dim, "sum")

    def smax(self, dim: int | None = None) -> Tensor:
        """``reduce`` to the largest stored value."""
        return self.reduce(dim, "smax")

    def smin(self, dim: int | None = None) -> Tensor:
        """``reduce`` to the smallest stored value."""
        return self.reduce(dim, "smin")

    def smean(self, dim: int | None = None) -> Tensor:
        """``reduce`` to the mean of the stored values."""
        return self.reduce(dim, "smean")

    def sprod(self, dim: int | None = None) -> Tensor:
        """``reduce`` to the product of the stored values."""
        return self.reduce(dim, "sprod")

    def softmax(self, dim: int = 1) -> SparseMatrix:
        """The softmax of the stored entries of each row (``dim=1``) or each column (``dim=0``)."""
        return assemble(self._pattern, softmax(self._pattern.along(dim), self._val, "val"))

    def neg(self) -> SparseMatrix:
        """The matrix with its values negated."""
        return assemble(self._pattern, -self._val)

    def inv(self) -> SparseMatrix:
        """The inverse of a square diagonal matrix of numbers."""
        if not self.is_diag() or self.shape[0] != self.shape[1] or self._val.dim() > 1:
            raise DGLError("inv takes a square matrix from diag or identity, with scalar values")
        return assemble(self._pattern, 1 / self._val)

    __neg__ = neg

    @overload
    def __matmul__(self, other: Tensor) -> Tensor: ...
    @overload
    def __matmul__(self, other: SparseMatrix) -> SparseMatrix: ...
    def __matmul__(self, other: Tensor | SparseMatrix) -> Tensor | SparseMatrix:
        if isinstance(other, SparseMatrix):
            return assemble(*algebra.matmul(self._entries, other._entries))
        return kernels.spmm(self._pattern, self._val, other)

    def __add__(self, other: SparseMatrix) -> SparseMatrix:
        return assemble(*algebra.add(self._entries, _operand("+", other)._entries))

    def __sub__(self, other: SparseMatrix) -> SparseMatrix:
        return self + -_operand("-", other)

    def __mul__(self, other: SparseMatrix | Scalar) -> SparseMatrix:
        if isinstance(other, SparseMatrix):
            return assemble(*algebra.mul(self._entries, other._entries))
        return assemble(self._pattern, self._val * algebra.scalar("*", other))

    __rmul__ = __mul__

    def __truediv__(self, other: SparseMatrix | Scalar) -> SparseMatrix:
        if isinstance(other, SparseMatrix):
            return assemble(*algebra.div(self._entries, other._entries))
        return assemble(self._pattern, self._val / algebra.scalar("/", other))

    def __pow__(self, exponent: Scalar) -> SparseMatrix:
        return assemble(self._pattern, self._val ** algebra.scalar("**", exponent))

    def __repr__(self) -> str:
        return printing.as_text(self.indices(), self._val, self.shape)

    def __getstate__(self) -> dict[str, Any]:
        return pickling.get_state(*self._entries, vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._pattern, self._val, self.__dict__ = pickling.read_state(state)

    @property
    def _entries(self) -> Entries:
        return self._pattern, self._val

    def _turned(self, dim: int) -> SparseMatrix:
        """With dimension ``dim`` as the rows."""
        return self.T if checked_dim(dim) else self

    def to(self, device: Device = None, dtype: torch.dtype | None = None) -> SparseMatrix:
        """The matrix on ``device``, with values of ``dtype``: itself, if nothing changes."""
        if not (dtype is None or isinstance(dtype, torch.dtype)):
            raise DGLError(f"dtype must be a torch.dtype, but got {shown(dtype)}")
        pattern, target = self._pattern, self.device if device is None else resolve_device(device)
        if target != self.device:
            pattern = Pattern.of(pattern.to_columns.to(target), pattern.idtype, pattern.form)
        elif dtype in (None, self.dtype):
            return self
        return assemble(pattern, self._val.to(target, dtype))

    def cuda(self) -> SparseMatrix:
        """The matrix on the current GPU."""
        return self.to("cuda")

    def cpu(self) -> SparseMatrix:
        """The matrix on the CPU."""
        return self.to("cpu")

    def float(self) -> SparseMatrix:
        """The matrix with float32 values."""
        return self.to(dtype=torch.float32)

    def double(self) -> SparseMatrix:
        """The matrix with float64 values."""
        return self.to(dtype=torch.float64)

    def int(self) -> SparseMatrix:
        """The matrix with int32 values."""
        return self.to(dtype=torch.int32)

    def long(self) -> SparseMatrix:
        """The matrix with int64 values."""
        return self.to(dtype=torch.int64)


def assemble(pattern: Pattern, val: Tensor) -> SparseMatrix:
    matrix = object.__new__(SparseMatrix)
    matrix._pattern, matrix._val = pattern, val
    return matrix


def checked_matrix(pattern: Pattern, val: Tensor | None) -> SparseMatrix:
    """The matrix of a user's values, or of ones."""
    if val is None:
        val = torch.ones(pattern.to_columns.num_edges, device=pattern.to_columns.device)
    pattern.check_values(val)
    return assemble(pattern, val)


def _operand(symbol: str, other: Any) -> SparseMatrix:
    if not isinstance(other, SparseMatrix):
        raise algebra.WrongOperand(
            f"A {symbol} B takes two sparse matrices, but B is {shown(other)}"
        )
    return other


torch.serialization.add_safe_globals([SparseMatrix])
ForkingPickler.register(SparseMatrix, pickling.reduce_for_process)
