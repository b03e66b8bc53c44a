import random

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError, data
from tests.data.plain import assert_same_items, plain

HOUSES = {"num_base_nodes": 30, "num_motifs": 7, "perturb_ratio": 0.1}
TREE = {"tree_height": 4, "num_motifs": 5, "perturb_ratio": 0.2}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MiniGCDataset", {"num_graphs": 19, "min_num_v": 8, "max_num_v": 17}),
        ("BAShapeDataset", HOUSES),
        ("BACommunityDataset", HOUSES | {"num_inter_edges": 9}),
        ("TreeCycleDataset", TREE),
        ("TreeGridDataset", TREE),
    ],
)
def test_a_seed_gives_dgls_graphs(name, options, dgl):
    ours, theirs = (getattr(library.data, name)(**options, seed=3) for library in (mp, dgl))
    assert_same_items(ours, theirs, ordered=name == "MiniGCDataset")
    assert (len(ours), ours.num_classes) == (len(theirs), theirs.num_classes)
    assert_same_items(getattr(data, name)(**options, seed=3), ours)


def test_without_a_seed_each_setting_keeps_its_graph_until_force_reload():
    first = data.BAShapeDataset(**HOUSES)
    assert data.BAShapeDataset(**HOUSES | {"num_motifs": 2})[0].num_nodes() == 40
    assert_same_items(data.BAShapeDataset(**HOUSES), first)
    with pytest.raises(AssertionError):
        assert_same_items(data.BAShapeDataset(**HOUSES, force_reload=True), first)


def test_cycles_of_any_size():
    g = data.TreeCycleDataset(3, 2, cycle_size=4, perturb_ratio=0)[0]
    cycles = g.subgraph(g.ndata["label"] == 1)
    assert cycles.in_degrees().tolist() == cycles.out_degrees().tolist() == [1] * 8


def test_block_models_are_dgls(dgl):
    ours, theirs = (
        sample(3, 10, 9.0, 2.0, np.random.RandomState(0))
        for sample in (data.sample_sbm, dgl.data.sbm.sbm)
    )
    assert ours.nnz > 0 == (ours != theirs).nnz


def test_block_model_items_are_dgls(dgl, monkeypatch):
    monkeypatch.setattr(dgl.data.sbm, "sbm", data.sample_sbm)  # DGL's ignores every seed.
    monkeypatch.setattr(dgl.data.sbm, "batch", dgl)  # DGL's own collate_fn raises.
    sets = []
    for library in (mp, dgl):
        random.seed(0), np.random.seed(0)
        sets.append(library.data.SBMMixtureDataset(2, 20, 2))
    ours, theirs = (plain(one.collate_fn([one[0], one[1]]), ordered=True) for one in sets)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: data.MiniGCDataset(8, 10, 10), "max_num_v must be at least 11"),
        (lambda: data.BAShapeDataset(5, 5), "num_base_nodes must be at least 6"),
        (lambda: data.TreeGridDataset(1, 1, 2, perturb_ratio=9), "too many for 7 nodes"),
        (lambda: data.SBMMixtureDataset(1, 9, 2), "9 nodes do not divide into 2"),
        (lambda: data.SBMMixtureDataset(2, 8, 2, pq=[(1, 1)]), "each of 2 graphs"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(DGLError, match=message):
        make()
