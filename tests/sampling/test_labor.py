import math

import pytest
import torch

import mpkernels as mp
from mpkernels.sampling import sample_labors
from tests.sampling.cases import BUYS, contents, hetero, homogeneous

SEEDS, NEIGHBOURS = 12, 40


def shared(lib, seeds=SEEDS, neighbours=NEIGHBOURS):
    """Seeds of unequal degrees that share neighbours, with the edges in order of their seeds."""
    rng = torch.Generator().manual_seed(0)
    density = torch.linspace(0.25, 0.9, seeds)[:, None]
    dst, src = (torch.rand(seeds, neighbours, generator=rng) < density).nonzero().T
    g = lib.graph((src.contiguous(), dst.contiguous()), num_nodes=max(seeds, neighbours))
    g.edata["w"] = torch.rand(len(src), generator=rng) ** 2 + 0.05
    return g


def draws(lib, g, count, *args, **kwargs):
    return [lib.sampling.sample_labors(g, *args, **kwargs) for _ in range(count)]


@pytest.mark.parametrize("edge_dir", ["in", "out"])
@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("fanout", [-1, 0, 50])
@pytest.mark.parametrize("build", [homogeneous, hetero])
def test_all_edges_or_none_as_in_dgl(dgl, build, fanout, idtype, edge_dir):
    def run(lib):
        nodes = [3, 0, 7] if build is homogeneous else {"user": [3, 0], "item": [1]}
        frontier, importances = lib.sampling.sample_labors(
            build(lib, idtype), nodes, fanout, edge_dir
        )
        return contents(frontier), [len(x) for x in importances]

    assert run(mp) == run(dgl)


@pytest.mark.parametrize(
    ("prob", "iterations"), [(None, 1), (None, 3), (None, -1), ("w", 0), ("w", 1), ("w", 2)]
)
def test_importances_are_dgls(dgl, prob, iterations):
    """They are random only by a factor for each seed, so two edges of a seed have a fixed ratio."""

    def ratios(lib):
        found = {}
        for g, (weights,) in draws(lib, shared(lib), 30, range(SEEDS), 4, "in", prob, iterations):
            edges = list(zip(g.edges()[1].tolist(), g.edata["_ID"].tolist(), weights.tolist()))  # noqa: B905
            found |= {(i, j): x / y for v, i, x in edges for w, j, y in edges if v == w and i < j}
            sums = torch.zeros(NEIGHBOURS).index_add(0, g.edges()[1], weights)
            torch.testing.assert_close(sums, g.in_degrees().float())
        return found

    dgl.seed(0)
    ours, theirs = ratios(mp), ratios(dgl)
    both = ours.keys() & theirs.keys()
    assert len(both) > 200
    assert all(math.isclose(ours[pair], theirs[pair], rel_tol=0.02) for pair in both)


@pytest.mark.slow
@pytest.mark.parametrize("prob", [None, "w"])
@pytest.mark.parametrize("iterations", [0, 1])
def test_each_edge_is_as_frequent_as_in_dgl(dgl, prob, iterations):
    def frequencies(lib):
        samples = draws(lib, g := shared(lib), 400, torch.arange(SEEDS), 4, "in", prob, iterations)
        ids = torch.cat([frontier.edata["_ID"] for frontier, _ in samples])
        return ids.bincount(minlength=g.num_edges()) / 400

    dgl.seed(0)
    ours, theirs = frequencies(mp), frequencies(dgl)
    assert (ours - theirs).abs().max() < 0.14
    assert abs(ours.sum() / theirs.sum() - 1) < 0.08


def test_each_refinement_needs_fewer_nodes():
    g, seeds = shared(mp, 300, 600), torch.arange(300)

    def nodes(iterations):
        found = (sample_labors(g, seeds, 5, "in", None, iterations, seed)[0] for seed in range(3))
        return sum(len(frontier.edges()[0].unique()) for frontier in found)

    assert nodes(-1) <= nodes(1) < nodes(0) < len(g.sample_neighbors(seeds, 5).edges()[0].unique())


def test_seeds_of_one_degree_share_their_draw():
    g = mp.graph((torch.arange(1000).repeat(2), torch.arange(2).repeat_interleave(1000)))

    def drawn(node, *seed):
        return set(sample_labors(g, node, 200, "in", None, 0, *seed)[0].edges()[0].tolist())

    first, second = drawn(0, 1), drawn(0, torch.tensor([-2]))
    assert first == drawn(1, 1) == drawn(0, [1, -2], 0) != second == drawn(0, [1, -2], 1)
    between = drawn(0, [1, -2], 0.25)
    assert between <= first | second
    assert len(between & first) / len(first) == pytest.approx(0.8, abs=0.1)
    assert drawn(0) != drawn(0)


@pytest.mark.parametrize("iterations", [0, 1])
def test_excluded_and_weightless_edges_leave_the_fanout_whole(iterations):
    g = mp.graph((torch.arange(100), torch.zeros(100, dtype=torch.int64)))
    g.edata["kept"] = torch.arange(100) >= 97
    for how in {"prob": "kept"}, {"exclude_edges": torch.arange(97)}:
        frontier, _ = sample_labors(g, 0, 3, importance_sampling=iterations, **how)
        assert frontier.edata[mp.EID].tolist() == [97, 98, 99]


@pytest.mark.parametrize("iterations", [0, -1])
def test_extreme_weights(iterations):
    g = mp.graph((torch.arange(6), torch.zeros(6, dtype=torch.int64)))
    g.edata["w"] = torch.tensor([1e308, 1e308, 1e-300, 5e-324, 0, 1], dtype=torch.float64)
    for frontier, (weights,) in draws(mp, g, 10, 0, 4, "in", "w", iterations):
        assert set(frontier.edata[mp.EID].tolist()) <= {0, 1}
        assert weights.equal(torch.ones(frontier.num_edges(), dtype=torch.float64))


def test_a_type_without_weights_is_even():
    g = hetero(mp)
    frontier, importances = sample_labors(g, {"user": range(8), "item": range(5)}, 2, prob="w")
    assert [len(x) for x in importances] == [frontier.num_edges(t) for t in g.canonical_etypes]
    assert frontier.edges[BUYS].data["w"].all()
    assert importances[g.get_etype_id("bought")].eq(1).all()


@pytest.mark.parametrize("iterations", [0, 2])
def test_threads_change_nothing(iterations, set_threads):
    g, found = shared(mp, 700, 60), []
    for threads in 1, 2:
        set_threads(threads)
        frontier, importances = sample_labors(g, g.nodes(), 3, "in", "w", iterations, 7)
        found.append([frontier.edata[mp.EID], *importances])
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": [12]}, "below 12, but found 12"),
        ({"fanout": -2}, "fanout must be at least 0"),
        ({"prob": "score"}, "finite and at least 0, but edge"),
        ({"prob": "score", "importance_sampling": -1}, "finite and at least 0, but edge"),
        ({"importance_sampling": 0.5}, "importance_sampling must be an integer"),
        ({"random_seed": [1, 2, 3]}, "one integer or two"),
        ({"seed2_contribution": 2}, "from 0 to 1"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(mp.DGLError, match=message):
        sample_labors(homogeneous(mp), **{"nodes": range(12), "fanout": 2} | arguments)
