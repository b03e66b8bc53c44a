"""Sampling by tag and by former edge type, and straight into a block."""

import inspect

import pytest
import torch
from scipy.stats import chi2_contingency

import mpkernels as mp
from mpkernels.sampling import sample_etype_neighbors, sample_neighbors_biased
from tests.sampling.cases import assert_distributed_as, contents, hetero, homogeneous

NAMES = "sample_labors sample_etype_neighbors sample_neighbors_biased sample_neighbors_fused"
OFFSETS = [0, 20, 20, 45, 60]


@pytest.mark.parametrize("name", NAMES.split())
def test_signatures(dgl, name):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(call).parameters.values()]
        for call in (getattr(mp.sampling, name), getattr(dgl.sampling, name))
    )
    assert ours == theirs


def star(lib):
    """Node 0 has in-edges from the tags 0, 0, 0, 1, 2, 2, and tag 3 has none."""
    g = lib.graph(([1, 2, 3, 4, 5, 6], [0] * 6))
    g = lib.sort_csc_by_tag(g, torch.tensor([0, 0, 0, 0, 1, 2, 2]))
    g.ndata["_TAG_OFFSET"] = torch.tensor([[0, 3, 4, 6, 6]] + [[0] * 5] * 6)
    g.create_formats_()
    return g


@pytest.mark.parametrize(("fanout", "replace"), [(2, False), (4, False), (2, True)])
def test_tags_are_drawn_as_in_dgl(dgl, fanout, replace):
    def outcomes(lib):
        seeds, bias = torch.zeros(4000, dtype=torch.int64), [0.5, 3.0, 1.0, 9.0]
        g = lib.sampling.sample_neighbors_biased(star(lib), seeds, fanout, bias, replace=replace)
        return (4 ** g.edata["_ID"].view(-1, fanout)).sum(1).bincount(minlength=4**6)

    dgl.seed(0)
    counts = torch.stack([outcomes(mp), outcomes(dgl)])
    assert counts[0].bool().equal(counts[1].bool())
    assert chi2_contingency(counts[:, counts[0] > 0]).pvalue > 1e-4


@pytest.mark.parametrize(("edge_dir", "sort"), [("in", "csc"), ("out", "csr")])
@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("is_bipartite", [False, True])
def test_a_sorted_graph_gives_the_edges_that_dgls_does(dgl, is_bipartite, idtype, edge_dir, sort):
    def run(lib):
        g = hetero(lib, idtype)["buys"] if is_bipartite else homogeneous(lib, idtype)
        count = g.num_src_nodes() if edge_dir == "in" else g.num_dst_nodes()
        g = getattr(lib, f"sort_{sort}_by_tag")(g, torch.arange(count, dtype=idtype) % 3)
        seeds = torch.tensor([3, 0, 4], dtype=idtype)
        found = lib.sampling.sample_neighbors_biased(g, seeds, 50, [1.0, 0.0, 2.0], edge_dir)
        return sorted(torch.stack([*found.edges(), found.edata["score"]], 1).tolist())

    assert run(mp) == run(dgl)


def test_biases_of_zero_and_of_any_size():
    def drawn(fanout, bias, count=1):
        g = sample_neighbors_biased(star(mp), [0] * count, fanout, bias, copy_edata=False)
        return g.edata[mp.EID].tolist()

    assert_distributed_as(drawn(1, [1e308, 0, 5e307, 1], 3000), [2, 2, 2, 0, 1, 1])
    assert drawn(5, [0, 1, 1, 1]) == drawn(-1, [0, 1, 1, 1]) == [3, 4, 5]
    assert drawn(2, [0, 0, 0, 1]) == drawn(2, [0, 0, 0, 0]) == drawn(0, [1] * 4) == []
    assert sorted(drawn(5, [1, 1e-300, 1e-150, 1])) == [0, 1, 2, 4, 5]


@pytest.mark.parametrize(
    ("offsets", "bias", "message"),
    [
        ([0, 3, 4, 6, 6], [1, 1], "for a bias of 2 tags"),
        ([0, 3, 4, 6, 6], [1, -1, 1, 1], "finite and at least 0"),
        ([0, 3, 4, 6, 6], [1, torch.nan, 1, 1], "finite and at least 0"),
        ([0, 3, 4, 6, 6], "high", "a number for each tag"),
        ([0, 3, 4, 6, 7], [1] * 4, "does not fit the edges of node 0"),
        ([0, 2**32 + 3, 4, 6, 6], [1] * 4, "does not fit the edges of node 0"),
        ([-1, 3, 4, 6, 6], [1] * 4, "does not fit the edges of node 0"),
        (None, [1] * 4, "no node field '_TAG_OFFSET': sort_csc_by_tag"),
    ],
)
def test_bad_tags(offsets, bias, message):
    g = star(mp)
    if offsets:
        g.ndata["_TAG_OFFSET"][0] = torch.tensor(offsets)
    else:
        del g.ndata["_TAG_OFFSET"]
    with pytest.raises(mp.DGLError, match=message):
        sample_neighbors_biased(g, [1, 0], 2, bias)


def test_offsets_that_fit_the_other_direction_too_are_refused():
    g = mp.sort_csr_by_tag(mp.graph(([0, 0, 1, 2], [1, 2, 0, 0])), [0, 1, 0])
    with pytest.raises(mp.DGLError, match="the in-edges are not sorted by tag"):
        sample_neighbors_biased(g, [0], 1, [0, 1])


@pytest.mark.parametrize("edge_dir", ["in", "out"])
@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("prob", [None, "w", "kept"])
def test_each_type_gives_as_many_as_in_dgl(dgl, prob, replace, idtype, edge_dir):
    def counts(lib):
        g = homogeneous(lib, idtype)
        weights = prob and [g.edata[prob][a:b] for a, b in zip(OFFSETS, OFFSETS[1:])]  # noqa: B905, RUF007
        fanout = torch.tensor([1, 3, 2, 0], dtype=torch.int64)
        found = lib.sampling.sample_etype_neighbors(
            g, g.nodes(), OFFSETS, fanout, edge_dir, weights, replace
        )
        ids = found.edata["_ID"]
        torch.testing.assert_close(found.edges(), g.find_edges(ids))
        assert replace or len(ids.unique()) == len(ids)
        assert not prob or found.edata[prob].all()
        types = torch.bucketize(ids, torch.tensor(OFFSETS[1:]), right=True)
        return sorted(zip(found.edges()[edge_dir == "in"].tolist(), types.tolist(), strict=True))

    assert counts(mp) == counts(dgl)


def test_each_type_has_its_own_weights():
    weights = [None, torch.tensor([1.0, 0, 2, 5])]
    g = sample_etype_neighbors(star(mp), [0] * 2000, [0, 2, 6], [1, 1], prob=weights)
    assert_distributed_as(g.edata[mp.EID], [4, 4, 1, 0, 2, 5])


@pytest.mark.parametrize(
    ("offsets", "fanout", "prob", "message"),
    [
        ([0, 2, 6], [1], None, "they have 1 and 3"),
        ([0, 2, 5], [1, 1], None, "rise from 0 to the 6 edges"),
        ([0, 7, 6], [1, 1], None, "rise from 0 to the 6 edges"),
        ([0, 2, 6], [1, -2], None, "fanout must be at least 0"),
        ([0, 2, 6], [1, 1], "w", "prob must be a list"),
        ([0, 2, 6], [1, 1], [None, torch.ones(3)], "each of 4 edges"),
        ([0, 2, 6], [1, 1], [None, torch.tensor([1, 1, -3, 1])], "edge 4 has -3"),
    ],
)
def test_bad_types(offsets, fanout, prob, message):
    with pytest.raises(mp.DGLError, match=message):
        sample_etype_neighbors(star(mp), [0], offsets, fanout, prob=prob)


def test_several_edge_types_are_refused():
    with pytest.raises(mp.DGLError, match="needs a graph with one edge type"):
        sample_neighbors_biased(hetero(mp), [0], 1, [1.0])


@pytest.mark.parametrize("build", [homogeneous, hetero])
def test_a_fused_sample_is_dgls_block(dgl, build):
    def run(lib):
        nodes = [3, 0, 7] if build is homogeneous else {"user": [3, 0], "item": [1]}
        excluded = torch.arange(9) if build is homogeneous else None  # DGL's would miss some.
        return lib.sampling.sample_neighbors_fused(build(lib), nodes, -1, exclude_edges=excluded)

    assert contents(run(mp)) == contents(run(dgl))


def test_a_fused_sample_of_out_edges_keeps_their_direction():
    g, seeds = hetero(mp), {"user": [3, 0], "item": [1]}
    block = mp.sampling.sample_neighbors_fused(g, seeds, 2, "out")
    assert block.dstnodes["user"].data[mp.NID][:2].tolist() == [3, 0]
    for etype in g.canonical_etypes:
        u, v = block.edges(etype=etype)
        ends = block.srcdata[mp.NID][etype[0]][u], block.dstdata[mp.NID][etype[2]][v]
        torch.testing.assert_close(ends, g.find_edges(block.edata[mp.EID][etype], etype))
        assert len(u) == g.out_degrees(seeds[etype[0]], etype).clamp(max=2).sum()


def test_a_fused_sample_without_fields():
    block = mp.sampling.sample_neighbors_fused(homogeneous(mp), [3], 2, copy_ndata=False)
    assert (list(block.srcdata), list(block.dstdata), len(block.edata["w"])) == ([], [], 2)
