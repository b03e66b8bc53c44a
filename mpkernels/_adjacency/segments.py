"""Consecutive runs of rows, seen as a graph, so that readouts need no kernels of their own."""

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Csr
from mpkernels._adjacency.ids import check_count


def segments(lengths: Tensor, total: int) -> Adjacency:
    """An edge from each of ``total`` rows to its segment. Nothing is sorted.

    The caller has checked that ``lengths`` are not negative and add up to ``total``.
    """
    check_count(total, "rows")
    with torch.inference_mode(False):
        rows = torch.arange(total, dtype=torch.int32, device=lengths.device)
        owners = torch.repeat_interleave(lengths.int(), output_size=total)
        offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    adjacency = Adjacency(rows, owners, total, lengths.shape[0])
    adjacency.csrs["v"] = Csr(offsets, rows, rows)
    return adjacency
