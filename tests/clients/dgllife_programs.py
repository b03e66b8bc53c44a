"""dgllife's predictors on ESOL, as its users write them. ``dgl`` is either library."""

import os
from functools import cache, partial
from pathlib import Path

import dgl
import numpy as np
import pandas as pd
import torch
from dgllife import model as zoo
from dgllife import utils
from dgllife.data import MoleculeCSVDataset
from dgllife.model.model_zoo.gatv2_predictor import GATv2Predictor
from rdkit import Chem
from rdkit.Chem import AllChem

from benchmarks.models.programs import Program

BATCH_SIZE = 128
ATOM, BOND = 74, 13  # the widths of the canonical features

canonical = partial(
    utils.smiles_to_bigraph,
    add_self_loop=True,
    node_featurizer=utils.CanonicalAtomFeaturizer("h"),
    edge_featurizer=utils.CanonicalBondFeaturizer("e", self_loop=True),
)
categorical = partial(
    utils.smiles_to_bigraph,
    add_self_loop=True,
    node_featurizer=utils.PretrainAtomFeaturizer(),
    edge_featurizer=utils.PretrainBondFeaturizer(),
)
complete = partial(
    utils.smiles_to_complete_graph,
    add_self_loop=True,
    node_featurizer=utils.PAGTNAtomFeaturizer("h"),
    edge_featurizer=utils.PAGTNEdgeFeaturizer("e", max_length=3),
)


def placed(smiles):
    """A molecule, and where its atoms lie in a drawing of it."""
    mol = Chem.MolFromSmiles(smiles)
    AllChem.Compute2DCoords(mol)
    # On a grid, each atom is at exactly 0 from itself, which dgllife counts on.
    return mol, (mol.GetConformer().GetPositions() * 1024).round() / 1024


def spatial(smiles):
    mol, positions = placed(smiles)
    g = utils.mol_to_nearest_neighbor_graph(
        mol, positions, 4.0, add_self_loop=True, keep_dists=True, canonical_atom_order=False
    )
    g.ndata["z"] = torch.tensor([atom.GetAtomicNum() for atom in mol.GetAtoms()])
    return g


def docked(smiles):
    """A heterogeneous graph of the molecule beside a small peptide."""
    (ligand, here), (protein, there) = placed(smiles), placed("NCC(=O)NC(CS)C(=O)O")
    return utils.ACNN_graph_construction_and_featurization(
        ligand, protein, here, there + np.array([0, 0, 3]), 60, 12
    )


def nodes(g):
    return [g.ndata["h"]]


def nodes_and_edges(g):
    return [g.ndata["h"], g.edata["e"]]


def categories(g):
    atoms = [g.ndata["atomic_number"], g.ndata["chirality_type"]]
    return [atoms, [g.edata["bond_type"], g.edata["bond_direction_type"]]]


def elements(g):
    return [g.ndata["h"][:, :43].argmax(1), g.edata["e"]]


def distances(g):
    return [g.ndata["z"], g.edata["dist"]]


PREDICTORS = {
    "AttentiveFP": (partial(zoo.AttentiveFPPredictor, ATOM, BOND), canonical, nodes_and_edges),
    "GAT": (partial(zoo.GATPredictor, ATOM), canonical, nodes),
    "GATv2": (
        partial(GATv2Predictor, ATOM, [32, 32], agg_modes=["flatten", "mean"]),
        canonical,
        nodes,
    ),
    "GCN": (partial(zoo.GCNPredictor, ATOM), canonical, nodes),
    "GIN": (partial(zoo.GINPredictor, [120, 3], [6, 3]), categorical, categories),
    "GNNOGB": (partial(zoo.GNNOGBPredictor, BOND, 43), canonical, elements),
    "MGCN": (zoo.MGCNPredictor, spatial, distances),
    "MPNN": (partial(zoo.MPNNPredictor, ATOM, BOND, 32), canonical, nodes_and_edges),
    "NF": (partial(zoo.NFPredictor, ATOM), canonical, nodes),
    "PAGTN": (partial(zoo.PAGTNPredictor, 94, 64, 32, 28), complete, nodes_and_edges),
    "SchNet": (zoo.SchNetPredictor, spatial, distances),
    "Weave": (partial(zoo.WeavePredictor, ATOM, BOND), canonical, nodes_and_edges),
    "ACNN": (zoo.ACNN, docked, lambda g: []),
}


def esol(to_graph, file, count, load=False):
    table = pd.read_csv(Path(os.environ["MPKERNELS_DATA"], "ESOL/delaney-processed.csv"))[:count]
    return MoleculeCSVDataset(
        table,
        lambda smiles, **_: to_graph(smiles),
        smiles_column="smiles",
        task_names=["measured log solubility in mols per litre"],
        cache_file_path=str(file),
        load=load,
    )


def collate(samples):
    _, graphs, labels, _ = zip(*samples, strict=True)
    return dgl.batch(list(graphs)), torch.stack(labels)


@cache
def samples(to_graph):
    molecules = esol(to_graph, "esol.bin", BATCH_SIZE)
    return [molecules[i] for i in range(BATCH_SIZE)]


def build(name):
    make, to_graph, inputs = PREDICTORS[name]

    def forward(model, batch):
        g, labels = batch
        predictions = model(g, *inputs(g))
        return {"predictions": predictions, "loss": (predictions - labels).square().mean()}

    return Program(make(), partial(collate, samples(to_graph)), forward)


def held_out(file, load):
    """All of ESOL, featurised or read from ``file``, and the last part of its scaffold split."""
    molecules = esol(canonical, file, None, load)
    *_, part = utils.ScaffoldSplitter.train_val_test_split(molecules, scaffold_func="smiles")
    g, labels = collate([part[i] for i in range(len(part))])
    tensors = [*g.edges(), g.batch_num_nodes(), g.batch_num_edges(), *nodes_and_edges(g), labels]
    return [tensor.numpy() for tensor in tensors]


def models():
    """The zoo leaves out the models whose imports fail."""
    return {name for name, value in vars(zoo).items() if isinstance(value, type)}
