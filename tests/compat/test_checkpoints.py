"""Under the name ``dgl``, a model that real DGL saved whole loads, and gives the same output."""

import pytest
import torch
from torch.nn import Linear

import mpkernels as mp
from tests.graphs.twins import CATALOGUE, EDGES

pytestmark = pytest.mark.filterwarnings("ignore:this pickled .* now computes as in DGL 2.1")

H, W, X = torch.rand(18, 3, generator=torch.Generator().manual_seed(0)).split([4, 10, 4])
NODE_TYPES, EDGE_TYPES = torch.tensor([0, 1, 1, 0]), torch.tensor([0, 1] * 5)
RADII = torch.tensor([2.0, 3.0]), torch.tensor([0.0, 1.0]), torch.tensor([1.0, 4.0])

# How each layer is made, and what it is given after the graph.
LAYERS = {
    "APPNPConv": ((2, 0.1), [H]),
    "AtomicConv": ((*RADII, torch.tensor([0.0, 1.0])), [NODE_TYPES[:, None].float(), W[:, :1]]),
    "AvgPooling": ((), [H]),
    "CFConv": ((3, 3, 4, 2), [H, W]),
    "ChebConv": ((3, 2, 3), [H, [2.0]]),
    "DotGatConv": ((3, 2, 2), [H]),
    "EGNNConv": ((3, 4, 2, 3), [H, X, W]),
    "EdgeConv": ((3, 2, True), [H]),
    "EdgeWeightNorm": ((), [W[:, 0]]),
    "GATConv": ((3, 2, 2, 0.1, 0.1, 0.2, True), [H]),
    "GATv2Conv": ((3, 2, 2, 0.1, 0.1, 0.2, True), [H]),
    "GINConv": ((Linear(3, 2), "max"), [H]),
    "GINEConv": ((Linear(3, 2),), [H, W]),
    "GatedGCNConv": ((3, 3, 3), [H, W]),
    "GatedGraphConv": ((3, 4, 2, 2), [H, EDGE_TYPES]),
    "GlobalAttentionPooling": ((Linear(3, 1), Linear(3, 2)), [H]),
    "GraphConv": ((3, 2), [H]),
    "HGTConv": ((3, 2, 2, 2, 2), [H, NODE_TYPES, EDGE_TYPES]),
    "MaxPooling": ((), [H]),
    "NNConv": ((3, 2, Linear(3, 6), "max", True), [H, W]),
    "RelGraphConv": ((3, 2, 2, "basis", 2), [H, EDGE_TYPES]),
    "SAGEConv": ((3, 2, "pool"), [H]),
    "SGConv": ((3, 2, 2, True), [H]),
    "Set2Set": ((3, 2, 1), [H]),
    "SortPooling": ((2,), [H]),
    "SumPooling": ((), [H]),
    "TAGConv": ((3, 2), [H]),
    "WeightAndSum": ((3,), [H]),
}
WITHOUT_GRAPH = {
    "HeteroEmbedding": (({"a": 2}, 3), [{"a": NODE_TYPES}]),
    "HeteroLinear": (({"a": 3}, 2), [{"a": H}]),
    "JumpingKnowledge": (("lstm", 3, 2), [[H, X]]),
    "TypedLinear": ((3, 2, 2), [H, NODE_TYPES]),
}
CASES = LAYERS | WITHOUT_GRAPH
FROM_POINTS = {"KNNGraph": [X], "SegmentedKNNGraph": [W, [4, 6]]}


def test_every_layer_has_a_case():
    assert {*CASES, *FROM_POINTS, "HeteroGraphConv", "Sequential"} == set(mp.nn.__all__)


@pytest.mark.parametrize("name", CASES)
def test_a_whole_layer(dgl, carried, name):
    if not hasattr(dgl.nn, name):
        pytest.skip(f"DGL {dgl.__version__} has no {name}")
    arguments, inputs = CASES[name]
    theirs = getattr(dgl.nn, name)(*arguments).eval()
    ours = carried(theirs)
    assert type(ours) is getattr(mp.nn, name)

    def output(layer, library):
        g = library.add_self_loop(library.graph(EDGES, num_nodes=4))
        return layer(*inputs) if name in WITHOUT_GRAPH else layer(g, *inputs)

    torch.testing.assert_close(output(ours, mp), output(theirs, dgl))


@pytest.mark.parametrize("name", FROM_POINTS)
def test_a_layer_that_makes_a_graph(dgl, carried, name):
    theirs = getattr(dgl.nn, name)(2)
    ours = carried(theirs)
    assert type(ours) is getattr(mp.nn, name)
    edges = [layer(*FROM_POINTS[name]).edges(order="srcdst") for layer in (ours, theirs)]
    torch.testing.assert_close(*edges)


def test_layers_in_sequence(dgl, carried):
    last = dgl.nn.GATConv(3, 3, 1, residual=True, allow_zero_in_degree=True)
    theirs = dgl.nn.Sequential(dgl.nn.SAGEConv(3, 3, "gcn"), last)
    want = theirs(dgl.graph(EDGES, num_nodes=4), H)
    torch.testing.assert_close(carried(theirs)(mp.graph(EDGES, num_nodes=4), H), want)


@pytest.mark.parametrize("aggregate", ["sum", "mean", "max", "min", "stack"])
def test_a_layer_for_each_relation(dgl, carried, aggregate):
    layers = {"single": dgl.nn.GraphConv(3, 2), ("atom", "double", "atom"): dgl.nn.GraphConv(3, 2)}
    theirs = dgl.nn.HeteroGraphConv(layers, aggregate)
    want = theirs(CATALOGUE["relations"](dgl), {"atom": H})
    torch.testing.assert_close(carried(theirs)(CATALOGUE["relations"](mp), {"atom": H}), want)


def test_a_layer_that_we_lack_is_named(dgl, carried):
    with pytest.raises(ImportError, match=r"conv\.agnnconv is not offered"):
        carried(dgl.nn.AGNNConv())
