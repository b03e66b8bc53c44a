"""Consecutive runs of rows, seen as a graph, so that readouts need no kernels of their own."""

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Csr, StandIn
from mpkernels._adjacency.ids import check_count
from mpkernels._adjacency.tracing import built_to_last, is_traced, unwrapped
from mpkernels._errors import DGLError


def segments(lengths: Tensor, total: int) -> Adjacency:
    """An edge from each of ``total`` rows to its segment. Nothing is sorted.

    The caller has checked that ``lengths`` are not negative and add up to ``total``.
    """
    check_count(total, "rows")
    return built_to_last(_segments, lengths, total)


def _segments(lengths: Tensor, total: int) -> Adjacency:
    lengths = unwrapped(lengths)
    rows = torch.arange(total, dtype=torch.int32, device=lengths.device)
    owners = torch.repeat_interleave(lengths.int(), output_size=total)
    adjacency = Adjacency(rows, owners, total, lengths.shape[0])
    adjacency.csrs["v"] = Csr(torch.nn.functional.pad(lengths.cumsum(0), (1, 0)), rows, rows)
    return adjacency


def checked_segments(seglen: Tensor, total: int, device: torch.device) -> Adjacency:
    """The same for a user's lengths."""
    if is_traced():
        handle = torch.ops.mpkernels.segments(seglen, total, device)
        return StandIn(handle, (total, seglen.shape[0], total), device)
    seglen = unwrapped(seglen)
    shortest, longest = map(int, seglen.aminmax()) if len(seglen) else (0, 0)
    if shortest < 0:
        raise DGLError(f"seglen must not be negative, but has {shortest}")
    found = sum(seglen.tolist()) if longest > total else int(seglen.sum())  # no overflow
    if found != total:
        raise DGLError(f"seglen adds up to {found}, but 'value' has {total} rows")
    return segments(seglen.to(device), total)
