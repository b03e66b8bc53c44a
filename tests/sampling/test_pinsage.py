import pickle
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

import mpkernels
from mpkernels import DGLError
from mpkernels.sampling import PinSAGESampler, RandomWalkNeighborSampler, random_walk


@pytest.fixture
def shop():
    users, items = torch.randint(50, (400,)), torch.randint(80, (400,))
    edges = {("user", "buys", "item"): (users, items), ("item", "sold", "user"): (items, users)}
    return mpkernels.heterograph(edges, {"user": 50, "item": 81})


def triples(frontier):
    return torch.stack([*frontier.edges(), frontier.edata["weights"]], 1).tolist()


@pytest.mark.parametrize(("threads", "most"), [(1, 4), (3, 4), (1, 1000)])
def test_neighbours_are_the_commonest_ends_of_traversals(shop, threads, most, set_threads):
    seeds = torch.randperm(81)
    mpkernels.seed(3)
    traces, _ = random_walk(
        shop,
        seeds.repeat_interleave(40),
        metapath=["sold", "buys"] * 3,
        restart_prob=torch.tensor([0, 0, 0.5, 0, 0.5, 0]),
    )
    expected = []
    for seed, visits in zip(seeds.tolist(), traces[:, 2::2].reshape(81, -1).tolist(), strict=True):
        ranked = sorted((n, node) for node, n in Counter(visits).items() if node >= 0)[::-1]
        expected += [[node, seed, n] for n, node in ranked[:most]]

    set_threads(threads)
    mpkernels.seed(3)
    assert triples(PinSAGESampler(shop, "item", "user", 3, 0.5, 40, most)(seeds)) == expected


def test_visits_fall_off_by_the_chance_of_termination():
    mpkernels.seed(0)
    chain = mpkernels.graph(([0, 1, 2, 3], [1, 2, 3, 4]))
    reached = RandomWalkNeighborSampler(chain, 4, 0.25, 20_000, 9)([0]).edata["weights"]
    ended = -reached.diff(append=torch.zeros(1))
    assert chisquare(ended, [5000, 3750, 2812.5, 8437.5]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("sizes", "seeds"),
    [((2, 0.5, 5, 3), []), ((0, 0.5, 5, 3), [1]), ((2, 0.5, 0, 3), [1]), ((2, 0.5, 5, 0), [1])],
)
def test_nothing_to_find(shop, sizes, seeds):
    frontier = PinSAGESampler(shop, "item", "user", *sizes)(seeds)
    assert (frontier.num_nodes(), triples(frontier)) == (81, [])


def test_a_sampler_pickles(shop):
    sampler, results = PinSAGESampler(shop, "user", "item", 2, 0.5, 10, 3), []
    for copy in sampler, pickle.loads(pickle.dumps(sampler)):
        mpkernels.seed(0)
        results.append(triples(copy([0, 1])))
    assert results[0] == results[1] != []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: PinSAGESampler(g, "item", "item", 2, 0.5, 5, 3), "one edge type from 'item'"),
        (lambda g: PinSAGESampler(g, "item", "user", 2, 2.0, 5, 3), "termination_prob"),
        (lambda g: PinSAGESampler(g, "item", "user", 2, 0.5, 5, -3), "num_neighbors"),
        (lambda g: PinSAGESampler(g, "item", "user", 2, 0.5, 5, 3)([81]), "seed nodes.* 81"),
        (lambda g: RandomWalkNeighborSampler(g, 2, 0.5, 5, 3), "without a metapath"),
        (lambda g: RandomWalkNeighborSampler(g, 2, 0.5, 5, 3, ["buys"]), "where it begins"),
    ],
)
def test_bad_arguments(shop, call, message):
    with pytest.raises(DGLError, match=message):
        call(shop)
