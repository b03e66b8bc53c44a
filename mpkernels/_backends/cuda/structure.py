"""Builds and joins CSRs on the device, with torch's sort and prefix sums."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from mpkernels._backends.edges import Csr


def sort_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> Csr:
    sorted_rows, order = rows.sort(stable=True)
    nodes = torch.arange(num_rows, dtype=rows.dtype, device=rows.device)
    ends = torch.searchsorted(sorted_rows, nodes, right=True)
    return Csr(torch.nn.functional.pad(ends, (1, 0)), neighbours[order], order.int())


def concat_shifted(parts: Sequence[Tensor], lengths: list[int], steps: list[int]) -> Tensor:
    pairs = zip(parts, lengths, strict=True)
    joined = torch.cat([part if part.shape[0] == n else part[:n] for part, n in pairs])
    table = [lengths, list(accumulate(steps[:-1], initial=0))]
    sent = torch.tensor(table, dtype=joined.dtype, device="cpu")
    repeats, shifts = sent.to(joined.device, non_blocking=True)
    return joined.add_(shifts.repeat_interleave(repeats, output_size=len(joined)))
