"""What the layers promise on their own: edge cases, editable outputs and clear errors."""

import pytest
import torch
from torch.testing import assert_close

import mpkernels as mp
from mpkernels import DGLError, nn

CONVOLUTIONS = {
    "gcn": lambda **options: nn.GraphConv(4, 3, allow_zero_in_degree=True, **options),
    "gcn bare": lambda **options: nn.GraphConv(4, 4, "none", False, False, None, True),
    "gat": lambda **options: nn.GATConv(4, 3, 2, allow_zero_in_degree=True, **options),
    "gat bare": lambda **options: nn.GATConv(4, 3, 2, allow_zero_in_degree=True, bias=False),
    "gin": lambda **options: nn.GINConv(learn_eps=True, **options),
    **{
        f"sage {kind}": lambda kind=kind, **options: nn.SAGEConv(4, 3, kind, **options)
        for kind in ("mean", "gcn", "pool", "lstm")
    },
}
POOLINGS = [nn.SumPooling, nn.AvgPooling, nn.MaxPooling]
every_convolution = pytest.mark.parametrize("make", CONVOLUTIONS.values(), ids=CONVOLUTIONS)


@pytest.fixture
def graph(device):
    return mp.graph(([0, 1, 2, 2, 3], [1, 2, 0, 1, 1])).to(device)


@pytest.fixture
def feat(device):
    return torch.randn(4, 4, device=device, requires_grad=True)


def assert_editable(call, feat):
    (expected,) = torch.autograd.grad((call() * 2).sum(), feat)
    assert_close(torch.autograd.grad(call().mul_(2).sum(), feat)[0], expected)


@every_convolution
@pytest.mark.parametrize("activation", [None, torch.relu])
def test_output_is_editable_in_place(make, activation, graph, feat, device):
    layer = make(activation=activation).to(device)
    assert_editable(lambda: layer(graph, feat), feat)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_pooled_output_is_editable_in_place(pooling, graph, feat):
    assert_editable(lambda: pooling()(graph, feat), feat)


def test_attention_is_editable_in_place(graph, feat, device):
    layer = CONVOLUTIONS["gat"]().to(device)
    assert_editable(lambda: layer(graph, feat, get_attention=True)[1], feat)


@every_convolution
def test_the_graph_keeps_its_fields(make, graph, feat, device):
    graph.ndata["h"] = own = torch.zeros(4, device=device)
    make().to(device)(graph, feat, edge_weight=torch.ones(5, device=device))
    assert list(graph.ndata) == ["h"] and graph.ndata["h"] is own and not graph.edata


@every_convolution
@pytest.mark.parametrize("nodes", [0, 3])
def test_a_graph_without_edges_is_all_isolated_nodes(make, nodes, graph, feat, device):
    layer = make().to(device)
    lonely = feat[3:]  # no edge enters the last node
    out = layer(mp.graph(([], []), num_nodes=nodes).to(device), lonely.expand(nodes, 4))
    assert_close(out, layer(graph, feat)[[3] * nodes])


@every_convolution
@pytest.mark.slow_to_emulate
def test_second_derivatives(make, graph, feat, device):
    layer = make().to(device, torch.float64)
    weight = torch.rand(5, dtype=torch.float64, device=device, requires_grad=True)
    inputs = (feat.double(), weight)
    assert torch.autograd.gradgradcheck(
        lambda x, w: layer(graph, x, edge_weight=w), inputs, fast_mode=True
    )


def test_a_degree_beyond_float16_still_normalises(device):
    leaves = torch.arange(1, 70_001)
    star = mp.graph((leaves, torch.zeros_like(leaves))).to(device)
    layer = nn.GraphConv(1, 1, "both", weight=False, bias=False, allow_zero_in_degree=True)
    out = layer(star, torch.full((70_001, 1), 0.5, dtype=torch.float16, device=device))
    assert out.dtype == torch.float16
    assert out[0].item() == pytest.approx(0.5 * 70_000**0.5, rel=2e-3)


@pytest.mark.parametrize(
    ("pooling", "middle"), [(nn.SumPooling, -4), (nn.AvgPooling, -2), (nn.MaxPooling, -1)]
)
def test_pooling_keeps_a_row_for_empty_members(pooling, middle, device):
    batch = mp.batch([mp.graph(([], []), num_nodes=n) for n in (0, 2, 0)]).to(device)
    out = pooling()(batch, torch.tensor([[-1.0], [-3.0]], device=device))
    assert out.tolist() == [[0], [middle], [0]]


@pytest.mark.parametrize("make", [lambda: nn.GraphConv(4, 3), lambda: nn.GATConv(4, 3, 2)])
def test_nodes_without_in_edges_are_refused_until_allowed(make, graph, feat, device):
    layer = make().to(device)
    with pytest.raises(DGLError, match=r"node 3.*add_self_loop"):
        layer(graph, feat)
    assert len(layer(mp.add_self_loop(graph), feat)) == 4
    layer.set_allow_zero_in_degree(True)
    assert not layer(graph, feat)[3].any()


@every_convolution
def test_wrong_row_counts(make, graph, feat, device):
    layer = make().to(device)
    with pytest.raises(DGLError, match=r"4 source nodes.*\(3, 4\)"):
        layer(graph, feat[:3])
    with pytest.raises(DGLError, match=r"4 destination nodes.*\(1, 4\)"):
        layer(graph, (feat, feat[:1]))
    with pytest.raises(DGLError, match=r"edge_weight.*5 edges"):
        layer(graph, feat, edge_weight=feat[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: nn.GraphConv(4, 3, norm="sym"), "norm must be one of .*'sym'"),
        (lambda g, x: nn.SAGEConv(4, 3, "sum"), "aggregator_type .*'sum'"),
        (lambda g, x: nn.GINConv(None, "min"), "aggregator_type .*'min'"),
        (lambda g, x: nn.SAGEConv((4, 5), 3, "gcn"), "equal in_feats"),
        (lambda g, x: nn.GraphConv(4, 3)(g, x, weight=x), "weight=False"),
        (lambda g, x: nn.GraphConv(5, 3)(g, x), r"width 5.*\(4, 4\)"),
        (lambda g, x: nn.SAGEConv(5, 3, "mean")(g, x), r"width 5.*\(4, 4\)"),
        (lambda g, x: nn.GATConv((4, 5), 3, 2)(g, (x, x)), r"width 5.*\(4, 4\)"),
        (lambda g, x: nn.GINConv()(g, (x, x[:, :1])), "rows of one shape"),
        (lambda g, x: nn.GINConv()(g, (x, x, x)), "tuple of 3"),
        (lambda g, x: nn.GINConv()(g, [x, x]), "must be a dense tensor, but got list"),
        (lambda g, x: CONVOLUTIONS["gat"]()(g, x, torch.ones(5, 2)), "one number an edge"),
        (lambda g, x: nn.SumPooling()(g, x[:3]), "4 nodes"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(mp.graph(([0, 1, 2, 2, 3], [1, 2, 0, 1, 1])), torch.ones(4, 4))


def test_pooling_never_shows_its_input_to_others_who_hold_the_graph(graph):
    seen = []

    class Onlooker(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(list(graph.ndata))
            return func(*args, **(kwargs or {}))

    with Onlooker():
        nn.SumPooling()(graph, torch.ones(4, 2, device=graph.device))
    assert seen and not any(seen)


PLAYS, LIKES = ("user", "plays", "game"), ("user", "likes", "game")


def shop_with(layers_by, **arguments):
    """The weights with which the bot's edge and the user's reach the game."""
    g = mp.heterograph({PLAYS: ([0], [0]), ("bot", "plays", "game"): ([0], [0])})
    layers = {key: nn.GraphConv(1, 1, "none", False, False) for key in layers_by}
    inputs = dict.fromkeys(g.ntypes, torch.ones(1, 1))
    return nn.HeteroGraphConv(layers, "stack")(g, inputs, **arguments)["game"].flatten()


@pytest.mark.parametrize(
    ("weights", "want"),
    [({PLAYS: 2}, [1, 2]), ({"plays": 3}, [3, 3]), ({PLAYS: 2, "plays": 3}, [3, 2])],
)
def test_a_relations_arguments_go_by_its_name_or_its_triple(weights, want):
    weights = {key: torch.tensor([float(weight)]) for key, weight in weights.items()}
    kwargs = {key: {"edge_weight": weight} for key, weight in weights.items()}
    args = {key: (None, weight) for key, weight in weights.items()}
    assert shop_with(["plays"], mod_kwargs=kwargs).tolist() == want
    assert shop_with(["plays"], mod_args=args).tolist() == want


@pytest.mark.parametrize("argument", ["mod_args", "mod_kwargs"])
@pytest.mark.parametrize("key", ["play", ("usr", "plays", "game"), PLAYS[:2], "likes"])
def test_arguments_for_an_unknown_relation_are_refused(argument, key):
    with pytest.raises(DGLError, match=f"{argument} has the key"):
        shop_with(["plays"], **{argument: {key: {}}})


@pytest.mark.parametrize("layer_key", ["likes", LIKES])
@pytest.mark.parametrize("key", ["likes", LIKES])
def test_arguments_for_a_relation_that_this_graph_lacks(layer_key, key):
    assert shop_with(["plays", layer_key], mod_kwargs={key: {}}).tolist() == [1, 1]
