"""What the layers of the catalogue promise beyond DGL's results."""

import copy
import gc
import weakref

import pytest
import torch
from torch.nn import Linear
from torch.nn.utils import prune
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

import mpkernels as mp
from mpkernels import DGLError, nn
from tests.nn.catalogue import (
    ALL_CASES,
    ALLOW,
    CASES,
    Case,
    edges,
    etypes,
    make_graph,
    name_of,
    nodes,
    ntypes,
    positive,
    weighted,
)

ONE_OF_EACH = list({case.name: case for case in ALL_CASES if "plain" in case.graphs}.values())
ON_GRAPHS = {case.name for case in CASES}  # Most others are plain torch.
every_layer = pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=() if c.name in ON_GRAPHS else pytest.mark.slow) for c in ONE_OF_EACH],
    ids=name_of,
)


@pytest.fixture
def g():
    return make_graph(mp, "plain")


def leaves_of(inputs):
    return [x for x in tree_leaves(inputs) if isinstance(x, torch.Tensor) and x.requires_grad]


def total(outs):
    return sum(out.sin().sum() for out in tree_leaves(outs))


@every_layer
def test_outputs_are_editable_and_the_graph_keeps_its_fields(case, g, device):
    layer, inputs = case.build(mp).double().eval(), case.inputs(g)
    expected = torch.autograd.grad(
        total(tree_map(lambda x: x * 2, layer(*inputs))), leaves_of(inputs)
    )
    moved = tree_map(
        lambda x: x.to(device) if hasattr(x, "to") else x,
        inputs,
        is_leaf=lambda x: isinstance(x, mp.DGLGraph),
    )
    outs = tree_map(lambda out: out.mul_(2), layer.to(device).train(False)(*moved))
    assert_close(torch.autograd.grad(total(outs), leaves_of(inputs)), expected)
    assert not g.ndata and not g.edata


@every_layer
def test_second_derivatives(case, g):
    layer, inputs = case.build(mp).double(), case.inputs(g)

    def call(*_):  # gradcheck nudges the inputs in place
        torch.manual_seed(0)
        return total(layer(*inputs))

    assert torch.autograd.gradgradcheck(call, leaves_of(inputs), fast_mode=True)


@every_layer
def test_graphs_without_edges_or_nodes(case):
    layer = case.build(mp).double().eval()
    for count in (3, 0):
        inputs = case.inputs(mp.graph(([], []), num_nodes=count))
        loss = total(layer(*inputs))
        grads = torch.autograd.grad(loss, leaves_of(inputs), materialize_grads=True)
        assert all(x.isfinite().all() for x in (loss, *grads))


@every_layer
def test_autocast_trains(case, g, without_onednn):
    layer, inputs = case.build(mp).eval(), case.inputs(g)
    narrow = tree_map(lambda x: x.float() if getattr(x, "dtype", 0) == torch.double else x, inputs)
    with torch.autocast("cpu", torch.bfloat16):
        outs = tree_map(torch.Tensor.float, layer(*narrow))
    assert_close(outs, layer(*narrow), rtol=0.1, atol=0.1)
    assert all(x.isfinite().all() for x in torch.autograd.grad(total(outs), leaves_of(inputs)))


@every_layer
def test_what_inference_keeps_serves_for_training_and_goes_with_the_graph(case):
    g = make_graph(mp, "plain")
    layer, inputs, adjacency = case.build(mp).double(), case.inputs(g), weakref.ref(g._adjacency)
    with torch.inference_mode():
        copy.deepcopy(layer)(*inputs)
    gc.disable()
    try:
        total(layer(*inputs)).backward()
        del g, inputs
        assert adjacency() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda: nn.RelGraphConv(8, 8, 3), lambda g: (etypes(g), torch.rand(g.num_edges()))),
        (lambda: nn.RelGraphConv(8, 8, 3, "basis", 2), lambda g: (etypes(g),)),
        (lambda: nn.RelGraphConv(8, 8, 3, "bdd", 2), lambda g: (etypes(g),)),
        (lambda: nn.HGTConv(8, 4, 2, 2, 3), lambda g: (ntypes(g), etypes(g))),
        (lambda: nn.GatedGraphConv(8, 8, 2, 3), lambda g: (etypes(g),)),
        (lambda: nn.EdgeConv(8, 8, batch_norm=True), lambda g: ()),
        (lambda: nn.NNConv(8, 8, Linear(2, 64)), lambda g: (torch.rand(g.num_edges(), 2),)),
    ],
)
def test_no_message_is_kept_for_an_edge(make, inputs):
    g, sizes = mp.graph(torch.randint(10, (2, 2000)).unbind()), []
    layer, arguments = make(), (torch.randn(10, 8, requires_grad=True), *inputs(g))
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
        layer(g, *arguments)
    assert 0 < max(sizes) <= 2 * g.num_edges()


def hook(part, calls):
    part.register_forward_hook(lambda *_: calls.append(part))


def wrap(part, calls):
    forward = part.forward
    part.forward = lambda *args: (calls.append(part), forward(*args))[1]


@pytest.mark.parametrize("watch", [hook, wrap])
@pytest.mark.parametrize(
    ("layer", "part", "more"),
    [
        (nn.SGConv(4, 2, **ALLOW), "fc", lambda g: ()),
        (nn.TAGConv(4, 2), "lin", lambda g: ()),
        (nn.ChebConv(4, 2, 3), "linear", lambda g: ()),
        (nn.APPNPConv(1, 0.2), "edge_drop", lambda g: ()),
        (nn.EdgeConv(4, 2, True, **ALLOW), "theta", lambda g: ()),
        (nn.EdgeConv(4, 2, True, **ALLOW), "bn", lambda g: ()),
        (nn.EGNNConv(4, 3, 2), "edge_mlp.0", lambda g: (nodes(g, 3),)),
        (nn.NNConv(4, 2, Linear(1, 8)), "edge_func", lambda g: (edges(g, 1),)),
        (nn.RelGraphConv(4, 2, 3), "linear_r", lambda g: (etypes(g),)),
        (nn.RelGraphConv(4, 2, 3, "bdd", 2), "linear_r", lambda g: (etypes(g), edges(g))),
        (nn.HGTConv(4, 3, 2, 2, 3, 0), "relation_att.1", lambda g: (ntypes(g), etypes(g))),
        (nn.HGTConv(4, 3, 2, 2, 3, 0), "relation_msg.0", lambda g: (ntypes(g), etypes(g))),
    ],
)
def test_a_hooked_or_wrapped_part_is_called_and_gives_the_same(layer, part, more, watch, g):
    layer, inputs, calls = copy.deepcopy(layer).double(), (g, nodes(g), *more(g)), []
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    expected = layer(*inputs)
    watch(layer.get_submodule(part), calls)
    assert_close(layer(*inputs), expected)
    assert len(calls) == 1


def test_a_pruned_relational_layer_goes_on_training(g):
    layer, inputs = nn.RelGraphConv(4, 3, 3).double(), (g, nodes(g), etypes(g))
    prune.random_unstructured(layer.linear_r, "W", 0.5)
    for _ in range(2):
        layer(*inputs).sum().backward()
    assert layer.linear_r.W_orig.grad.ne(0).equal(layer.linear_r.W_mask.bool())


def test_appnp_takes_another_module_for_its_dropout(g):
    layer, x = nn.APPNPConv(2, 0.2), nodes(g)
    expected, layer.edge_drop = layer(g, x), torch.nn.Identity()
    assert_close(layer(g, x), expected)


@pytest.mark.parametrize("options", [{"momentum": None}, {"track_running_stats": False}])
def test_edge_conv_follows_its_batch_norm(options, g):
    layer = nn.EdgeConv(4, 3, True, **ALLOW)
    layer.bn = torch.nn.BatchNorm1d(3, **options)
    torch.nn.init.normal_(layer.bn.weight)
    by_edge = copy.deepcopy(layer.double())
    by_edge.bn.register_forward_hook(lambda *_: None)
    for training in (True, True, False):
        x = nodes(g)
        assert_close(layer.train(training)(g, x), by_edge.train(training)(g, x))
    assert_close(layer.state_dict(), by_edge.state_dict())


def test_types_that_changed_since_the_last_call_are_seen(g):
    layer, x, types = nn.RelGraphConv(4, 3, 3).double(), nodes(g), etypes(g)
    before = layer(g, x, types)
    types.numpy()[:5] = 2 - types.numpy()[:5]  # torch cannot notice this
    assert_close(layer(g, x, types), layer(make_graph(mp, "plain"), x, types))
    assert not torch.allclose(layer(g, x, types), before)


def test_a_wrong_claim_of_sorted_types_does_no_harm():
    layer, x, types = nn.TypedLinear(4, 3, 3), torch.randn(3, 4), torch.tensor([2, 0, 1])
    assert_close(layer(x, types, True), torch.einsum("in,inm->im", x, layer.W[types]))


def test_egnn_has_finite_forces_with_self_loops(g):
    coordinates = nodes(g, 3)
    outs = nn.EGNNConv(4, 3, 2).double()(mp.add_self_loop(g), nodes(g), coordinates)
    assert torch.autograd.grad(total(outs), coordinates)[0].isfinite().all()


def test_sg_conv_keeps_its_first_input_if_cached(g):
    layer = nn.SGConv(4, 2, 2, cached=True, **ALLOW)
    assert_close(layer(g, torch.randn(10, 4)), layer(g, torch.randn(10, 4)))


@pytest.mark.parametrize("layer", [nn.SGConv(4, 2), nn.EdgeConv(4, 2)])
def test_nodes_without_in_edges_are_refused_until_allowed(layer, g):
    with pytest.raises(DGLError, match="0-in-degree"):
        layer(g, torch.ones(10, 4))
    layer.set_allow_zero_in_degree(True)
    assert not layer(g, torch.ones(10, 4))[-1].any()


ZEROS, BLOCK = torch.zeros(3, dtype=torch.int64), mp.create_block(([0, 1, 2], [0, 1, 1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: nn.GINEConv()(g, x, x[:2]), "edge_feat needs a row for each of the 3"),
        (lambda g, x: nn.GINEConv()(g, x[:, 0], x[:, :3]), "more dimensions than the nodes"),
        (lambda g, x: nn.TypedLinear(4, 4, 2, "low", 1), "regularizer must be one of"),
        (lambda g, x: nn.TypedLinear(4, 4, 2, "basis"), "positive num_bases"),
        (lambda g, x: nn.TypedLinear(4, 3, 2, "bdd", 2), "must divide 4 and 3"),
        (lambda g, x: nn.TypedLinear(4, 3, 2)(x, ZEROS + 2), "x_type .* below 2, but found 2"),
        (lambda g, x: nn.RelGraphConv(4, 3, 2)(g, x, ZEROS - 1), "etypes .* found -1"),
        (lambda g, x: nn.RelGraphConv(4, 3, 2)(g, x, ZEROS[:2]), "etypes needs 3 entries"),
        (lambda g, x: nn.RelGraphConv(4, 3, 2)(g, x, ZEROS, x), "norm needs rows of width 3"),
        (lambda g, x: nn.RelGraphConv(5, 3, 2)(g, x, ZEROS), "feat needs rows of width 5"),
        (lambda g, x: nn.HGTConv(4, 2, 2, 1, 1)(g, x, ZEROS + 1, ZEROS), "ntype .* below 1"),
        (lambda g, x: nn.HGTConv(4, 2, 2, 1, 1)(g, x, ZEROS, ZEROS + 1), "etype .* below 1"),
        (lambda g, x: nn.GatedGraphConv(4, 3, 1, 1), "4 > 3"),
        (lambda g, x: nn.GatedGraphConv(4, 4, 1, 2)(g, x), "needs etypes"),
        (lambda g, x: nn.GatedGraphConv(4, 4, 1, 2)(g, x, ZEROS + 0.5), "must be integers"),
        (lambda g, x: nn.GatedGraphConv(3, 3, 1, 1)(g, x), "width 3"),
        (lambda g, x: nn.NNConv(4, 3, Linear(4, 12), "min"), "aggregator_type"),
        (lambda g, x: nn.NNConv(4, 3, Linear(4, 24))(g, x, x), r"4 \* 3 numbers .* \(3, 24\)"),
        (lambda g, x: nn.CFConv(4, 2, 3, 3)(g, x, x), "width 2"),
        (lambda g, x: nn.AtomicConv(x[0], x[0], x[0, :2]), r"\[4, 4, 2\]"),
        (lambda g, x: nn.AtomicConv(*x)(g, x, x), "distances needs rows of width 1"),
        (lambda g, x: nn.EGNNConv(4, 3, 3, 2)(g, x, x), "needs edge_feat"),
        (lambda g, x: nn.EdgeConv(4, 3, True, True)(mp.graph(([0], [2])), x), "more than one edge"),
        (lambda g, x: nn.EdgeWeightNorm("left"), "norm must be one of"),
        (lambda g, x: nn.EdgeWeightNorm()(g, x), "one dimension"),
        (lambda g, x: nn.EdgeWeightNorm()(g, x[:, 0] - 1), "positive .* has 0"),
        (lambda g, x: nn.ChebConv(4, 3, 0), "k must be at least 1"),
        (lambda g, x: nn.ChebConv(4, 3, 2)(g, x, [2, 2]), "each of the 1 graphs, but has 2"),
        (lambda g, x: nn.TAGConv(4, 3)(BLOCK, x), "block or a bipartite"),
        (lambda g, x: nn.GatedGCNConv(4, 4, 4)(BLOCK, x, x), "block or a bipartite"),
        (lambda g, x: nn.GlobalAttentionPooling(Linear(4, 2))(g, x), "one score a node"),
        (lambda g, x: nn.Set2Set(3, 1, 1)(g, x), "width 3"),
        (lambda g, x: nn.SortPooling(2)(g, x[:, 0]), "width"),
        (lambda g, x: nn.JumpingKnowledge("sum"), "mode must be one of"),
        (lambda g, x: nn.JumpingKnowledge("lstm", 4), "num_layers"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(mp.graph(([0, 1, 2], [1, 2, 0])), torch.ones(3, 4))


ATTENTION = [
    Case(name, (4, 3, 2, 0.0, 0.0, 0.2, True), inputs, options=ALLOW)
    for name, inputs in [("GATConv", weighted), ("GATv2Conv", lambda g: (g, nodes(g)))]
]
RESETTABLE = [
    case for case in ALL_CASES + ATTENTION if hasattr(getattr(nn, case.name), "reset_parameters")
]


@pytest.mark.parametrize("case", {repr(c[:2]): c for c in RESETTABLE}.values(), ids=name_of)
def test_a_reset_keeps_nothing_that_was_trained(case):
    layer = case.build(mp)
    for parameter in layer.parameters():
        torch.nn.init.constant_(parameter, 7)
    layer.reset_parameters()
    kept = [name for name, parameter in layer.named_parameters() if (parameter == 7).any()]
    users_own = "edge_func.", "norm.", "_norm.", "_activation."
    assert [name for name in kept if not name.startswith(users_own)] == []


ON_EDGES = {
    "APPNPConv": (lambda: nn.APPNPConv(2, 0.1), ()),
    "AtomicConv": (lambda: nn.AtomicConv(*torch.ones(3, 2)), (1,)),
    "GATConv": (lambda: nn.GATConv(4, 3, 2, **ALLOW), ()),
    "GINConv": (nn.GINConv, ()),
    "GINEConv": (nn.GINEConv, (4,)),
    "GraphConv": (lambda: nn.GraphConv(4, 3, **ALLOW), ()),
    "NNConv": (lambda: nn.NNConv(4, 3, torch.nn.Identity()), (12,)),
    "RelGraphConv": (lambda: nn.RelGraphConv(4, 3, 3, "basis", 1), (1,)),
    "SAGEConv gcn": (lambda: nn.SAGEConv(4, 3, "gcn"), ()),
    "SAGEConv lstm": (lambda: nn.SAGEConv(4, 3, "lstm"), ()),
    "SAGEConv mean": (lambda: nn.SAGEConv(4, 3, "mean"), ()),
    "SGConv": (lambda: nn.SGConv(4, 3, **ALLOW), ()),
    "TAGConv": (lambda: nn.TAGConv(4, 1), ()),
}


@pytest.mark.parametrize("name", ON_EDGES)
@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("bfloat16", "float32")], ids=str)
def test_wider_edge_weights_leave_the_outputs_dtype(name, dtypes, g):
    (make, shape), (narrow, wide) = ON_EDGES[name], (getattr(torch, dtype) for dtype in dtypes)
    layer, x = make().to(narrow), nodes(g).to(narrow)
    between = {"GraphConv": [None], "RelGraphConv": [etypes(g)]}.get(name, [])
    weights = positive(g.num_edges(), *shape)
    out = layer(g, x, *between, weights.to(narrow).to(wide))
    tolerance = {"atol": 0.05, "rtol": 0.05} if narrow is torch.bfloat16 else {}
    assert_close(out, layer(g, x, *between, weights.to(narrow)), **tolerance)
    assert torch.autograd.grad(out.sum(), weights)[0].any()
