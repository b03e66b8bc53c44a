"""Resident memory over a long training run, in which no two steps see the same graph.

    python -m benchmarks.endurance batches
    python -m benchmarks.endurance blocks
    python -m benchmarks.endurance fused --steps 10000

It exits with an error if memory grew after the warm-up by more than ``--tolerance``.
"""

import argparse
import gc
import mmap
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch import Tensor

import mpkernels as mp
from mpkernels import dataloading, nn
from mpkernels import function as fn
from mpkernels._fusion import scope

_WIDTH, _HEADS = 8, 2
_MEGABYTE = 1e6
_READINGS, _WARM_UP_READINGS = 20, 2


class _Network(torch.nn.Module):
    """Attention with dropout, then the maximum of weighted messages."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.GATConv(
            _WIDTH, _WIDTH // _HEADS, _HEADS, attn_drop=0.1, allow_zero_in_degree=True
        )

    def forward(self, first: mp.DGLGraph, second: mp.DGLGraph) -> Tensor:
        second.srcdata["h"] = self.attention(first, first.srcdata["x"]).flatten(1)
        second.update_all(fn.u_mul_e("h", "w", "m"), fn.max("m", "h"))
        return second.dstdata["h"]


class _GatedNetwork(torch.nn.Module):
    """Its work on edges stands between calls: gathers, a dense layer, a norm and a softmax."""

    def __init__(self) -> None:
        super().__init__()
        self.gate, self.norm = torch.nn.Linear(2 * _WIDTH, _WIDTH), torch.nn.LayerNorm(_WIDTH)

    def forward(self, first: mp.DGLGraph, second: mp.DGLGraph) -> None:
        h = first.ndata["x"]
        for g in first, second:
            src, dst = g.edges()
            gate = self.norm(self.gate(torch.cat([h[src], h[dst]], 1))).sigmoid()
            g.ndata["h"] = h
            g.apply_edges(fn.u_dot_v("h", "h", "score"))
            g.edata["gate"] = gate * mp.ops.edge_softmax(g, g.edata["score"] / _WIDTH)
            g.update_all(fn.u_mul_e("h", "gate", "m"), fn.sum("m", "h"))
            h = h + g.ndata["h"]

    def __call__(self, *graphs: mp.DGLGraph) -> None:
        with mock.patch.object(scope, "THRESHOLD", 0):  # or these graphs are too small to record
            super().__call__(*graphs)


def _with_fields(g: mp.DGLGraph) -> mp.DGLGraph:
    g.ndata["x"], g.edata["w"] = torch.randn(g.num_nodes(), _WIDTH), torch.rand(g.num_edges())
    return g


def _on_batches(network: torch.nn.Module) -> Iterator[Tensor]:
    """Losses of a readout, on batches of 1 to 4 new graphs of 2 to 99 nodes."""
    rng = np.random.default_rng(0)
    while True:
        sizes = rng.integers(2, 100, rng.integers(1, 5)).tolist()
        g = mp.batch(
            [_with_fields(mp.graph(tuple(rng.integers(n, size=(2, 3 * n))))) for n in sizes]
        )
        network(g, g)
        yield (mp.mean_nodes(g, "h") - 1).square().mean()


def _on_blocks(network: torch.nn.Module) -> Iterator[Tensor]:
    """Losses at 16 seeds of one large graph, on two blocks that a loader samples by weight."""
    g = _with_fields(mp.rand_graph(20_000, 100_000))
    sampler = dataloading.NeighborSampler([4, 4], prob="w")
    loader = dataloading.DataLoader(g, g.nodes(), sampler, batch_size=16, shuffle=True)
    while True:
        for _, _, blocks in loader:
            yield (network(*blocks) - blocks[-1].dstdata["x"]).square().mean()


MODES = {
    "batches": (_Network, _on_batches),
    "blocks": (_Network, _on_blocks),
    "fused": (lambda: mp.fuse(_GatedNetwork()), _on_batches),
}


def training(mode: str) -> Iterator[float]:
    """Each item is the loss of one more step."""
    torch.manual_seed(0)
    mp.seed(0)
    build, losses = MODES[mode]
    network = build()
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    for loss in losses(network):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def resident_bytes() -> int:
    """Without mapped files: the system may evict a library's pages, and so hide a leak."""
    resident, in_files = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return (resident - in_files) * mmap.PAGESIZE


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--tolerance", type=float, default=2.0, help="in MB")
    options = parser.parse_args()
    if options.steps <= 0 or options.steps % _READINGS:
        parser.error(f"--steps must be a positive multiple of {_READINGS}")

    gc.disable()  # A reference cycle must show as growth.
    losses, interval, readings = training(options.mode), options.steps // _READINGS, []
    print(
        "| Step | Resident, MB | Python objects | Mean loss | CPU seconds |\n|--:|--:|--:|--:|--:|"
    )
    for step in range(interval, options.steps + 1, interval):
        loss = sum(islice(losses, interval)) / interval
        readings.append(resident_bytes() / _MEGABYTE)
        held = f"{readings[-1]:.2f} | {len(gc.get_objects()):,}"
        print(f"| {step:,} | {held} | {loss:.4f} | {time.process_time():.0f} |", flush=True)

    warm = readings[_WARM_UP_READINGS - 1 :]
    growth = max(warm) - warm[0]
    print(f"\nGrowth after {_WARM_UP_READINGS * interval:,} steps of warm-up: {growth:.2f} MB")
    if growth > options.tolerance:
        sys.exit(f"That is more than the {options.tolerance} MB allowed")


if __name__ == "__main__":
    main()
