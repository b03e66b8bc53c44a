"""Large graphs, generated on the device: the host would take minutes."""

import torch
from torch import Tensor

from benchmarks.graphs import GRAPHS, Edges

GENERATED = {  # nodes and edges
    "skewed-1m": (100_000, 1_000_000),
    "skewed-10m": (400_000, 10_000_000),  # dense enough for the argmax scatter
    "skewed-100m": (2_000_000, 100_000_000),
}
GPU_GRAPHS = (*GRAPHS, *GENERATED)


def load(name: str, device: torch.device) -> Edges:
    return skewed_on(device, *GENERATED[name]) if name in GENERATED else GRAPHS[name]().to(device)


def skewed_on(device: torch.device, num_nodes: int, num_edges: int) -> Edges:
    """Distinct edges in random order, with in- and out-degrees that follow power laws."""
    rng = torch.Generator(device).manual_seed(0)
    # Summed on the host, since a GPU's prefix sums of floats differ from run to run.
    bounds = torch.arange(1, num_nodes + 1, dtype=torch.float64).pow(-0.7).cumsum(0)
    bounds = (bounds[:-1] / bounds[-1]).to(device)

    def ends() -> Tensor:
        draws = torch.rand(2 * num_edges, dtype=torch.float64, device=device, generator=rng)
        ids = torch.randperm(num_nodes, device=device, generator=rng)
        return ids[torch.searchsorted(bounds, draws)]

    pairs = (ends() * num_nodes + ends()).unique()
    pairs = pairs[torch.randperm(len(pairs), device=device, generator=rng)[:num_edges]]
    return Edges(pairs // num_nodes, pairs % num_nodes, num_nodes)
