"""The explainers beside DGL's, and against the truth where DGL's are wrong."""

import types

import numpy as np
import pytest
import torch
from torch.nn import Linear
from torch.testing import assert_close

import mpkernels as mp
from mpkernels import DGLError, nn

ONE_WAY = [0, 1, 2, 3, 4, 5, 1, 2], [1, 2, 3, 4, 5, 6, 3, 6]
BOTH_WAYS = ONE_WAY[0] + ONE_WAY[1], ONE_WAY[1] + ONE_WAY[0]
BUYS = [0, 1, 1, 2, 3], [0, 0, 1, 2, 2]
SHOP = {("user", "buys", "item"): BUYS, ("item", "sold", "user"): BUYS[::-1]}
each_kind = pytest.mark.parametrize("hetero", ["", "Hetero"])


class Model(torch.nn.Module):
    """One weighted sum over neighbours, for each explainer's way to call it, in either library."""

    def __init__(self, of_graph):
        super().__init__()
        self.of_graph, self.mix, self.classify = of_graph, Linear(3, 4), Linear(4, 3)

    def forward(self, graph, feat, eweight=None, embed=False, edge_weight=None, shift=0):
        weights, is_plain = eweight if edge_weight is None else edge_weight, graph.is_homogeneous
        given = {"_N": feat + shift} if is_plain else feat
        h = dict(given)
        for etype in graph.canonical_etypes:
            src, dst = graph.edges(etype=etype)
            weight = 1 if weights is None else (weights if is_plain else weights[etype])[:, None]
            h[etype[2]] = h[etype[2]].index_add(0, dst, given[etype[0]][src] * weight)
        h = {ntype: self.mix(rows).tanh() for ntype, rows in h.items()}
        if self.of_graph and not embed:
            return self.classify(sum(rows.sum(0, keepdim=True) for rows in h.values()))
        out = h if embed else {ntype: self.classify(rows) for ntype, rows in h.items()}
        return out["_N"] if is_plain else out


def setting(library, hetero, of_graph):
    torch.manual_seed(0)
    g = library.heterograph(SHOP) if hetero else library.graph(BOTH_WAYS)
    feat = {ntype: torch.randn(g.num_nodes(ntype), 3) for ntype in g.ntypes}
    return Model(of_graph), g, feat if hetero else feat["_N"]


def structure(g):
    edges = [g.edges(etype=etype) for etype in g.canonical_etypes]
    return edges, g.ndata[mp.NID], g.edata[mp.EID]


@each_kind
def test_gnn_explainer(dgl, hetero):
    found = []
    for library in (mp, dgl):
        model, g, feat = setting(library, hetero, False)
        options = {"alpha1": 0.1, "beta2": 0.3, "log": False}
        explainer = getattr(library.nn, f"{hetero}GNNExplainer")(model, 1, 0.1, 4, **options)
        node, kwargs = (("user", 1), {}) if hetero else ((3,), {"shift": torch.randn(7, 3)})
        new_id, subgraph, *masks = explainer.explain_node(*node, g, feat, **kwargs)
        model.of_graph = True
        found.append((new_id, structure(subgraph), masks, explainer.explain_graph(g, feat)))
        assert library is dgl or all(p.grad is None and p.requires_grad for p in model.parameters())
    assert_close(*found)


def test_gnn_explainer_counts_its_steps_and_takes_features_with_a_history(capsys):
    model, g, feat = setting(mp, "", True)
    feat = feat.requires_grad_().exp()
    with torch.no_grad():
        nn.GNNExplainer(model, 1, num_epochs=2).explain_graph(g, feat)
    assert capsys.readouterr().err.endswith("2/2\n")


def test_a_single_logit_is_one_of_two_classes():
    masks = []
    for columns in (1, 2):
        model, g, feat = setting(mp, "", True)
        model.classify.register_forward_hook(
            lambda _, __, out, start=2 - columns: (out[:, :2] * torch.arange(2))[:, start:]
        )
        masks.append(nn.GNNExplainer(model, 1, 0.1, 3, log=False).explain_graph(g, feat))
    assert_close(*masks)


@each_kind
def test_pg_explainer(dgl, hetero):
    found = []
    for library in (mp, dgl):
        model, g, feat = setting(library, hetero, True)
        kind = getattr(library.nn, f"{hetero}PGExplainer")
        explainer = kind(model, 4, coff_connect=0.5, sample_bias=0.1)
        of_graph = explainer.train_step(g, feat, 2.0), explainer.explain_graph(g, feat)
        model.of_graph, explainer = False, kind(model, 4, 1, explain_graph=False)
        # DGL reads the wrong row for a node of any but the first type, and draws in another order.
        loss = explainer.train_step_node({"item": [2]} if hetero else [3, 0], g, feat, 2.0)
        nodes = {"item": [2, 0]} if hetero else torch.tensor([3, 0])
        probs, mask, batch, ids = explainer.explain_node(nodes, g, feat)
        found.append((of_graph, loss, probs, mask, structure(batch), ids, explainer.state_dict()))
        assert library is dgl or not any(g.nodes[ntype].data for ntype in g.ntypes)
    assert_close(*found)


def test_pg_explainer_learns_from_the_prediction_and_takes_one_way_edges():
    model, _, feat = setting(mp, "", True)
    explainer = nn.PGExplainer(model, 4, coff_budget=0, coff_connect=0)
    explainer.train_step(mp.graph(ONE_WAY), feat, 1.0).backward()
    assert all(p.grad.any() for p in explainer.parameters())
    assert all(p.grad is None and p.requires_grad for p in model.parameters())


def test_pg_explainer_reads_the_embedding_of_the_node_itself():
    model, g, feat = setting(mp, "Hetero", False)
    explainer, seen = nn.HeteroPGExplainer(model, 4, 1, explain_graph=False), []
    explainer.elayers.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    explainer.explain_node({"user": [1]}, g, feat)
    assert_close(seen[0][:, 8:], model(g, feat, embed=True)["user"][1].expand(4, 4))


@pytest.fixture
def old_numpy(dgl, monkeypatch):
    """DGL's SubgraphX calls ``int`` on an array of one dimension, which NumPy no longer allows."""
    numpy = types.SimpleNamespace(random=np.random, where=np.flatnonzero)
    monkeypatch.setattr(dgl.nn.pytorch.explain.subgraphx, "np", numpy)


@pytest.mark.parametrize("high2low", [True, False])
def test_subgraph_x_searches_as_dgls(dgl, old_numpy, high2low):
    found = []
    for library in (mp, dgl):  # With one hop, a Shapley value has no sampling error.
        model, g, feat = setting(library, "", True)
        explainer = library.nn.SubgraphX(model, 1, 2.0, high2low, 3, 4, shapley_steps=1)
        found.append(explainer.explain_graph(g, feat, 1))
    assert_close(*found)


@each_kind
def test_shapley_values(hetero):
    model, g, feat = setting(mp, hetero, True)
    explainer = getattr(nn, f"{hetero}SubgraphX")(model, 2, num_rollouts=1, shapley_steps=1)
    best = explainer.explain_graph(g, feat, 1)
    subgraph = mp.to_homogeneous(g.subgraph(best))
    assert 0 < subgraph.num_nodes() <= 3
    assert sum(map(len, mp.bfs_nodes_generator(subgraph, 0))) == subgraph.num_nodes()

    def chance(*absent):  # User 0 is node 3, and has only item 0 beside it, as node 0 has node 1.
        rows = torch.cat(list(feat.values())) if hetero else feat.clone()
        rows[list(absent)] = 0
        masked = dict(zip(feat, rows.split([3, 4]), strict=True)) if hetero else rows
        return model(g, masked).softmax(1)[0, 1].item()

    own, other = (3, 0) if hetero else (0, 1)
    gains = chance() - chance(own), chance(other) - chance(own, other)
    explainer.shapley_steps = 1000
    value = explainer.shapley({"user": [0]} if hetero else torch.tensor([0]))
    assert value == pytest.approx(sum(gains) / 2, abs=0.06 * abs(gains[0] - gains[1]))


def test_hetero_subgraph_x_scores_as_dgls_but_for_its_sign(dgl, old_numpy):
    """DGL swaps the two coalitions, and so finds the subgraph that speaks against the class."""
    scores = []
    for library in (mp, dgl):
        model, g, feat = setting(library, "Hetero", True)
        explainer = library.nn.HeteroSubgraphX(model, 1, 1, True, 1, 1, 6, 1)
        explainer.explain_graph(g, feat, 1)
        scores.append(explainer.shapley({"user": torch.tensor([1]), "item": torch.tensor([0, 1])}))
    assert scores[0] == pytest.approx(-scores[1], abs=1e-6) and scores[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, g, x: nn.GNNExplainer(len, 1), "model must be a torch module"),
        (lambda m, g, x: nn.GNNExplainer(m, 1).explain_graph(g, x[:2]), "a row for each of the 7"),
        (lambda m, g, x: nn.GNNExplainer(m, 1).explain_node([0, 1], g, x), "must be one node"),
        (lambda m, g, x: nn.GNNExplainer(m, 1).explain_node(1, g, x), "output needs a row"),
        (lambda m, g, x: nn.HeteroGNNExplainer(m, 1).explain_graph(g, x), "must be a dictionary"),
        (lambda m, g, x: nn.PGExplainer(m, 5).explain_graph(g, x), "rows of width 5"),
        (lambda m, g, x: nn.PGExplainer(m, 4).explain_node(0, g, x), "explain_graph=False"),
        (lambda m, g, x: nn.PGExplainer(m, 4).train_step(g, x, 0), "temperature must be positive"),
        (lambda m, g, x: nn.PGExplainer(m, 4, 1, False).explain_node([], g, x), "one or more"),
        (lambda m, g, x: nn.SubgraphX(m, 1, node_min=7).explain_graph(g, x, 0), "more than"),
        (lambda m, g, x: nn.SubgraphX(m, 1).explain_graph(g, x, 3), "must be below 3"),
        (lambda m, g, x: nn.SubgraphX(m, 1).explain_graph(mp.heterograph(SHOP), x, 0), "homogen"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(*setting(mp, "", True))
