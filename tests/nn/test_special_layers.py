"""What the catalogue cannot reach: layers that fit no case, and inputs on which DGL fails."""

import copy
import gc
import pickle

import pytest
import torch
from torch import ones
from torch.nn import BatchNorm1d, Dropout, Linear
from torch.testing import assert_close

import mpkernels as mp
from mpkernels import DGLError, nn
from tests.nn.catalogue import ALLOW, Case, edges, leaf, make_graph, matrix, nodes, pair
from tests.nn.test_catalogue_beside_dgl import TOLERANCE, compare, results


@pytest.fixture
def g():
    return make_graph(mp, "plain")


def test_odd_moments(dgl):
    """They are 0 for two messages, where DGL gives the root of its rounding error."""

    def full(g):
        g.add_edges(*ones(10, 10).nonzero().T.contiguous())
        return g, nodes(g)

    case = Case("PNAConv", (4, 4, ["moment3", "moment5"], ["identity"], 1.0), full)
    compare(dgl, case, "no edges", case.build(mp).double(), case.build(dgl).double())
    layer, x = case.build(mp).eval(), torch.randn(3, 4)
    assert layer(mp.graph(([0, 1], [2, 2])), x).equal(layer(mp.graph(([], []), num_nodes=3), x))


@pytest.mark.parametrize("args", [("Transformer", 2, 3, 4, 2), ("DeepSet", 3, 3, 4, 1, True, 2)])
def test_laplacian_encoder(dgl, args):
    def inputs(_):
        values, vectors = torch.randn(2, 5, 3)
        values[:2, 2] = torch.nan
        return values, vectors.requires_grad_()

    case = Case("LapPosEncoder", args, inputs)
    ours, theirs = case.build(mp), case.build(dgl)
    ours.load_state_dict(theirs.state_dict())
    # DGL edits this result in place, and so has no gradient for a DeepSet.
    with theirs.pe_encoder.register_forward_hook(lambda _, __, out: out.clone()):
        assert_close(results(ours, case, None), results(theirs, case, None), **TOLERANCE)


@pytest.mark.parametrize("options", [(), ("row", False, True), ("sym", True, True, True)], ids=str)
def test_label_propagation(dgl, g, options):
    classes, scores, known = torch.randint(3, (10,)), torch.rand(10, 3), torch.arange(10) < 4
    ours, theirs = (library.nn.LabelPropagation(3, 0.7, *options) for library in (mp, dgl))
    for inputs in ((classes,), (classes[:, None], known), (scores > 0.5, torch.tensor([7, 2]))):
        assert_close(ours(g, *inputs), theirs(make_graph(dgl, "plain"), *inputs))
    classes[0] = 2
    assert_close(ours(g, classes.where(known, -1), known), ours(g, classes, known))


def test_radius_graph(dgl):
    x, found = torch.rand(9, 3), []
    for library in (mp, dgl):
        graph, distances = library.nn.RadiusGraph(0.9, 1, True)(x, get_distances=True)
        found.append((graph.edges(), distances))
    assert_close(*found)


class Branch(torch.nn.Module):
    def __init__(self, conv, *steps):
        super().__init__()
        self.conv, self.steps = conv, torch.nn.Sequential(*steps)

    def forward(self, g, x, gate=1):
        return self.conv(g, self.steps(x) * gate).tanh()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("groups", [2, 3])
def test_a_reversible_block(dgl, groups):
    found = []
    for library in (mp, dgl):
        torch.manual_seed(0)
        layer = library.nn.GroupRevRes(Branch(library.nn.GraphConv(2, 2, **ALLOW)), groups)
        x, gate = (torch.randn(10, 2 * groups, requires_grad=True) for _ in range(2))
        out = layer(make_graph(library, "plain"), x * 1, gate)  # DGL frees the input,
        values = out.detach().clone()  # and then the output
        out.sin().sum().backward()
        found.append((values, x.grad, gate.grad, {n: p.grad for n, p in layer.named_parameters()}))
    assert_close(*found, **TOLERANCE)


def irreversibly(block, g, x, *args):
    (first, *first_args), (second, *second_args) = zip(
        *(rows.chunk(2, 1) for rows in (x, *args)), strict=True
    )
    first = first + block.gnn_modules[0](g, second, *first_args)
    return torch.cat([first, second + block.gnn_modules[1](g, first, *second_args)], 1)


@pytest.mark.parametrize("used", [[2], [0], [0, 1, 2]], ids=str)
def test_a_reversible_stack_repeats_its_dropout_and_counts_each_batch_once(g, used):
    branch = Branch(nn.SAGEConv(2, 2, "mean"), BatchNorm1d(2), Dropout(0.3))
    stack = torch.nn.ModuleList(nn.GroupRevRes(copy.deepcopy(branch)) for _ in range(3)).double()
    x, found = nodes(g), []
    for call in (nn.GroupRevRes.forward, irreversibly):
        torch.manual_seed(0)
        blocks, outs = copy.deepcopy(stack), [x]
        for block in blocks:
            outs.append(call(block, g, outs[-1]))
        loss, wanted = sum(outs[1 + i].sin().sum() for i in used), [x, *blocks[0].parameters()]
        grads = [torch.autograd.grad(loss, wanted, retain_graph=True) for _ in range(2)]
        found.append((outs, grads, blocks.state_dict(), torch.rand(1)))
    assert_close(*found)


def test_a_reversible_stack_has_higher_derivatives(g):
    branch = Branch(nn.SAGEConv(2, 2, "mean", activation=torch.tanh), Dropout(0.3))
    block, x, found = nn.GroupRevRes(branch).double(), nodes(g), []
    for call in (nn.GroupRevRes.forward, irreversibly):
        torch.manual_seed(0)
        out = x
        for _ in range(3):  # The uses share their weights, and the gate comes from the input.
            out = call(block, g, out, out.cos())
        loss, orders = out.sum(), []
        for order in range(3):
            grads = torch.autograd.grad(loss, [x, *block.parameters()], create_graph=order < 2)
            loss = out.sum() + sum(grad.square().mean() for grad in grads)
            orders.append(grads)
        found.append(orders)
    assert_close(*found)


def test_a_reversible_stack_keeps_one_output_and_sees_edits(g):
    def count():
        return sum(type(x) is torch.Tensor and x.shape == (10, 14) for x in gc.get_objects())

    block, x = nn.GroupRevRes(Branch(nn.SAGEConv(7, 7, "mean"))).double(), nodes(g, 14)
    out = x
    for _ in range(8):
        out = block(g, out)
    assert count() == 3  # x, out and the block's copy of it
    outs = [
        call(block, g, call(block, g, x).mul_(2)) for call in (type(block).forward, irreversibly)
    ]
    assert_close(*(torch.autograd.grad(out.sin().sum(), x) for out in outs))


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"residual": True}], ids=str)
@pytest.mark.parametrize("width", [4, 5])
def test_gat_tells_subclasses_where_its_bias_is(dgl, width, options):
    ours, theirs = (library.nn.GATConv(width, 2, 2, **options) for library in (mp, dgl))
    older = copy.deepcopy(ours)
    del older.has_linear_res, older.has_explicit_bias
    for layer in ours, pickle.loads(pickle.dumps(older)):
        assert layer.has_linear_res == theirs.has_linear_res
        assert layer.has_explicit_bias == theirs.has_explicit_bias


def test_egat_takes_a_block_and_no_bias():
    block, layer = make_graph(mp, "block"), nn.EGATConv(4, 2, 3, 2, 2, bias=False).double()
    x, e = nodes(block), edges(block, 2)
    with pytest.raises(DGLError, match="set_allow_zero_in_degree"):
        layer(block, x, e)
    layer.set_allow_zero_in_degree(True)
    assert_close(layer(block, x, e), layer(block, (x, x[:7]), e))


def test_dgn_needs_no_eigenvectors_for_plain_aggregators(g):
    args, x = (4, 4, ["mean"], ["identity"], 1.0), torch.randn(10, 4)
    assert_close(*(Case(name, args).build(mp)(g, x) for name in ("DGNConv", "PNAConv")))


def test_dense_chebyshev_finds_the_largest_eigenvalue():
    layer, x, triangle = nn.DenseChebConv(4, 2, 3), torch.randn(3, 4), 1 - torch.eye(3)
    assert_close(layer(triangle, x), layer(triangle, x, [1.5]))


@pytest.mark.parametrize("layer", [nn.DenseGraphConv(4, 3), nn.DenseSAGEConv(4, 3)], ids=type)
def test_dense_layers_take_a_batch(layer, g):
    adj, x, layer = torch.stack([matrix(g), matrix(g).T]), leaf(2, 10, 4), layer.double()
    assert_close(layer(adj, x), torch.stack(list(map(layer, adj, x))))


def test_twirls_unfolds_again_only_for_other_input(g):
    layer, x, calls = nn.TWIRLSConv(4, 3, 5, 2, num_mlp_before=0), torch.randn(10, 4), []
    fresh = copy.deepcopy(layer)
    layer.unfolding.register_forward_hook(lambda *_: calls.append(1))
    with torch.inference_mode():
        layer(g, x)
    layer(g, x.clone()).sum().backward()
    assert len(calls) == 1
    for graph, factor in ((g, 2), (g.reverse(), 1)):
        assert_close(layer(graph, x.mul_(factor)), copy.deepcopy(fresh)(graph, x))


def test_twirls_scales_the_columns_that_it_unfolds(g):
    layer = nn.TWIRLSConv(4, 3, 5, 2, num_mlp_before=0, attention=True, use_eta=True)
    layer(g, torch.randn(10, 4)).square().sum().backward()
    assert layer.unfolding.etas.grad.count_nonzero() == 4


def test_a_node_that_may_attend_to_none_gets_zeros():
    hidden = torch.tensor([[[False, True], [True, True]]])
    out = nn.BiasedMHA(4, 2, bias=False).eval()(torch.randn(1, 2, 4), None, hidden)
    assert out[0, 0].all() and not out[0, 1].any()


def test_set_transformers_drop_attention_and_keep_an_empty_graphs_place(g):
    layer, x = nn.SetTransformerDecoder(4, 2, 2, 5, 0, 2, dropouta=0.5), torch.randn(10, 4)
    assert not layer(g, x).equal(layer(g, x))
    out = layer.eval()(mp.batch([mp.graph(([], [])), g]), x)
    assert out.isfinite().all()
    assert_close(out[1:], layer(g, x))


def test_a_hooked_projection_is_called():
    layer, inputs = nn.TransR(3, 2, 4), (torch.randn(5, 4), ones(5, 4), torch.randint(3, (5,)))
    layer.rel_emb.weight.data.zero_()
    expected = 2 * layer(*inputs)
    layer.rel_project.register_forward_hook(lambda _, __, out: 2 * out)
    assert_close(layer(*inputs), expected)


def test_an_empty_edge_function_is_the_identity():
    g = make_graph(mp, "bipartite")
    inputs, functions = (g, pair(g), edges(g, 12)), (torch.nn.Sequential(), torch.nn.Identity())
    assert_close(*(nn.NNConv(4, 3, function)(*inputs) for function in functions))


IDS = torch.arange(3)
PNA = 4, 4, ["mean"], ["attenuation"], 1.0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: nn.GraphConv(4, 2, weight=False)(g, x, [1.0]), "weight must be a dense"),
        (lambda g, x: nn.GraphConv(4, 2, weight=False)(g, x, ones(())), "weight must be a matrix"),
        (lambda g, x: nn.AGNNConv()(g, x[:, 0]), "rows of floats"),
        (lambda g, x: nn.AGNNConv()(g, (x, x[:, :2])), "width 4"),
        (lambda g, x: nn.GMMConv(4, 2, 2, 2, "min"), "aggregator_type must be one of"),
        (lambda g, x: nn.GMMConv(4, 2, 2, 2)(g, x, x), "pseudo needs rows of width 2"),
        (lambda g, x: nn.GCN2Conv(4, 0), "layer must be at least 1"),
        (lambda g, x: nn.GCN2Conv(4, 1)(g, x, x[:1]), "feat_0 needs a row for each of the 3"),
        (lambda g, x: nn.EGATConv(4, 2, 2, 2, 2)(g, x, x), "efeats has shape"),
        (lambda g, x: nn.EdgeGATConv(4, 4, 2, 2)(g, x, x[:2]), "edge_feat needs a row"),
        (lambda g, x: nn.PNAConv(*PNA, num_towers=3), "num_towers must divide in_size"),
        (lambda g, x: nn.PNAConv(4, 4, ["dir1-av"], *PNA[3:]), "aggregators must be one of"),
        (lambda g, x: nn.PNAConv(4, 4, "mean", *PNA[3:]), "aggregators must be a list"),
        (lambda g, x: nn.PNAConv(*PNA[:4], 0), "delta must be positive"),
        (lambda g, x: nn.PNAConv(*PNA, edge_feat_size=2)(g, x), "needs edge_feat"),
        (lambda g, x: nn.DGNConv(4, 4, ["dir2-dx"], *PNA[3:])(g, x), "needs eig_vec"),
        (lambda g, x: nn.DGNConv(4, 4, ["dir2-dx"], *PNA[3:])(g, x, None, x[:, :1]), "too few"),
        (lambda g, x: nn.DenseGraphConv(4, 2, "left"), "norm must be one of"),
        (lambda g, x: nn.DenseGraphConv(4, 2)(g, x), "adj must be a dense tensor"),
        (lambda g, x: nn.DenseGraphConv(4, 2)(x, x), "a column for each row of feat"),
        (lambda g, x: nn.DenseSAGEConv(4, 2)(ones(2, 3), x), r"feat must be \[2, 4\]"),
        (lambda g, x: nn.DenseChebConv(4, 2, 2)(ones(3, 3), x, 0), "lambda_max must be positive"),
        (lambda g, x: nn.TWIRLSConv(4, 2, 2, 2, norm="group"), "norm must be one of"),
        (lambda g, x: nn.TWIRLSUnfoldingAndAttention(4, 0, -1, 2), "lam must be at least 0"),
        (lambda g, x: nn.GroupRevRes(nn.GINConv(), 1), "groups must be at least 2"),
        (lambda g, x: nn.GroupRevRes(nn.GINConv(), 3)(g, x), "must split into 3 groups"),
        (lambda g, x: nn.GroupRevRes(nn.GINConv(Linear(2, 1)))(g, x), "must keep the shape"),
        (lambda g, x: nn.LabelPropagation(1, 0.5, "col"), "norm_type must be one of"),
        (lambda g, x: nn.LabelPropagation(1, 0.5)(g, IDS - 1), "known labels .* found -1"),
        (lambda g, x: nn.LabelPropagation(1, 0.5)(g, x[:, 0]), "labels must be integers"),
        (lambda g, x: nn.LabelPropagation(1, 0.5)(g, IDS, [3]), "3"),
        (lambda g, x: nn.WeightBasis(4, 2, 3), "shape must be a tuple"),
        (lambda g, x: nn.EdgePredictor("sum"), "op must be one of"),
        (lambda g, x: nn.EdgePredictor("dot")(x, x[:2]), "do not broadcast"),
        (lambda g, x: nn.EdgePredictor("cat", 3, 1)(x, x), "must be in_feats wide"),
        (lambda g, x: nn.TransE(2, 4)(x, x, IDS), "rels .* below 2, but found 2"),
        (lambda g, x: nn.TransR(3, 2, 5)(x, x, IDS), r"h_head must be \[triples, 5\]"),
        (lambda g, x: nn.SetTransformerEncoder(4, 1, 1, 1, 1, "isab"), "needs m"),
        (lambda g, x: nn.SetTransformerDecoder(5, 1, 1, 1, 1, 2)(g, x), r"must be \[nodes, 5\]"),
        (lambda g, x: nn.BiasedMHA(4, 3), "num_heads must divide feat_size"),
        (lambda g, x: nn.BiasedMHA(4, 2)(x[None], ones(1, 2, 3, 3)), "attn_bias must be"),
        (lambda g, x: nn.GraphormerLayer(4, 2, 2)(x), r"must be \[batch, nodes, 4\]"),
        (lambda g, x: nn.EGTLayer(4, 1, 2, 0)(x[None], ones(1, 3, 3, 1), IDS > 0), "not bool"),
        (lambda g, x: nn.DegreeEncoder(3, 4)(IDS[None]), r"must be \[2, batch, nodes\]"),
        (lambda g, x: nn.SpatialEncoder(3)(x), "dist must be integers"),
        (lambda g, x: nn.PathEncoder(2, 4)(IDS[None, None], x), "path_data must be"),
        (lambda g, x: nn.SpatialEncoder3d(2, 1, 2)(x[None], IDS[None]), "node_type .* found 2"),
        (lambda g, x: nn.LapPosEncoder("MLP", 1, 4, 4), "model_type must be one of"),
        (lambda g, x: nn.LapPosEncoder("DeepSet", 1, 4, 4)(x, x[:2]), "eigvecs must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(mp.graph(([0, 1, 2], [1, 2, 0])), ones(3, 4))
