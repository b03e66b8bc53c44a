"""Building, joining and reordering CSRs."""

from collections.abc import Sequence

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.edges import Csr

CACHED_BYTES: int = native.CACHED_BYTES
"""Rows that are gathered from no more than this stay in the cache, in any order."""


def sort_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> Csr:
    num_edges = rows.shape[0]
    offsets = empty((num_rows + 1,), torch.int64)
    csr = Csr(offsets, empty((num_edges,), torch.int32), empty((num_edges,), torch.int32))
    addresses = list(map(Tensor.data_ptr, csr))
    native.sort_edges(
        rows.data_ptr(), neighbours.data_ptr(), num_edges, num_rows, addresses, threads()
    )
    return csr


def concat_shifted(parts: Sequence[Tensor], lengths: list[int], steps: list[int]) -> Tensor:
    out = empty((sum(lengths),), parts[0].dtype)
    addresses = list(map(Tensor.data_ptr, parts))
    native.concat_shifted(addresses, lengths, steps, out.data_ptr(), out.dtype == torch.int64)
    return out


def reorder_rows(csr: Csr, num_neighbours: int) -> tuple[Csr, Tensor] | None:
    """A copy in which rows that share neighbours stand together, and the node of each of its rows.

    ``None`` if that would save too few cache misses.
    """
    num_rows = csr.offsets.shape[0] - 1
    nodes = empty((num_rows + native.ROWS_AHEAD,), torch.int32)
    copy = Csr(*[empty(ids.shape, ids.dtype) for ids in csr])
    source, target = ([ids.data_ptr() for ids in each] for each in (csr, copy))
    helps = native.plan_tour(source, num_rows, num_neighbours, target, nodes.data_ptr(), threads())
    return (copy, nodes) if helps else None
