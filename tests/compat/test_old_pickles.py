"""What an old DGL pickled computes what it did, is refused by name, or warns that it may not."""

import copy
import os
import pickle
import warnings
from pathlib import Path

import pytest
import torch
from torch.nn import Identity, Linear, Parameter
from torch.testing import assert_close

import mpkernels as mp

EDGES = [0, 2, 1], [1, 1, 0]  # Node 2 has no in-edges.
X = torch.arange(9.0).view(3, 3).sin()


@pytest.fixture
def stored():
    folder = Path(os.environ.get("MPKERNELS_DATA", "absent"), "dgl-files/pickles")
    if not folder.is_dir():
        pytest.skip("MPKERNELS_DATA holds no dgl-files/pickles")
    return folder


def unpickled(layer, *lacking):
    """The layer as a pickle of DGL's restores it, without some attributes."""
    for name in lacking:
        delattr(layer, name)
    restored = object.__new__(type(layer))
    restored.__setstate__(copy.deepcopy(vars(layer)))
    return restored


@pytest.mark.parametrize("release", ["0.6.1", "0.9.1", "1.0.1"])
def test_a_stored_graph(release, stored, alias):
    g = pickle.loads((stored / f"graph-{release}.pkl").read_bytes())
    assert tuple(ids.tolist() for ids in g.edges()) == EDGES
    assert g.ndata["x"].flatten().tolist() == [5, 6, 7]


def test_a_stored_layer(stored, alias):
    layer, x, want = torch.load(stored / "SAGEConv-0.9.1.pt", weights_only=False)
    assert_close(layer(mp.add_self_loop(mp.graph(EDGES)), x), want)


def test_a_graph_of_dgl_0_6(dgl, aliased, monkeypatch):
    states = dgl.heterograph_index.HeteroPickleStates
    whole = states.__getstate__
    monkeypatch.setattr(states, "__getstate__", lambda self: (0, *whole(self)[1:]))
    pickled = pickle.dumps(dgl.graph(EDGES))
    with aliased():
        assert tuple(ids.tolist() for ids in pickle.loads(pickled).edges()) == EDGES


@pytest.mark.parametrize("start", [b"cdgl.graph\nDGLGraph\n", b"cdgl.graph_index\nGraphIndex\n"])
def test_a_graph_of_dgl_0_4_is_too_old(start, alias):
    with pytest.raises(mp.DGLError, match=r"too old\. Only DGL 0\.4 can convert it"):
        pickle.loads(start)


@pytest.mark.parametrize("out_feats", [2, 4])
@pytest.mark.parametrize("aggregator", ["mean", "gcn", "pool", "lstm"])
@pytest.mark.parametrize("release", ["0.5", "0.9"])
def test_sage_keeps_its_bias(release, aggregator, out_feats):
    g, layer = mp.graph(EDGES), mp.nn.SAGEConv(3, out_feats, aggregator, bias=False)
    want, (first, second) = layer(g, X), torch.randn(2, out_feats)
    vars(layer).pop("bias", None)
    layer._modules["fc_neigh"] = layer._modules.pop("fc_neigh")  # It came after fc_self.
    if release == "0.9":
        layer.bias = Parameter(first + second)
    elif aggregator == "gcn":
        layer.fc_neigh.bias = Parameter(first + second)
    else:
        layer.fc_self.bias, layer.fc_neigh.bias = Parameter(first), Parameter(second)
    restored = unpickled(layer)
    assert_close(restored(g, X), want + first + second)
    mp.nn.SAGEConv(3, out_feats, aggregator).load_state_dict(restored.state_dict())


def test_a_later_sage_keeps_the_biases_that_its_user_added():
    layer = mp.nn.SAGEConv(3, 2, "mean")
    layer.bias, layer.fc_neigh = Parameter(torch.ones(2)), Linear(3, 2)
    assert_close(unpickled(layer).state_dict(), layer.state_dict())


@pytest.mark.parametrize(
    ("make", "lacking"),
    [
        (lambda: mp.nn.GraphConv(3, 2, allow_zero_in_degree=True), ["_allow_zero_in_degree"]),
        (lambda: mp.nn.GATConv(3, 2, 2, allow_zero_in_degree=True), ["bias"]),
        (lambda: mp.nn.GINConv(Linear(3, 2)), ["activation"]),
    ],
)
def test_a_layer_without_later_attributes(make, lacking):
    g, layer = mp.graph(EDGES), make()
    want = layer(g, X)
    assert_close(unpickled(layer, *lacking)(g, X), want)


def test_a_residual_of_one_head():
    g, layer = mp.graph(EDGES), mp.nn.GATConv(3, 3, 2, allow_zero_in_degree=True)
    want, layer.res_fc = layer(g, X) + X[:, None], Identity()
    assert_close(unpickled(layer)(g, X), want)


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("ChebConv", "linear"),
        ("DotGatConv", "_num_heads"),
        ("EdgeConv", "_allow_zero_in_degree"),
        ("RelGraphConv", "linear_r"),
    ],
)
def test_a_rewritten_layer_is_refused(name, lacking):
    subclass = type("Mine", (getattr(mp.nn, name),), {})
    with pytest.raises(mp.DGLError, match=f"this {name} was pickled by a DGL before"):
        unpickled(subclass(3, 2, 1), lacking)


def test_a_change_that_leaves_no_trace_warns_only_for_dgls_pickles(alias):
    with pytest.warns(UserWarning, match=r"DotGatConv .* DGL 0\.6 scaled the attention"):
        layer = unpickled(mp.nn.DotGatConv(3, 2, 2))
    with warnings.catch_warnings(action="error"):
        again = pickle.loads(pickle.dumps(copy.deepcopy(layer)))
    assert vars(again).keys() == vars(layer).keys()
