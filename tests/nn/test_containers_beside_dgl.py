"""The layers that hold other layers, by type or in a row, beside DGL's."""

import importlib

import pytest
import torch
from torch.testing import assert_close

import mpkernels
from mpkernels import DGLError, nn

COUNTS = {"user": 4, "game": 3, "shop": 2}
EDGES = {
    ("user", "follows", "user"): ([0, 1, 3], [1, 0, 1]),
    ("user", "likes", "game"): ([0, 2, 3], [0, 0, 1]),
    ("shop", "likes", "game"): ([1, 0], [1, 0]),
    ("shop", "sells", "game"): ([], []),
}


@pytest.fixture
def assert_same(dgl):
    """Runs ``program(library, its nn)`` from one seed. It gives a layer and that layer's output."""

    def results(program, library):
        torch.manual_seed(1)
        layer, out = program(library, importlib.import_module(f"{library.__name__}.nn"))
        outs = out if isinstance(out, dict) else dict(enumerate(out))
        loss = sum((each * torch.randn(each.shape)).sum() for each in outs.values())
        grads = torch.autograd.grad(loss, list(layer.parameters()), materialize_grads=True)
        return [list(outs), list(layer.state_dict())], [outs, layer.state_dict(), grads]

    def check(program):
        (our_keys, ours), (their_keys, theirs) = (results(program, x) for x in (mpkernels, dgl))
        assert our_keys == their_keys
        assert_close(ours, theirs)

    return check


def convolution(layers, aggregate="sum"):
    mods = {
        "follows": layers.GraphConv(5, 2),
        "likes": layers.SAGEConv(5, 2, "mean"),
        ("shop", "likes", "game"): layers.GraphConv(5, 2, "right"),
        "sells": layers.SAGEConv(5, 2, "gcn"),
    }
    return layers.HeteroGraphConv(mods, aggregate)


def features(counts=COUNTS):
    return {ntype: torch.randn(count, 5) for ntype, count in counts.items()}


def by_name(parts, ntype):
    return torch.cat(parts, 1) * len(ntype)


@pytest.mark.parametrize("aggregate", ["sum", "mean", "max", "min", "stack", by_name])
@pytest.mark.parametrize("kind", ["plain", "int32", "batch", "block"])
def test_hetero_graph_conv(assert_same, aggregate, kind):
    def program(library, layers):
        g = library.heterograph(EDGES, COUNTS, torch.int32 if kind == "int32" else torch.int64)
        if kind == "block":
            g = library.create_block(EDGES, COUNTS, {"user": 2, "game": 2, "shop": 0})
        g = library.batch([g, g]) if kind == "batch" else g
        layer = convolution(layers, aggregate)
        return layer, layer(g, features({ntype: g.num_src_nodes(ntype) for ntype in COUNTS}))

    assert_same(program)


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: features({"user": 4, "game": 3}),
        lambda: (features(), features({"game": 3})),
        lambda: (features({"user": 4}), features()),
    ],
)
def test_relations_without_features_are_left_out(assert_same, inputs):
    def program(library, layers):
        layer = convolution(layers)
        return layer, layer(library.heterograph(EDGES, COUNTS), inputs())

    assert_same(program)


def test_arguments_for_one_relation(assert_same):
    def program(library, layers):
        layer, g = convolution(layers), library.heterograph(EDGES, COUNTS)
        more = {"likes": (torch.rand(3),)}, {"follows": {"edge_weight": torch.rand(3)}}
        return layer, layer(g, features({"user": 4, "game": 3}), *more)

    assert_same(program)


@pytest.mark.parametrize("bias", [True, False])
def test_hetero_linear(assert_same, bias):
    def program(library, layers):
        layer = layers.HeteroLinear({"user": 2, "game": 1, ("a", "b", "c"): 3}, 4, bias)
        return layer, layer({("a", "b", "c"): torch.randn(5, 3), "user": torch.randn(1, 2)})

    assert_same(program)


@pytest.mark.parametrize("reset", [True, False])
def test_hetero_embedding(assert_same, reset):
    def program(library, layers):
        layer = layers.HeteroEmbedding({"user": 2, ("a", "b", "c"): 3}, 4)
        if reset:
            layer.reset_parameters()
        return layer, layer.weight | layer({("a", "b", "c"): torch.tensor([2, 2, 0])})

    assert_same(program)


def test_sequential_passes_on_several_outputs(assert_same):
    def program(library, layers):
        layer = layers.Sequential(layers.GatedGCNConv(5, 2, 3), layers.GatedGCNConv(3, 3, 3))
        g = library.graph(([0, 1, 2, 3], [1, 2, 1, 0]))
        return layer, layer(g, torch.randn(4, 5), torch.randn(4, 2))

    assert_same(program)


def test_sequential_on_a_list_of_blocks(assert_same):
    def program(library, layers):
        layer = layers.Sequential(layers.GraphConv(5, 3), layers.SAGEConv(3, 2, "pool"))
        blocks = [library.create_block(ends) for ends in (([0, 3, 2], [0, 1, 2]), ([2, 0], [0, 1]))]
        return layer, layer(blocks, torch.randn(4, 5))

    assert_same(program)


def test_results_of_different_shapes_do_not_broadcast():
    layer = convolution(nn)
    layer.mods["sells"] = nn.SAGEConv(5, 1, "mean")
    with pytest.raises(DGLError, match=r"'game' need one shape.*\(3, 1\)"):
        layer(mpkernels.heterograph(EDGES, COUNTS), features())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: convolution(nn, "prod"), "aggregate must be one of"),
        (lambda g: convolution(nn)(g, features({"user": 4})), "no input for the node type 'game'"),
        (lambda g: nn.HeteroGraphConv({})(g, features()), r"no module for the type \('shop'"),
        (lambda g: nn.HeteroLinear({"user": 5}, 1)(features()), "'game'; those that exist: 'user'"),
        (lambda g: nn.Sequential(nn.SumPooling())([g, g], None), "1 layers, but a list of 2"),
        (lambda g: nn.Sequential(nn.SumPooling())(3, None), "Expected an mpkernels graph"),
        (lambda g: nn.SGConv(5, 2)(g, torch.ones(4, 5)), "edge type"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(mpkernels.heterograph(EDGES, COUNTS))
