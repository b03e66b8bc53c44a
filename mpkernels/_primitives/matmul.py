"""Multiplies each row by the matrix of its type, in one product for each type."""

from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._primitives.compute import compute
from mpkernels._tracing import is_exported

# Our kernels beat one BLAS call for each matrix if the matrices are small, or have few rows each.
_SMALL_BLOCK = 64
_FEW_TERMS = 2**15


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
    if is_exported():
        return _multiply_unsorted(rows, matrices, types)
    csr = Adjacency(types, types, len(matrices), len(matrices)).csr("v")
    segments = Segments(csr.offsets.diff().tolist(), types.device)
    if (types[1:] >= types[:-1]).all():
        return multiply_segments(rows, matrices, segments)
    order = ByType(segments, Adjacency(csr.edge_ids, csr.edge_ids, len(types), len(types)))
    return order.scatter_add(multiply_segments(order.gather(rows), matrices, segments))


def _multiply_unsorted(rows: Tensor, matrices: Tensor, types: Tensor) -> Tensor:
    """With no size that depends on the types, by the way that stores less for each row."""
    rows, blocks = _in_blocks(rows, matrices)
    if blocks.shape[0] > blocks.shape[2]:
        return (rows[:, :, None] @ blocks.index_select(0, types)).flatten(1)
    by_each = (rows.transpose(0, 1) @ blocks).transpose(1, 2).flatten(2)
    return by_each.gather(0, types.long()[None, :, None].expand(1, *by_each.shape[1:]))[0]


def _in_blocks(rows: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
    """``[rows, blocks, n]`` and ``[matrices, blocks, n, m]``, in the type of their product."""
    dtype = torch.promote_types(rows.dtype, matrices.dtype)
    if torch.is_autocast_enabled(rows.device.type) and dtype.is_floating_point:
        dtype = dtype if dtype == torch.float64 else torch.get_autocast_dtype(rows.device.type)
    blocks = matrices.to(dtype) if matrices.dim() == 4 else matrices.to(dtype)[:, None]
    return rows.to(dtype).unflatten(1, blocks.shape[1:3]), blocks


def multiply_segments(rows: Tensor, matrices: Tensor, segments: Segments) -> Tensor:
    """Each segment of ``rows`` times its matrix.

    ``matrices`` is ``[segments, n, m]``, or ``[segments, blocks, n, m]`` for block-diagonal ones.
    """
    rows, blocks = _in_blocks(rows, matrices)
    n, m = blocks.shape[2:]
    small = not is_exported() and (
        n * m <= _SMALL_BLOCK or len(rows) * n * m <= _FEW_TERMS * len(blocks)
    )
    if small or rows.dtype in (torch.int32, torch.int64):  # A GPU's BLAS takes no integers.
        out = compute(
            segments.adjacency, "dot", None, ("v", blocks.mT, "b"), ("e", rows[:, :, None], "a")
        )
        return out.flatten(1)
    pairs = zip(rows.transpose(0, 1).split(segments.lengths, 1), blocks, strict=True)
    return torch.cat([segment.bmm(matrix).transpose(0, 1) for segment, matrix in pairs]).flatten(1)
