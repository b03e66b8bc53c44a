"""The registered ops through which a traced program makes and reads a graph's structure.

Each result is a fresh tensor, since a compiler may write over it.
"""

import torch
from torch import Tensor

from mpkernels._adjacency import ids, segments
from mpkernels._adjacency.adjacency import Adjacency, adjacency_behind
from mpkernels._tracing import ADJACENCY, registered


def _fake_handle(*_: object) -> Tensor:
    return torch.empty(1, dtype=torch.int64, device="cpu")


@registered("adjacency", "(Tensor src, Tensor dst, SymInt num_src, SymInt num_dst) -> Tensor")
def _adjacency(src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> Tensor:
    sources, destinations = _checked_ids(src, num_src, "ids"), _checked_ids(dst, num_dst, "ids")
    return Adjacency(sources, destinations, num_src, num_dst).unnumbered_handle()


@registered("reversed", f"({ADJACENCY}, Device device) -> Tensor")
def _reversed(handle: Tensor, counts: list[int], device: torch.device) -> Tensor:
    adjacency = adjacency_behind(handle, counts, device)
    adjacency.csr("u"), adjacency.csr("v")  # Built here, they stay with the graph.
    return adjacency.reversed().unnumbered_handle()


@registered("segments", "(Tensor lengths, SymInt total, Device device) -> Tensor")
def _segments(lengths: Tensor, total: int, device: torch.device) -> Tensor:
    return segments.checked_segments(lengths, total, device).unnumbered_handle()


for _maker in (_adjacency, _reversed, _segments):
    _maker.register_fake(_fake_handle)


@registered("checked_ids", "(Tensor values, SymInt count, str what) -> Tensor")
def _checked_ids(values: Tensor, count: int, what: str) -> Tensor:
    return ids.checked_ids(values, count, what)[0]


@_checked_ids.register_fake
def _(values: Tensor, count: int, what: str) -> Tensor:
    return values.new_empty(values.shape, dtype=torch.int32)


@registered("ends", f"({ADJACENCY}, Device device, str end) -> Tensor")
def _ends(handle: Tensor, counts: list[int], device: torch.device, end: str) -> Tensor:
    adjacency = adjacency_behind(handle, counts, device)
    return (adjacency.src if end == "u" else adjacency.dst).clone()


@_ends.register_fake
def _(handle: Tensor, counts: list[int], device: torch.device, end: str) -> Tensor:
    return torch.empty(counts[2], dtype=torch.int32, device=device)


@registered("degrees", f"({ADJACENCY}, Device device, str end) -> Tensor")
def _degrees(handle: Tensor, counts: list[int], device: torch.device, end: str) -> Tensor:
    return adjacency_behind(handle, counts, device).degrees("u" if end == "u" else "v")


@_degrees.register_fake
def _(handle: Tensor, counts: list[int], device: torch.device, end: str) -> Tensor:
    return torch.empty(counts[0 if end == "u" else 1], dtype=torch.int64, device=device)
