"""alignn's model at its default size, on the graphs that it makes of rattled rock salts."""

from itertools import product

import numpy as np
import torch
from alignn.graphs import Graph, StructureDataset
from alignn.models.alignn import ALIGNN
from jarvis.core.atoms import Atoms

from benchmarks.models.programs import Program, regress

SALTS = ("Na", "Cl", 5.64), ("Mg", "O", 4.21), ("Li", "Cl", 5.14), ("Li", "F", 4.03)


def alignn() -> Program:
    rng = np.random.default_rng(torch.initial_seed())
    sites = np.array(list(product((0, 1), repeat=3)))
    samples = []
    for *species, side in SALTS * 4:
        elements = [species[parity] for parity in sites.sum(1) % 2]
        crystal = Atoms(side * np.eye(3), sites / 2 + rng.normal(0, 0.02, sites.shape), elements)
        g, line_graph = Graph.atom_dgl_multigraph(crystal)
        samples.append((g, line_graph, torch.tensor(crystal.lattice_mat), torch.randn(())))

    def batch() -> tuple[list[object], torch.Tensor]:
        *graphs, labels = StructureDataset.collate_line_graph(samples)
        return graphs, labels

    return Program(ALIGNN(), batch, regress)
