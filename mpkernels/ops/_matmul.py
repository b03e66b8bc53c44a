"""Products in which each row picks its own matrix. No matrix is ever copied for a row."""

from typing import Any, NamedTuple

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

# Our kernels beat one BLAS call for each matrix if the matrices are small, or have few rows each.
_SMALL_BLOCK = 64
_FEW_TERMS = 2**15


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Tensor:
    """Splits ``a`` into segments of ``seglen_a[i]`` rows, and multiplies each by its ``b[i]``.

    ``a`` is ``[rows, n]``, ``b`` is ``[segments, n, m]``, and the result ``[rows, m]``.
    """
    _check_factors(a, b)
    segments = Segments.checked(seglen_a, len(a), a.device, "seglen_a")
    if segments.count != len(b):
        raise DGLError(f"seglen_a has {segments.count} segments, but 'b' has {len(b)} matrices")
    return multiply_segments(a, b, segments)


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor:
    """Multiplies each row of ``a`` by the matrix that it picks: ``out[i] = a[i] @ b[idx_b[i]]``.

    ``a`` is ``[rows, n]``, ``b`` is ``[matrices, n, m]``, and the result ``[rows, m]``.
    """
    _check_factors(a, b)
    return multiply_by_type(a, b, checked_types(idx_b, len(b), a, "idx_b"))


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
    nbytes = a.shape[0] * b.shape[2] * b.itemsize
    check_room(2 * nbytes, "the product", a.device)  # the segments' products, then concatenated


def checked_types(types: Any, count: int, rows: Tensor, name: str) -> Tensor:
    """A checked copy of ``types``, which has an id below ``count`` for each of ``rows``."""
    ids = checked_ids(types, count, name)[0]
    if len(ids) != len(rows):
        raise DGLError(f"{name} needs {len(rows)} entries, but has {len(ids)}")
    with outside_inference():
        return ids.to(rows.device)


class ByType(NamedTuple):
    """Copies of rows, grouped into one segment for each type. A row may have several copies."""

    segments: Segments
    owners: Adjacency  # For each copy, a self-loop on its row.

    def gather(self, rows: Tensor) -> Tensor:
        """From the rows to their copies."""
        return compute(self.owners, "copy", None, ("v", rows, "rows"))

    def scatter_add(self, copies: Tensor) -> Tensor:
        """The sum of each row's copies."""
        return compute(self.owners, "copy", "sum", ("e", copies, "copies"))


def multiply_by_type(rows: Tensor, matrices: Tensor, types: Tensor) -> Tensor:
    """Each row times the matrix of its type. Unsorted rows are sorted by type first."""
    csr = Adjacency(types, types, len(matrices), len(matrices)).csr("v")
    segments = Segments(csr.offsets.diff().tolist(), types.device)
    if (types[1:] >= types[:-1]).all():
        return multiply_segments(rows, matrices, segments)
    order = ByType(segments, Adjacency(csr.edge_ids, csr.edge_ids, len(types), len(types)))
    return order.scatter_add(multiply_segments(order.gather(rows), matrices, segments))


def multiply_segments(rows: Tensor, matrices: Tensor, segments: Segments) -> Tensor:
    """Each segment of ``rows`` times its matrix.

    ``matrices`` is ``[segments, n, m]``, or ``[segments, blocks, n, m]`` for block-diagonal ones.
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
            segments.adjacency, "dot", None, ("v", blocks.mT, "b"), ("e", rows[:, :, None], "a")
        )
        return out.flatten(1)
    pairs = zip(rows.transpose(0, 1).split(segments.lengths, 1), blocks, strict=True)
    return torch.cat([segment.bmm(matrix).transpose(0, 1) for segment, matrix in pairs]).flatten(1)
