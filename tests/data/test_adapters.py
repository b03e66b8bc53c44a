"""The adapters, and the functions that split nodes or store tensors."""

import hashlib

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError, data
from tests.data.plain import assert_same_items, plain

RATIO = [0.5, 0.2, 0.3]
IDS = {"train": torch.tensor([0, 2]), "valid": torch.tensor([1]), "test": torch.tensor([3])}


class Items(list):
    name = "items"


def club(library):
    g = library.data.KarateClubDataset()[0]
    g.ndata["feat"] = torch.arange(68.0).view(34, 2)
    return Items([g])


def both(dgl, make):
    for library in (mp, dgl):
        np.random.seed(0)
        yield make(library)


def test_node_splits_are_dgls(dgl):
    ours, theirs = both(dgl, lambda library: library.data.AsNodePredDataset(club(library), RATIO))
    assert_same_items(ours, theirs)
    for name in ("train_idx", "val_idx", "test_idx", "num_classes"):
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name))
    assert "train_mask" not in ours.dataset[0].ndata


def test_a_split_lasts_until_force_reload_but_follows_the_data():
    source = club(mp)
    first = data.AsNodePredDataset(source, RATIO)
    source[0].ndata["feat"] = torch.ones(34)
    again = data.AsNodePredDataset(source, tuple(RATIO))
    assert again.val_idx.equal(first.val_idx) and again[0].ndata["feat"].shape == (34,)
    assert not data.AsNodePredDataset(source, RATIO, force_reload=True).val_idx.equal(first.val_idx)


def test_nodes_of_one_type():
    g = mp.heterograph({("user", "buys", "item"): ([0, 1], [9, 3])})
    g.nodes["item"].data["label"] = torch.arange(10) % 4
    dataset = data.AsNodePredDataset(Items([g]), RATIO, "item")
    assert (dataset.num_classes, len(dataset.train_idx)) == (4, 5)
    assert not dataset[0].nodes["user"].data


def test_ogbs_splits_are_dgls(dgl):
    def adapted(library):
        source = Items([(club(library)[0], torch.arange(34)[:, None])])
        source.get_idx_split = lambda: IDS
        graphs = library.data.AsGraphPredDataset(source)
        return [library.data.AsNodePredDataset(source)[0], graphs.val_idx, graphs.node_feat_size]

    torch.testing.assert_close(*map(plain, both(dgl, adapted)))


@pytest.mark.parametrize(
    "part",
    [
        {"edge": torch.tensor([[0, 1], [2, 3]]), "edge_neg": torch.tensor([[4, 5]])},
        {
            "source_node": torch.tensor([0, 1]),
            "target_node": torch.tensor([2, 3]),
            "target_node_neg": torch.tensor([[4, 5], [6, 7]]),
        },
    ],
)
def test_ogbs_edge_splits_are_dgls(part, dgl):
    def adapted(library):
        source = club(library)
        source.get_edge_split = lambda: {"valid": part, "test": part}
        return library.data.AsLinkPredDataset(source).test_edges

    torch.testing.assert_close(*map(plain, both(dgl, adapted)))


def test_edge_splits_are_dgls_and_negatives_are_no_edges(dgl):
    ours, theirs = both(
        dgl, lambda library: library.data.AsLinkPredDataset(club(library), RATIO, 2)
    )
    parts = [[d.train_graph, d.val_edges[0], d.test_edges[0], d.feat_size] for d in (ours, theirs)]
    torch.testing.assert_close(*map(plain, parts))
    src, dst = map(torch.cat, zip(ours.val_edges[1], ours.test_edges[1], strict=True))
    assert (len(ours.val_edges[1][0]), len((src * 34 + dst).unique())) == (62, 154)
    assert not (ours[0].has_edges_between(src, dst) | (src == dst)).any()


def test_a_dense_graph_gives_the_negatives_that_it_has():
    g = mp.graph(([0, 0, 1, 1, 2], [1, 2, 0, 2, 0]))
    dataset = data.AsLinkPredDataset(Items([g]), [0.6, 0, 0.4])
    assert [ids.tolist() for ids in dataset.test_edges[1]] == [[2], [1]]


def test_graph_splits_are_dgls(dgl):
    def adapted(library):
        dataset = library.data.AsGraphPredDataset(library.data.MiniGCDataset(10, 8, 9), RATIO)
        np.random.seed(1)
        dataset = library.data.AsGraphPredDataset(dataset.dataset, RATIO, force_reload=True)
        sizes = [len(dataset), dataset.num_tasks, dataset.num_classes, dataset.edge_feat_size]
        return [dataset.train_idx, dataset.test_idx, dataset[3], sizes]

    torch.testing.assert_close(*map(plain, both(dgl, adapted)))


@pytest.mark.parametrize(
    "adapter", [data.AsNodePredDataset, data.AsLinkPredDataset, data.AsGraphPredDataset]
)
def test_a_missing_or_bad_ratio_is_named(adapter):
    with pytest.raises(DGLError, match="no split of its own: give split_ratio"):
        adapter(club(mp))
    with pytest.raises(DGLError, match="split_ratio must be 3 fractions"):
        adapter(club(mp), [80, 10, 10])


@pytest.mark.parametrize("name", ["popularity", "locality", "density"])
@pytest.mark.parametrize("ascending", [True, False])
def test_splits_by_a_property_are_dgls(name, ascending, dgl):
    def split(library):
        ratios = [0.3, 0.1, 0.1, 0.1, 0.4]
        library.data.add_node_property_split(graphs := club(library), ratios, name, ascending, 7)
        library.data.add_nodepred_split(graphs, RATIO)
        return graphs

    assert_same_items(*both(dgl, split))


def test_masks_are_dgls(dgl):
    masks = [library.data.utils.idx2mask([3, 1], 5) for library in (mp, dgl)]
    np.testing.assert_array_equal(*masks, strict=True)
    assert data.generate_mask_tensor(masks[0]).equal(dgl.data.utils.generate_mask_tensor(masks[1]))


@pytest.mark.parametrize("tensors", [{}, {"a": torch.eye(2), "é": torch.arange(3)}])
def test_files_of_tensors_pass_between_us_and_dgl(tensors, dgl, tmp_path):
    for writer, reader in ((mp, dgl), (dgl, mp)):
        writer.data.save_tensors(path := str(tmp_path / writer.__name__), tensors)
        torch.testing.assert_close(reader.data.load_tensors(path), tensors)
    mp.save_graphs(path, [])
    with pytest.raises(DGLError, match="does not start as a file of tensors"):
        data.load_tensors(path)


@pytest.mark.parametrize("text", ["1, 2\n3, 4\n", "1\n2.5\n\n", "a,1\nb,2\n"])
def test_loadtxt_is_dgls(text, dgl, tmp_path):
    (path := tmp_path / "table.txt").write_text(text)
    np.testing.assert_array_equal(data.loadtxt(path, ","), dgl.data.loadtxt(path, ","), strict=True)
    assert data.check_sha1(path, hashlib.sha1(text.encode()).hexdigest())
    assert not data.check_sha1(path, "")
