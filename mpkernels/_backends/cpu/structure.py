"""Building, joining and reordering CSRs."""

from collections.abc import Sequence

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError

CACHED_BYTES: int = native.CACHED_BYTES
"""Rows that are gathered from no more than this stay in the cache, in any order."""


def _empty_csr(num_rows: int, num_edges: int) -> Csr:
    offsets = empty((num_rows + 1,), torch.int64)
    return Csr(offsets, empty((num_edges,), torch.int32), empty((num_edges,), torch.int32))


def sort_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> Csr:
    csr = _empty_csr(num_rows, rows.shape[0])
    native.sort_edges(rows, neighbours, rows.shape[0], num_rows, csr, threads())
    return csr


def concat_packed(parts: list[native.PackedCsr], num_rows: int, num_edges: int) -> Csr:
    csr = _empty_csr(num_rows, num_edges)
    native.concat_packed(parts, csr)
    return csr


def concat_shifted(parts: Sequence[Tensor], lengths: list[int], steps: list[int]) -> Tensor:
    out = empty((sum(lengths),), parts[0].dtype)
    concat = native.concat_int64 if out.dtype == torch.int64 else native.concat_int32
    concat(tuple(parts), lengths, steps, out)
    return out


def reorder_rows(csr: Csr, num_neighbours: int) -> tuple[Csr, Tensor] | None:
    """A copy in which rows that share neighbours stand together, and the node of each of its rows.

    ``None`` if that would save too few cache misses, or if there is no memory for it.
    """
    num_rows = csr.offsets.shape[0] - 1
    try:
        nodes = empty((num_rows + native.ROWS_AHEAD,), torch.int32)
        copy = _empty_csr(num_rows, csr.edge_ids.shape[0])
    except (DGLError, RuntimeError):  # Below, these could come from a signal handler.
        return None
    helps = native.reorder_rows(csr, num_rows, num_neighbours, copy, nodes, threads())
    return (copy, nodes) if helps else None
