"""Building and joining CSRs."""

from collections.abc import Sequence

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads


def sort_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """The offsets, neighbours and edge ids of the CSR that has these edges in a stable order."""
    num_edges = rows.shape[0]
    offsets = empty((num_rows + 1,), torch.int64)
    csr = offsets, empty((num_edges,), torch.int32), empty((num_edges,), torch.int32)
    addresses = list(map(Tensor.data_ptr, csr))
    native.sort_edges(
        rows.data_ptr(), neighbours.data_ptr(), num_edges, num_rows, addresses, threads()
    )
    return csr


def concat_shifted(parts: Sequence[Tensor], lengths: list[int], steps: list[int]) -> Tensor:
    """The first ``lengths[i]`` of each part, plus ``sum(steps[:i])``, one after another.

    The parts are contiguous, and all int32 or all int64.
    """
    out = empty((sum(lengths),), parts[0].dtype)
    addresses = list(map(Tensor.data_ptr, parts))
    native.concat_shifted(addresses, lengths, steps, out.data_ptr(), out.dtype == torch.int64)
    return out
