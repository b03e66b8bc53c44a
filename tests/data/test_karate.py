import torch

from mpkernels.data import KarateClubDataset


def test_the_club_splits_in_half():
    dataset = KarateClubDataset()
    g, labels = dataset[0], dataset[0].ndata["label"]
    assert (g.num_nodes(), g.num_edges(), dataset.num_classes) == (34, 156, 2)
    assert (labels[0], labels[33], labels.sum()) == (0, 1, 17)


def test_agrees_with_dgl(dgl, root, monkeypatch):
    monkeypatch.setenv("DGL_DOWNLOAD_DIR", str(root))
    ours, theirs = KarateClubDataset()[0], dgl.data.KarateClubDataset()[0]
    torch.testing.assert_close(ours.edges(), theirs.edges())
    torch.testing.assert_close(dict(ours.ndata), dict(theirs.ndata))
