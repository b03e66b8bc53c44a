import pytest
import torch

import mpkernels


@pytest.mark.parametrize("model", ["gcn", "gat", "sage"])
def test_node_classification_learns(model, run):
    assert 0.85 < run("node_classification", "--model", model, "--epochs", 40) <= 1


def test_link_prediction_learns(run):
    assert 0.75 < run("link_prediction", "--epochs", 40) <= 1


def test_graph_classification_learns(run):
    assert 0.9 < run("graph_classification", "--epochs", 28) <= 1


def test_graph_transformer_learns_from_neighbours(run):
    assert 0.9 < run("graph_transformer", "--epochs", 30, "--split", 3) <= 1


@pytest.mark.parametrize(
    "name", ["node_classification", "link_prediction", "graph_classification", "graph_transformer"]
)
def test_plot(name, run, tmp_path):
    run(name, "--epochs", 1, "--plot", tmp_path / "plots/curves.png")
    assert (tmp_path / "plots/curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_seed_fixes_the_score(run):
    first, again, other = (run("link_prediction", "--epochs", 2, "--seed", s) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--epochs", 0), ("--device", "abacus"), ("--dataset", "MUTAG"), ("--plot", "a.doc")],
)
def test_a_bad_flag_is_named(flag, value, run, capsys):
    with pytest.raises(SystemExit):
        run("node_classification", flag, value)
    assert f"argument {flag}" in capsys.readouterr().err


def test_roc_auc_counts_a_tie_as_half(example):
    positives, negatives = torch.tensor([3.0, 1.0]), torch.tensor([0.0, 1.0, 2.0])
    assert example("common").roc_auc(positives, negatives) == 4.5 / 6


def test_links_and_non_links_share_no_pair_in_either_direction(example):
    links = example("link_prediction")
    g = mpkernels.to_bidirected(mpkernels.remove_self_loop(mpkernels.rand_graph(20, 100)))
    parts = links.split_links(g)
    assert sum(part.shape[1] for part in parts) == g.num_edges() // 2
    pairs = torch.cat([*parts, links.non_links(g, 50)], dim=1)
    assert len({frozenset(pair) for pair in pairs.T.tolist()}) == g.num_edges() // 2 + 50


def test_folds_are_stratified(example):
    labels = (torch.randperm(100) < 30).long()
    folds = example("graph_classification").stratified_folds(labels)
    assert [labels[folds == fold].bincount().tolist() for fold in range(10)] == [[7, 3]] * 10
