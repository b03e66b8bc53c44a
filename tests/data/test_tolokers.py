import numpy as np
import pytest
import torch

from mpkernels import DGLError
from mpkernels.data import TolokersDataset
from tests.data import tiny


def test_edges_go_both_ways_and_splits_are_columns(root):
    tiny.write_tolokers(root)
    dataset = TolokersDataset()
    g = dataset[0]
    assert torch.stack(g.edges(), dim=1).tolist() == [[0, 1], [0, 2], [1, 0], [2, 0]]
    assert (g.num_nodes(), dataset.num_classes) == (4, 2)
    assert g.ndata["val_mask"].shape == (4, 10)
    assert g.ndata["val_mask"][:, 0].tolist() == [False, True, False, False]


def test_agrees_with_dgl(dgl, root, monkeypatch):
    path = tiny.write_tolokers(root)
    monkeypatch.setattr(dgl.data.TolokersDataset, "raw_path", str(path.parent))
    ours, theirs = TolokersDataset()[0], dgl.data.TolokersDataset(raw_dir=str(root))[0]
    torch.testing.assert_close(ours.edges(), theirs.edges())
    torch.testing.assert_close(dict(ours.ndata), dict(theirs.ndata))


def test_a_cut_file(root):
    path = tiny.write_tolokers(root)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(DGLError, match=r"tolokers\.npz: .*not a zip file"):
        TolokersDataset()


def test_pickled_arrays_are_refused(root):
    tiny.write_tolokers(root, node_labels=np.array([{}] * 4))
    with pytest.raises(DGLError, match="Object arrays cannot be loaded"):
        TolokersDataset()


def test_real_data(real_root):
    g = TolokersDataset(raw_dir=real_root("tolokers"))[0]
    assert (g.num_nodes(), g.num_edges(), g.in_degrees().max()) == (11758, 1038000, 2138)
