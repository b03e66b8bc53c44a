"""Samples that have the shapes of the public data sets, drawn from torch's seed."""

from collections.abc import Sequence

import dgl
import numpy as np
import torch
from torch import Tensor

from benchmarks.graphs import molecule

COMMUNITIES = 6
Sample = tuple[dgl.DGLGraph, Tensor]


def communities(count: int, nodes: int) -> list[Sample]:
    """Stochastic block models like CLUSTER's, in which a node has 42% of the others as neighbours.

    A node's label is its community, which the feature ``feat`` gives away for one node in ten.
    """
    samples = []
    for _ in range(count):
        labels = torch.randint(COMMUNITIES, (nodes,))
        chance = torch.where(labels[:, None] == labels, 0.7, 0.364)
        linked = torch.bernoulli(chance).triu(1)
        g = dgl.graph((linked + linked.T).nonzero(as_tuple=True), num_nodes=nodes)
        g.ndata["feat"] = (labels + 1) * (torch.rand(nodes) < 0.1)
        g.edata["feat"] = torch.rand(g.num_edges(), 1)
        samples.append((g, labels))
    return samples


def molecules(count: int, atom_width: int, bond_width: int) -> list[Sample]:
    """Molecules of 12 to 36 atoms, with one number to predict for each."""
    rng = np.random.default_rng(torch.initial_seed())
    samples = []
    for atoms in rng.integers(12, 37, count).tolist():
        bonds = molecule(atoms, rng)
        g = dgl.graph((bonds.src, bonds.dst), num_nodes=atoms)
        g.ndata["feat"] = torch.rand(atoms, atom_width)
        g.edata["feat"] = torch.rand(len(bonds), bond_width)
        samples.append((g, torch.randn(1, 1)))
    return samples


def collate(samples: Sequence[Sample]) -> tuple[dgl.DGLGraph, Tensor, Tensor, Tensor]:
    """The batch, its node and edge features, and the labels."""
    graphs, labels = zip(*samples, strict=True)
    g = dgl.batch(list(graphs))
    return g, g.ndata["feat"], g.edata["feat"], torch.cat(labels)


def popular(count: int, among: int) -> Tensor:
    """Random ids, of which a few are drawn far more often than the rest."""
    weights = (torch.randperm(among) + 10.0) ** -0.7
    return torch.multinomial(weights, count, replacement=True)
