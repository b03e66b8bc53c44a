"""Augmentations, encoders and diffusions, where they go beyond DGL's or differ from them."""

import math
import pickle

import numpy as np
import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import build
from tests.graphs.twins import assert_same, assert_same_graph

DIFFUSIONS = {
    "PPR": lambda lib, **options: lib.PPR(0.3, **options),
    "HeatKernel": lambda lib, **options: lib.HeatKernel(1.5, **options),
    "GDC": lambda lib, **options: lib.GDC([0.5, 0.3, 0.2, 0.1], **options),
}


def weighted(lib, **options):
    """A simple graph in which every node has in-edges, and no two weights tie."""
    generator = torch.Generator().manual_seed(0)
    nodes = torch.arange(12)
    g = lib.graph((nodes.repeat(3), torch.cat([nodes.roll(i) for i in (1, 3, 7)])), **options)
    g.edata["w"] = torch.rand(36, generator=generator) / 3
    g.ndata["feat"] = torch.randn(12, 4, generator=generator)
    return g


@pytest.mark.parametrize("options", [{}, {"avg_degree": 2}, {"avg_degree": 13}, {"eps": 0.02}])
@pytest.mark.parametrize("name", DIFFUSIONS)
def test_diffused_edges_are_dgls(dgl, name, options):
    idtype = torch.int32 if options else torch.int64
    results = [DIFFUSIONS[name](lib, **options)(weighted(lib, idtype=idtype)) for lib in (mp, dgl)]
    assert_same_graph(*results)


@pytest.mark.parametrize("eweight_name", [None, "w", "missing"])
@pytest.mark.parametrize("op", ["raw", "rw", "gcn", "ppr"])
def test_diffused_features_are_dgls(dgl, op, eweight_name):
    options = 3, "feat", "out", eweight_name, op, 0.3
    assert_same_graph(*[lib.SIGNDiffusion(*options)(weighted(lib)) for lib in (mp, dgl)])


def test_encoders_are_dgls(dgl):
    def encoded(lib):
        g = lib.add_reverse_edges(weighted(lib))
        np.random.seed(0)
        g = lib.Compose([lib.RandomWalkPE(4, "walk"), lib.SVDPE(13, padding=True)])(g)
        g = lib.LapPE(11, eigval_name="values")(g)
        g.ndata["PE"] = g.ndata["PE"] @ g.ndata["PE"].T  # the same for any signs and bases
        return g

    ours, theirs = encoded(mp), encoded(dgl)
    vectors, _ = ours.ndata.pop("PE"), theirs.ndata.pop("PE")
    assert_same_graph(ours, theirs)
    torch.testing.assert_close(vectors, torch.eye(12) - 1 / 12)


@pytest.mark.parametrize("name", DIFFUSIONS)
def test_parallel_edges_add_up_and_weights_get_gradients(name, device):
    def diffused(weights, src, dst):
        g = mp.graph((src, dst), device=device)
        g.edata["w"] = weights
        return DIFFUSIONS[name](mp)(mp.GCNNorm()(g)).edata["w"]

    weights = torch.tensor([0.1, 0.2, 0.3, 0.4], dtype=torch.float64, device=device)
    merged = torch.cat([weights[:2].sum(0, True), weights[2:]])
    ends = [0, 0, 1, 2], [1, 1, 0, 0]
    assert_same(diffused(weights, *ends), diffused(merged, [0, 1, 2], [1, 0, 0]))
    assert torch.autograd.gradcheck(diffused, (weights.requires_grad_(), *ends), fast_mode=True)


@pytest.mark.parametrize("name", DIFFUSIONS)
def test_an_empty_graph_diffuses(name):
    assert DIFFUSIONS[name](mp)(build("empty", mp)).edata["w"].shape == (0,)


def test_heat_follows_unequal_weights_on_edges_that_go_both_ways():
    g = mp.graph(([0, 1], [1, 0]))
    g.edata["w"] = torch.tensor([4.0, 1.0])
    want = torch.tensor([math.cosh(2), math.sinh(2) / 2, 2 * math.sinh(2), math.cosh(2)]) / math.e
    assert_same(mp.HeatKernel(1)(g).edata["w"], want)


def test_a_weighted_mean_over_no_edges_is_zero():
    g = mp.graph(([0], [1]))
    g.ndata["feat"], g.edata["w"] = torch.tensor([[2.0], [3.0]]), torch.tensor([4.0])
    mp.SIGNDiffusion(1, eweight_name="w", diffuse_op="rw")(g)
    assert g.ndata["out_feat_1"].tolist() == [[0], [2]]


def test_masking_leaves_the_old_tensor_whole():
    g = build("homogeneous", mp)
    old = g.ndata["h"]
    assert not mp.FeatMask(1, ["h"])(g).ndata["h"].any()
    assert old.all()


def test_a_levi_graph_keeps_nodes_that_have_no_edges():
    g = build("homogeneous", mp)
    assert mp.ToLevi()(g).nodes["node"].data["h"] is g.ndata["h"]
    assert mp.ToLevi()(g).num_nodes("node") == 4


def test_a_metapath_may_name_its_edge_types():
    g = mp.AddMetaPaths({"likes": ["follows", "plays"]}, False)(build("hetero", mp))
    assert g.canonical_etypes == [("user", "likes", "game")]


def test_objects_pickle():
    transform = mp.Compose([mp.GCNNorm(), mp.PPR(), mp.SIGNDiffusion(2, diffuse_op="ppr")])
    assert_same_graph(pickle.loads(pickle.dumps(transform))(weighted(mp)), transform(weighted(mp)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: mp.FeatMask(2), "from 0 to 1"),
        (lambda g: mp.FeatMask(1, ["feat"], ["w"])(g), "no columns to mask"),
        (lambda g: mp.FeatMask(1, ["feat", "x"])(g), "no node field 'x'"),
        (lambda g: mp.AddEdge(-1), "not negative"),
        (lambda g: mp.AddEdge(1e12)(g), "new edges must number"),
        (lambda g: mp.AddMetaPaths([["_E"]]), "must map names"),
        (lambda g: mp.AddMetaPaths({}, False), "no edge type would be left"),
        (lambda g: mp.AddMetaPaths({"_E": ["_E"]})(g), "has already"),
        (lambda g: mp.ToLevi()(build("hetero", mp)), "needs a homogeneous graph"),
        (lambda g: mp.PPR(avg_degree=0), "at least 1"),
        (lambda g: mp.PPR(0.5)(mp.graph(([0, 0], [0, 0]))), "no finite result"),
        (lambda g: mp.HeatKernel(math.inf)(g), "no finite result"),
        (lambda g: mp.PPR()(mp.graph(([], []), num_nodes=10**6)), "GiB of memory"),
        (lambda g: mp.GDC([]), "at least one number"),
        (lambda g: mp.GDC(0.5), "list of numbers"),
        (lambda g: mp.SIGNDiffusion(2, diffuse_op="heat"), "diffuse_op must be one of"),
        (lambda g: mp.SIGNDiffusion(2, "x")(g), "no node field 'x'"),
        (lambda g: mp.GCNNorm()(None), "Expected an mpkernels graph"),
        (lambda g: mp.LapPE(0)(g), "at least 1"),
    ],
)
def test_bad_input_changes_nothing(call, cause):
    g = weighted(mp)
    with pytest.raises(mp.DGLError, match=cause):
        call(g)
    assert_same_graph(g, weighted(mp))
