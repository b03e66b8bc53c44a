import pytest
import torch

from mpkernels import DGLError
from mpkernels.data import WN18RRDataset


def test_it_learns_and_plots(run, families):
    assert 0.7 < run("relational_gcn", "--epochs", 3, "--plot", families / "curves.png") <= 1
    assert (families / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_ranks_skip_other_true_tails_and_count_ties_as_half(example):
    h, relations = torch.tensor([[1.0], [2], [2], [3], [4]]), torch.tensor([[1.0], [-1]])
    true = torch.tensor([[0, 0, 1], [0, 0, 4], [0, 1, 3], [1, 0, 3]]).T
    ranks = example("relational_gcn").tail_ranks(h, relations, true, true)
    assert ranks.tolist() == [2.5, 1, 4, 2]


def test_the_data_set_keeps_names_and_splits(families):
    dataset = WN18RRDataset()
    g = dataset[0]
    assert (g.num_nodes(), dataset.num_rels) == (120, 2)
    assert [g.edata[f"{split}_mask"].sum() for split in ("train", "val", "test")] == [300, 30, 30]
    head, tail = (dataset.entities[ids[g.edata["test_mask"]][1]] for ids in g.edges())
    relation = dataset.relations[g.edata["etype"][g.edata["test_mask"]][1]]
    assert (head, relation, tail) == ("0012", "_kin_1", "0013")


def test_a_cut_file_is_named(families):
    (families / "valid.txt").write_text("0000\t_kin_0\t0001\n0010\t_ki")
    with pytest.raises(DGLError, match=r"valid\.txt"):
        WN18RRDataset()
