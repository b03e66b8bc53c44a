import multiprocessing
import resource
import sys
from contextlib import suppress
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels import EID, DGLError
from mpkernels.sampling import sample_neighbors, select_topk
from tests.sampling.cases import BUYS, assert_distributed_as, contents, hetero, homogeneous

DRAWS = 20_000


def star(weights):
    """Edge i leads from node i + 1 to node 0."""
    g = mp.graph((torch.arange(len(weights)) + 1, torch.zeros(len(weights), dtype=torch.int64)))
    g.edata["w"] = torch.as_tensor(weights)
    return g


def draws(g, fanout, times=DRAWS, **options):
    """A row of edge ids for each of many samples at node 0."""
    return g.sample_neighbors([0] * times, fanout, **options).edata[EID].view(times, -1)


def subset_chances(weights, size):
    """The chance of each set of edges, as a bit mask, when they are drawn one after another."""
    chances = np.zeros(2 ** len(weights))
    for order in permutations(np.flatnonzero(weights), size):
        chance, left = 1.0, list(weights)
        for edge in order:
            chance *= left[edge] / sum(left)
            left[edge] = 0
        chances[sum(1 << edge for edge in order)] += chance
    return chances


@pytest.mark.parametrize("fanout", [1, 2, 4])
@pytest.mark.parametrize("excluded", [[], [0, 3, 3], [6]])
@pytest.mark.parametrize(
    "weights", [None, [1.0, 2, 0, 9, 3, 0.5, 2], [True] * 4 + [False, True, True]]
)
def test_sets_of_edges_have_their_chances(weights, excluded, fanout):
    g, prob = star(weights or [1.0] * 7), weights and "w"
    left = [0 if i in excluded else float(w) for i, w in enumerate(g.edata["w"])]
    sets = (1 << draws(g, fanout, prob=prob, exclude_edges=excluded)).sum(1)
    chances = subset_chances(left, fanout)
    if np.count_nonzero(chances) == 1:
        assert (sets == chances.argmax()).all()
    else:
        assert_distributed_as(sets, chances)


@pytest.mark.parametrize("prob", [None, "w"])
def test_draws_with_replacement_are_independent(prob):
    g = star([1.0, 0, 5, 2, 3])
    weights = [1, 0, 5, 0, 3] if prob else [1, 1, 1, 0, 1]
    edges = draws(g, 7, prob=prob, replace=True, exclude_edges=[3])
    chances = [a * b for a, b in product(weights, weights)]
    assert_distributed_as(edges[:, 0] * 5 + edges[:, 6], chances)
    assert_distributed_as(edges[::2, 1] * 5 + edges[1::2, 1], chances)  # neighbouring seeds


def test_a_hub_is_drawn_from_evenly_and_without_repeats():
    edges = draws(star([1.0] * 1000), 300, times=200)
    assert (edges.sort(1).values.diff(dim=1) > 0).all()
    assert_distributed_as(draws(star([1.0] * 1000), 5).flatten(), [1] * 1000)


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1, 5e307])
def test_only_the_ratios_of_weights_count(scale):
    g = star(torch.tensor([1, 3, 0, 2], dtype=torch.float64) * scale)
    assert_distributed_as((1 << draws(g, 2, prob="w")).sum(1), subset_chances([1, 3, 0, 2], 2))


def test_light_edges_are_drawn_fairly_once_the_heavy_are_gone():
    g = star(torch.tensor([1e-300, 1e300, 3e-300, 1.0], dtype=torch.float64))
    edges = draws(g, 3, prob="w")
    assert (edges[:, :2] == torch.tensor([1, 3])).all()
    assert_distributed_as(edges[:, 2], [1, 0, 3, 0])


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float64", "uint8", "int8", "int32", "int64"]
)
def test_weights_may_have_any_type_and_stride(dtype):
    g = star([1.0, 0, 4, 2])
    want = draws(g, 2, times=50, prob="w")
    g.edata["w"] = g.edata["w"].to(getattr(torch, dtype))[:, None].repeat(1, 3)[:, 1:2]
    mp.seed(0)
    assert draws(g, 2, times=50, prob="w").equal(want)


def test_weights_are_read_afresh_and_only_where_they_are_needed():
    g = mp.graph(([1, 2, 0], [0, 0, 1]))
    g.edata["w"] = torch.tensor([1.0, 0.0, -1.0])
    assert draws(g, 1, times=9, prob="w").unique().tolist() == [0]
    g.edata["w"][:2] = torch.tensor([0.0, 1.0])
    assert draws(g, 1, times=9, prob="w").unique().tolist() == [1]


@pytest.mark.parametrize("options", [{}, {"replace": True}, {"prob": "w"}, {"edge_dir": "out"}])
def test_the_seed_fixes_a_sample_for_any_thread_count(options, set_threads):
    g = mp.rand_graph(5000, 60_000)
    g.edata["w"] = torch.rand(60_000).round()

    def sample(seed, threads):
        set_threads(threads)
        mp.seed(seed)
        part = g.sample_neighbors(g.nodes(), 8, exclude_edges=range(0, 60_000, 7), **options)
        assert all(map(torch.equal, part.edges(), g.find_edges(part.edata[EID])))
        assert (part.edata[EID] % 7).all()
        return part.edata[EID].tolist()

    assert sample(1, 1) == sample(1, 2) == sample(1, 5) != sample(2, 1)


def test_successive_calls_differ():
    g = star([1.0] * 100)
    assert not draws(g, 5, times=3).equal(draws(g, 5, times=3))


def ids(g, *values):
    return torch.tensor(values, dtype=g.idtype)


CALLS = [
    (homogeneous, lambda g: g.sample_neighbors(ids(g, 3, 0, 11, 3), -1)),
    (homogeneous, lambda g: g.sample_neighbors(ids(g, 3, 0), 99, "out", copy_ndata=False)),
    (homogeneous, lambda g: g.sample_neighbors(ids(g, 3, 0), -1, replace=True, copy_edata=False)),
    (homogeneous, lambda g: g.sample_neighbors(g.nodes(), 99, prob="w")),
    (homogeneous, lambda g: g.sample_neighbors(g.nodes(), -1, "out", prob="kept")),
    (homogeneous, lambda g: g.sample_neighbors(g.nodes(), -1, exclude_edges=ids(g, 9, 2, 40))),
    (homogeneous, lambda g: g.sample_neighbors(g.nodes(), 0)),
    (homogeneous, lambda g: g.sample_neighbors([], 3)),
    (hetero, lambda g: g.sample_neighbors({"item": [1, 4]}, -1, prob="w")),
    (
        hetero,
        lambda g: g.sample_neighbors(
            {"user": [1, 4]}, {BUYS: -1, "bought": 3, "follows": 0}, "out"
        ),
    ),
    (
        hetero,
        lambda g: g.sample_neighbors(
            {"item": [0, 1, 2]}, -1, exclude_edges={BUYS: ids(g, *range(9))}
        ),
    ),
    (homogeneous, lambda g: g.select_topk(2, "score")),
    (homogeneous, lambda g: g.select_topk(3, "score", ids(g, 5, 2), "out", True)),
    (homogeneous, lambda g: g.select_topk(-1, "score", [1], copy_edata=False)),
    (hetero, lambda g: g.select_topk({"buys": 2, "bought": 1, "follows": 3}, "score")),
]


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(("make", "call"), CALLS)
def test_results_without_chance_are_dgls(dgl, make, call, idtype):
    assert contents(call(make(mp, idtype))) == contents(call(make(dgl, idtype)))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("prob", [None, "w"])
def test_each_node_gets_as_many_edges_as_in_dgl(dgl, prob, replace):
    got, want = (
        lib.sampling.sample_neighbors(homogeneous(lib), torch.arange(12), 5, "in", prob, replace)
        for lib in (mp, dgl)
    )
    assert got.in_degrees().equal(want.in_degrees())


def test_topk_ranks_exactly_and_ties_go_to_the_lower_id():
    g = star([2**60, 2**60 + 1, -4, 2**60 + 1])
    assert select_topk(g, 3, "w").edata[EID].tolist() == [1, 3, 0]
    g.edata["w"] = torch.tensor([0, torch.inf, -torch.inf, 0])
    assert select_topk(g, -1, "w", ascending=True).edata[EID].tolist() == [2, 0, 3, 1]


def test_a_sample_made_in_inference_mode_can_be_trained_on():
    g = homogeneous(mp)
    with torch.inference_mode():
        part = sample_neighbors(g, [0, 1], 2)
        weights = part.edata["w"]
    x = torch.ones(12, requires_grad=True)
    mp.ops.u_mul_e_sum(part, x, weights).sum().backward()
    assert x.grad.sum() == pytest.approx(weights.sum())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_a_hub_that_exhausts_memory_is_an_error_and_no_crash():
    ends = torch.zeros(12_000_000, dtype=torch.int32)  # Its scratch exceeds any arena of malloc's.
    g = mp.graph((ends, ends))
    g.edata["w"] = torch.ones(1).expand(len(ends))
    g.sample_neighbors([0], 1)

    def starve():
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**25,) * 2)
        with suppress(MemoryError):  # Memory that earlier tests freed may be enough.
            g.sample_neighbors([0], 1, prob="w")

    child = multiprocessing.get_context("fork").Process(target=starve)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: star([1.0]).sample_neighbors([2], 1), "below 2, but found 2"),
        (lambda: star([1.0]).sample_neighbors([-1], 1), "found -1"),
        (lambda: star([1.0]).sample_neighbors([0.5], 1), "integers"),
        (lambda: star([1.0]).sample_neighbors([0], -2), "fanout must be at least 0"),
        (lambda: star([1.0]).sample_neighbors([0], 1.5), "fanout must be an integer"),
        (lambda: star([1.0]).sample_neighbors([0], 2**70, replace=True), "the sampled edges"),
        (lambda: star([1.0]).sample_neighbors([0], 1, "both"), "edge_dir"),
        (lambda: star([1.0]).sample_neighbors([0], 1, prob="p"), "no edge field 'p'.*'w'"),
        (lambda: star([1.0]).sample_neighbors([0], 1, exclude_edges=[1]), "edge ids .* found 1"),
        (lambda: star([[1.0, 1.0]]).sample_neighbors([0], 1, prob="w"), "one real number"),
        (lambda: star([1.0, -2.0]).sample_neighbors([0], -1, prob="w"), "edge 1 has -2.0"),
        (lambda: star([torch.nan, 1.0]).sample_neighbors([0], 1, prob="w"), "edge 0 has nan"),
        (lambda: star([1.0, torch.inf]).sample_neighbors([0], 1, prob="w"), "edge 1 has inf"),
        (lambda: star([1.0, torch.nan]).select_topk(1, "w"), "not be NaN, but edge 1"),
        (lambda: hetero(mp).select_topk(1, "w"), "no edge field 'w'"),
        (lambda: hetero(mp).sample_neighbors([0], 1), "node type must be"),
        (lambda: hetero(mp).sample_neighbors({"shop": [0]}, 1), "'shop'"),
        (lambda: hetero(mp).sample_neighbors({"user": [0]}, {"buys": 1}), "follows.* got none"),
        (lambda: mp.to_block(star([1.0])).sample_neighbors([0], 1), "block"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(DGLError, match=message):
        call()
