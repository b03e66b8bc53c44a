"""Each layer starts as DGL's does, loads its checkpoint, and gives its outputs and gradients."""

import copy
import importlib
import itertools

import pytest
import torch
from torch.nn import LayerNorm, Linear, PReLU
from torch.testing import assert_close

import mpkernels

NODES, EDGES = 12, 40
YES_NO = (True, False)


def cases():
    """The name and the arguments of each layer to try."""
    for out, norm in itertools.product((3, 8), ("both", "left", "right", "none")):
        yield "GraphConv", (5, out, norm), {"allow_zero_in_degree": True}
    yield "GraphConv", (5, 3), {"weight": False, "bias": False, "allow_zero_in_degree": True}
    yield "GraphConv", (5, 3), {"activation": PReLU(), "allow_zero_in_degree": True}
    for out, kind, bias in itertools.product((3, 8), ("mean", "gcn", "pool", "lstm"), YES_NO):
        yield "SAGEConv", (5, out, kind), {"bias": bias}
    yield "SAGEConv", (5, 3, "mean", 0.5), {"norm": LayerNorm(3), "activation": PReLU()}
    for (out, heads), residual, bias in itertools.product([(3, 2), (5, 1)], YES_NO, YES_NO):
        options = {"residual": residual, "bias": bias, "allow_zero_in_degree": True}
        yield "GATConv", (5, out, heads), options
        yield "GATv2Conv", (5, out, heads), options | {"share_weights": heads == 1}
    for name in ("GATConv", "GATv2Conv"):  # Attention's dropout draws other numbers than DGL's.
        yield name, (5, 3, 2, 0.3, 0.0, 0.1, True, PReLU(), True), {}
    for kind, learn in itertools.product(("sum", "mean", "max"), YES_NO):
        yield "GINConv", (Linear(5, 3), kind, 0.3, learn, torch.tanh), {}
    yield "GINConv", (), {}


CASES = list(cases())


@pytest.fixture
def twins(dgl):
    """Makes our layer and DGL's from one seed."""

    def make(name, *args, **options):
        layers = []
        for library in (mpkernels, dgl):
            torch.manual_seed(1)
            own_args, own_options = copy.deepcopy((args, options))
            layer = getattr(importlib.import_module(f"{library.__name__}.nn"), name)
            layers.append(layer(*own_args, **own_options))
        return layers

    return make


@pytest.fixture
def graphs(dgl):
    """Our graph and DGL's. The last two nodes receive nothing, and no edge comes twice."""
    pairs = torch.randperm(NODES * (NODES - 2))[:EDGES]
    return [lib.graph((pairs % NODES, pairs // NODES), num_nodes=NODES) for lib in (mpkernels, dgl)]


def bipartite(dgl, graph):
    """With one node type, some of DGL's layers overwrite the sources' features of a pair."""
    return dgl.heterograph({("u", "e", "v"): graph.edges()}, dict.fromkeys("uv", NODES))


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same_behaviour(layers, graphs, feat, **options):
    ours, theirs = (layer.double() for layer in layers)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)  # or every bias would be 0
    ours.load_state_dict(theirs.state_dict(), strict=True)
    inputs = [*(feat if isinstance(feat, tuple) else [feat]), *options.values()]
    leaves = [x for x in inputs if isinstance(x, torch.Tensor)]

    def results(layer, graph):
        torch.manual_seed(2)  # for dropout and the upstream gradients
        out = layer(graph, feat, **options)
        outs = out if isinstance(out, tuple) else (out,)
        loss = sum((each * torch.randn(each.shape)).sum() for each in outs)
        wanted = [*leaves, *layer.parameters()]
        return outs, torch.autograd.grad(loss, wanted, materialize_grads=True)

    assert_close(results(ours, graphs[0]), results(theirs, graphs[1]))


@pytest.mark.parametrize(("name", "args", "options"), CASES)
def test_one_seed_gives_the_same_parameters_in_the_same_order(twins, name, args, options):
    ours, theirs = (layer.state_dict() for layer in twins(name, *args, **options))
    assert list(ours) == list(theirs)
    assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("weighted", YES_NO)
@pytest.mark.parametrize("paired", YES_NO)
@pytest.mark.parametrize(("name", "args", "options"), CASES)
def test_outputs_and_gradients(dgl, twins, graphs, name, args, options, paired, weighted):
    if weighted and name == "GATv2Conv":
        pytest.skip("takes no edge weights")
    feat = leaf(NODES, 5)
    if paired:
        feat = (feat, leaf(NODES, 5))
        graphs[1] = bipartite(dgl, graphs[1])
    weights = {"edge_weight": leaf(EDGES)} if weighted else {}
    assert_same_behaviour(twins(name, *args, **options), graphs, feat, **weights)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("SAGEConv", ((5, 7), 3, "mean"), {}),
        ("SAGEConv", ((5, 7), 3, "pool"), {}),
        ("GATConv", ((5, 7), 3, 2), {"residual": True, "allow_zero_in_degree": True}),
        ("GATv2Conv", ((5, 7), 3, 2), {"share_weights": True, "allow_zero_in_degree": True}),
        ("DotGatConv", ((5, 7), 3, 2), {"allow_zero_in_degree": True}),
    ],
)
def test_sources_and_destinations_of_different_widths(dgl, twins, graphs, name, args, options):
    graphs[1] = bipartite(dgl, graphs[1])
    assert_same_behaviour(twins(name, *args, **options), graphs, (leaf(NODES, 5), leaf(NODES, 7)))


@pytest.mark.parametrize(("name", "args"), [("GraphConv", (5, 3)), ("GATConv", (5, 3, 2))])
def test_extra_feature_dimensions(twins, graphs, name, args):
    layers = twins(name, *args, allow_zero_in_degree=True)
    assert_same_behaviour(layers, graphs, leaf(NODES, 4, 5))


def test_graph_conv_takes_a_weight_for_the_call(twins, graphs):
    layers = twins("GraphConv", 5, 3, weight=False, allow_zero_in_degree=True)
    assert_same_behaviour(layers, graphs, leaf(NODES, 5), weight=leaf(5, 3))


def test_gat_returns_its_attention(twins, graphs):
    layers = twins("GATConv", 5, 3, 2, allow_zero_in_degree=True)
    options = {"edge_weight": leaf(EDGES), "get_attention": True}
    assert_same_behaviour(layers, graphs, leaf(NODES, 5), **options)


@pytest.mark.parametrize("get_attention", YES_NO)
@pytest.mark.parametrize("on_block", YES_NO)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GATConv", {"residual": True}),
        ("GATv2Conv", {"residual": True}),
        ("GATv2Conv", {"share_weights": True}),
        ("DotGatConv", {}),
    ],
)
def test_attention_layers(dgl, twins, graphs, name, options, on_block, get_attention):
    if on_block:
        edges = graphs[0].edges()
        graphs = [lib.create_block(edges, NODES, NODES - 1) for lib in (mpkernels, dgl)]
    layers = twins(name, 5, 3, 2, allow_zero_in_degree=True, **options)
    assert_close(layers[0].state_dict(), layers[1].state_dict(), rtol=0, atol=0)
    assert_same_behaviour(layers, graphs, leaf(NODES, 5), get_attention=get_attention)


@pytest.mark.parametrize("name", ["SumPooling", "AvgPooling", "MaxPooling"])
def test_pooling(twins, graphs, dgl, name):
    batches = [
        library.batch([graph, library.graph(([0], [2])), graph])
        for library, graph in zip((mpkernels, dgl), graphs, strict=True)
    ]
    assert_same_behaviour(twins(name), batches, leaf(2 * NODES + 3, 5))
