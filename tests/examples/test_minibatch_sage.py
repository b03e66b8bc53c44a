import torch

from mpkernels.dataloading import MultiLayerFullNeighborSampler

GENERATED = ("--dataset", "generated", "--edges", 100_000, "--batch-size", 100)


def test_it_learns_a_citation_graph(run):
    assert 0.85 < run("minibatch_sage", "--dataset", "cora", "--epochs", 30) <= 1


def test_it_learns_the_generated_graph_and_the_seed_fixes_the_score(run, tmp_path):
    score = run("minibatch_sage", *GENERATED, "--epochs", 6, "--plot", tmp_path / "curves.png")
    assert 0.35 < score == run("minibatch_sage", *GENERATED, "--epochs", 6)  # chance is 1 in 16
    assert (tmp_path / "curves.png").exists()


def test_the_smallest_generated_graph_has_nodes_to_train_on(run):
    options = "--dataset", "generated", "--edges", 1, "--epochs", 1, "--seed", 3
    assert 0 <= run("minibatch_sage", *options) < 0.5


def test_inference_by_layers_is_the_model_on_whole_neighbourhoods(example):
    sage = example("minibatch_sage")
    g, model = sage.generated(2000), sage.SAGE([64, 8, 8, 16]).eval()
    _, nodes, blocks = MultiLayerFullNeighborSampler(3).sample(g, [7, 2])
    want = model(blocks, blocks[0].srcdata["feat"])
    torch.testing.assert_close(model.infer(g, torch.device("cpu"))[nodes], want)
