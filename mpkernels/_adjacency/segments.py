"""Consecutive runs of rows, seen as a graph, so that readouts need no kernels of their own."""

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, Csr, StandIn
from mpkernels._adjacency.tracing import built_to_last, is_traced, unwrapped
from mpkernels._errors import DGLError
from mpkernels._limits import MAX_COUNT, check_count, check_room


def segments(lengths: Tensor, total: int) -> Adjacency:
    """An edge from each of ``total`` rows to its segment. Nothing is sorted.

    The caller has checked that ``lengths`` are not negative and add up to ``total``.
    """
    check_count(total, "rows")
    check_room(8 * total + 20 * lengths.shape[0], "the segments of these rows", lengths.device)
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
    check_lengths(seglen, total, "seglen")
    return segments(seglen.to(device), total)


def check_lengths(lengths: Tensor, total: int, what: str) -> None:
    """A user's lengths must cover exactly ``total`` rows."""
    shortest, longest = map(int, lengths.aminmax()) if len(lengths) else (0, 0)
    if shortest < 0:
        raise DGLError(f"{what} must not be negative, but found {shortest}")
    found = sum(lengths.tolist()) if longest > MAX_COUNT else int(lengths.sum())  # no overflow
    if found != total:
        raise DGLError(f"{what} must add up to {total}, but they add up to {found}")
