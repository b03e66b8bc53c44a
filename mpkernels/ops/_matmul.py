"""Products in which each row picks its own matrix. No matrix is ever copied for a row."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._backends.contraction import FLOAT_TYPES
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._primitives.compute import check_field, compute
from mpkernels._tracing import outside_inference

# Our kernels beat a call of BLAS for each matrix if it has few elements or is in few products.
_SMALL_BLOCK = 64
_FEW_TERMS = 2**15


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Tensor:
    """Cuts the rows of ``a`` into runs of ``seglen_a[i]``, and multiplies run ``i`` by ``b[i]``.

    ``a`` is ``[rows, n]``, ``b`` is ``[runs, n, m]``, and the result ``[rows, m]``.
    """
    _check_factors(a, b)
    runs = Segments.checked(seglen_a, len(a), a.device, "seglen_a")
    if runs.count != len(b):
        raise DGLError(f"seglen_a has {runs.count} runs, but 'b' has {len(b)} matrices")
    return multiply_runs(a, b, runs)


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor:
    """Multiplies each row of ``a`` by the matrix that it picks: ``out[i] = a[i] @ b[idx_b[i]]``.

    ``a`` is ``[rows, n]``, ``b`` is ``[matrices, n, m]``, and the result ``[rows, m]``.
    """
    _check_factors(a, b)
    return ByType.sorting(checked_types(idx_b, len(b), a, "idx_b"), len(b)).multiply(a, b)


def _check_factors(a: Tensor, b: Tensor) -> None:
    for name, factor in (("a", a), ("b", b)):
        check_field(factor, name)
        if factor.is_floating_point() and factor.dtype not in FLOAT_TYPES:
            raise DGLError(f"A product's floats are {FLOAT_TYPES}, but {name!r} is {factor.dtype}")
    if a.dim() != 2 or b.dim() != 3 or a.shape[1] != b.shape[1]:
        raise DGLError(
            "'a' must be [rows, n] and 'b' [matrices, n, m], "
            f"but they have shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if a.device != b.device:
        raise DGLError(f"'a' is on {a.device}, but 'b' is on {b.device}")
    check_room(2 * a.shape[0] * b.shape[2] * b.itemsize, "the product", a.device)


def checked_types(types: Any, count: int, rows: Tensor, name: str) -> Tensor:
    """A private copy of a type below ``count`` for each of ``rows``, on their device."""
    ids = checked_ids(types, count, name)[0]
    if len(ids) != len(rows):
        raise DGLError(f"{name} needs {len(rows)} entries, but has {len(ids)}")
    with outside_inference():
        return ids.to(rows.device)


class ByType(NamedTuple):
    """Copies of some rows, standing in one run for each type."""

    runs: Segments
    owners: Adjacency | None  # A loop at each copy's row, or None if the rows are their own copies.

    @classmethod
    def sorting(cls, types: Tensor, count: int) -> Self:
        """One copy of each row, given its checked type."""
        csr = Adjacency(types, types, count, count).csr("v")
        runs, order = Segments(csr.offsets.diff().tolist(), types.device), csr.edge_ids
        if (types[1:] >= types[:-1]).all():
            return cls(runs, None)
        return cls(runs, Adjacency(order, order, len(types), len(types)))

    def spread(self, rows: Tensor) -> Tensor:
        """From the rows to their copies."""
        if self.owners is None:
            return rows
        return compute(self.owners, "copy", None, ("v", rows, "rows"))

    def collect(self, copies: Tensor) -> Tensor:
        """The sum of each row's copies."""
        if self.owners is None:
            return copies
        return compute(self.owners, "copy", "sum", ("e", copies, "copies"))

    def multiply(self, rows: Tensor, matrices: Tensor) -> Tensor:
        return self.collect(multiply_runs(self.spread(rows), matrices, self.runs))


def multiply_runs(rows: Tensor, matrices: Tensor, runs: Segments) -> Tensor:
    """Each run of ``rows`` times its matrix.

    ``matrices`` is ``[runs, n, m]``, or ``[runs, blocks, n, m]`` for block-diagonal ones.
    """
    dtype = torch.promote_types(rows.dtype, matrices.dtype)
    if torch.is_autocast_enabled(rows.device.type) and dtype.is_floating_point:
        dtype = dtype if dtype == torch.float64 else torch.get_autocast_dtype(rows.device.type)
    blocks = matrices.to(dtype) if matrices.dim() == 4 else matrices.to(dtype)[:, None]
    _, count, n, m = blocks.shape
    rows = rows.to(dtype).unflatten(1, (count, n))
    small = n * m <= _SMALL_BLOCK or len(rows) * n * m <= _FEW_TERMS * len(blocks)
    if small or dtype in (torch.int32, torch.int64):  # A GPU's BLAS takes no integers.
        out = compute(
            runs.adjacency, "dot", None, ("v", blocks.mT, "b"), ("e", rows[:, :, None], "a")
        )
        return out.flatten(1)
    pairs = zip(rows.transpose(0, 1).split(runs.lengths, 1), blocks, strict=True)
    return torch.cat([run.bmm(matrix).transpose(0, 1) for run, matrix in pairs]).flatten(1)
