"""CSRs are stable sorts, in one pass or in two, on any number of threads."""

import pytest
import torch

from mpkernels._backends import cpu

SPREADS = {
    "uniform": lambda edges, rows: torch.randint(rows, (edges,)),
    "sorted": lambda edges, rows: torch.arange(edges) * rows // edges,
    "star": lambda edges, rows: torch.full((edges,), rows - 1),
    "skewed": lambda edges, rows: (torch.rand(edges).double() ** 8 * rows).long(),
}


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(
    ("edges", "rows"), [(2**17, 999), (2**17 + 1, 1), (2**17 + 1, 2**20 + 1), (300_001, 4096)]
)
def test_edges_keep_their_order_within_a_row(set_threads, spread, edges, rows):
    ends, others = SPREADS[spread](edges, rows).int(), torch.randperm(edges, dtype=torch.int32)
    order = ends.argsort(stable=True)
    for threads in (1, 3):
        set_threads(threads)
        offsets, neighbours, edge_ids = cpu.sort_edges(ends, others, rows)
        assert torch.equal(offsets, torch.searchsorted(ends[order], torch.arange(rows + 1)))
        assert torch.equal(edge_ids.long(), order)
        assert torch.equal(neighbours, others[order])
