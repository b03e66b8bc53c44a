"""Under the name ``dgl``, a model that real DGL saved whole loads, and gives the same output."""

import sys

import pytest
import torch
from torch.nn import Linear
from torch.utils._pytree import tree_leaves

import mpkernels as mp
from tests.graphs.twins import CATALOGUE, EDGES
from tests.nn.catalogue import ALL_CASES, make_graph, name_of
from tests.nn.test_explainers import old_numpy  # noqa: F401
from tests.torch_features.public_calls import Classifier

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

RATINGS = {("a", "r", "b"): ([0, 1, 1], [0, 0, 1]), ("b", "s", "a"): ([0, 0, 1], [0, 1, 1])}
IN_CATALOGUE = [case for case in ALL_CASES if case.name not in CASES]
EXPLAINERS = {"GNNExplainer": [1], "PGExplainer": [3], "SubgraphX": [1]}
EXPLAINERS |= {f"Hetero{name}": arguments for name, arguments in EXPLAINERS.items()}
WITH_OWN_CALL = {
    "DeepWalk": lambda lib: (
        lib.nn.DeepWalk(lib.graph(EDGES), 3, 4, 1),
        lambda layer: layer(torch.tensor([[0, 1, 2, 1], [1, 2, 0, 1]])),
    ),
    "MetaPath2Vec": lambda lib: (
        lib.nn.MetaPath2Vec(lib.heterograph(RATINGS), ["r", "s"], 1, 3),
        lambda layer: layer(NODE_TYPES, 1 - NODE_TYPES, NODE_TYPES.expand(4, 4)),
    ),
    "GroupRevRes": lambda lib: (
        lib.nn.GroupRevRes(lib.nn.SAGEConv(2, 2, "mean")),
        lambda layer: layer(graph_for(layer), H @ X.T),
    ),
    "LabelPropagation": lambda lib: (
        lib.nn.LabelPropagation(2, 0.5),
        lambda layer: layer(graph_for(layer), NODE_TYPES),
    ),
    "LapPosEncoder": lambda lib: (
        lib.nn.LapPosEncoder("Transformer", 1, 3, 4, 2).eval(),
        lambda layer: layer(H, X),
    ),
    "NodeEmbedding": lambda lib: (
        lib.nn.NodeEmbedding(2, 3, "pickled", torch.nn.init.normal_),
        lambda layer: layer(NODE_TYPES),
    ),
    "RadiusGraph": lambda lib: (lib.nn.RadiusGraph(0.7), lambda layer: layer(W).in_degrees()),
}


def layer_of(dgl, name):
    if not hasattr(dgl.nn, name):
        pytest.skip(f"DGL {dgl.__version__} has no {name}")
    return getattr(dgl.nn, name)


def graph_for(layer):
    return sys.modules[type(layer).__module__.partition(".")[0]].graph(EDGES, num_nodes=4)


def test_every_layer_has_a_case():
    tested = {*CASES, *FROM_POINTS, *EXPLAINERS, *WITH_OWN_CALL, *map(name_of, IN_CATALOGUE)}
    assert set(mp.nn.__all__) - tested == {"HeteroGraphConv", "Sequential", "edge_softmax"}


@pytest.mark.parametrize("case", IN_CATALOGUE, ids=name_of)
def test_a_layer_of_the_catalogue(dgl, carried, case):
    ours, theirs = (case.build(library).double().eval() for library in (mp, dgl))
    theirs.load_state_dict(ours.state_dict())
    outputs = []
    for layer in (ours, carried(theirs)):
        torch.manual_seed(2)
        outputs.append(layer(*case.inputs(make_graph(mp, case.graphs[0]))))
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("name", WITH_OWN_CALL)
def test_a_layer_with_a_call_of_its_own(dgl, carried, name):
    theirs, call = WITH_OWN_CALL[name](dgl)
    loaded = carried(theirs)
    assert type(loaded) is getattr(mp.nn, name)
    if name == "DeepWalk":  # Its loss draws negatives.
        assert loaded.node_embed.weight.equal(theirs.node_embed.weight) and call(loaded) > 0
    else:
        torch.testing.assert_close(call(loaded), call(theirs))


@pytest.mark.parametrize("name", EXPLAINERS)
def test_an_explainer_that_has_run(dgl, carried, old_numpy, name):  # noqa: F811
    def explained(explainer, library):
        g, feat = library.to_bidirected(library.graph(([0, 1, 2], [1, 2, 3]))), H
        if name.startswith("Hetero"):
            g, feat = library.heterograph(RATINGS), {"a": H[:2], "b": H[2:]}
        torch.manual_seed(0)
        result = explainer.explain_graph(g, feat, *[0] * name.endswith("X"))
        return [(x.dim(), x.dtype) for x in tree_leaves(result)]

    options = {"num_epochs": 2} if "GNN" in name else {}
    options |= {"num_rollouts": 1, "shapley_steps": 2} if name.endswith("X") else {}
    theirs = layer_of(dgl, name)(Classifier(), *EXPLAINERS[name], **options)
    kinds = explained(theirs, dgl)
    assert explained(carried(theirs), mp) == kinds


@pytest.mark.parametrize("name", CASES)
def test_a_whole_layer(dgl, carried, name):
    arguments, inputs = CASES[name]
    theirs = layer_of(dgl, name)(*arguments).eval()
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
    with pytest.raises(ImportError, match=r"conv\.cugraph_gatconv is not offered"):
        carried(dgl.nn.CuGraphGATConv)
