import math
from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

import mpkernels
from mpkernels import DGLError
from mpkernels.sampling import node2vec_random_walk, pack_traces, random_walk

# Directed, with a self-loop, parallel edges, a dead end (4) and a node of no weight at all (3).
EDGES = [
    (0, 1, 1.0),
    (1, 0, 2.0),
    (2, 0, 0.5),
    (0, 2, 3.0),
    (1, 2, 1.0),
    (0, 0, 0.5),
    (1, 3, 4.0),
    (0, 1, 2.0),
    (2, 4, 1.0),
    (3, 1, 0.0),
    (2, 1, 0.0),
    (1, 4, 0.5),
]
SRC, DST, WEIGHTS = map(list, zip(*EDGES, strict=True))
MANY = 40_000


@pytest.fixture
def g():
    g = mpkernels.graph((SRC, DST))
    g.edata["w"] = torch.tensor(WEIGHTS)
    return g


def star(weights):
    count = len(weights)
    g = mpkernels.graph((torch.zeros(count, dtype=torch.int64), torch.arange(1, count + 1)))
    g.edata["w"] = weights
    return g


def chances(node, stops, prob=None, p=1, q=1, before=None):
    """The chance of each row of edge ids, by the definition."""
    if not stops:
        return {(): 1.0}

    def weight(edge):
        to, near = DST[edge], (DST[edge], before) in zip(SRC, DST, strict=True)
        divisor = p if to == before else 1 if near or before is None else q
        return (WEIGHTS[edge] if prob else 1) / divisor

    options = {edge: weight(edge) for edge, src in enumerate(SRC) if src == node and weight(edge)}
    rows = {(-1,) * len(stops): stops[0] if options else 1.0}
    for edge, share in options.items():
        for rest, chance in chances(DST[edge], stops[1:], prob, p, q, node).items():
            rows[edge, *rest] = (1 - stops[0]) * share / sum(options.values()) * chance
    return {row: chance for row, chance in rows.items() if chance}


def assert_drawn_from(rows, expected):
    seen = Counter(map(tuple, rows.tolist()))
    assert seen.keys() <= expected.keys()
    common = [row for row, chance in expected.items() if chance * len(rows) >= 5]
    counts, means = [seen[row] for row in common], [expected[row] * len(rows) for row in common]
    # The rare rows join the commonest, since the test is unsound for small means.
    top = means.index(max(means))
    counts[top] += len(rows) - sum(counts)
    means[top] += len(rows) - sum(means)
    assert chisquare(counts, means).pvalue > 1e-3


def assert_nodes_follow_edges(traces, edges):
    assert torch.equal(traces[:, 1:], torch.tensor([*DST, -1])[edges])


@pytest.mark.parametrize("prob", [None, "w"])
@pytest.mark.parametrize("restart", [None, 0.3, torch.tensor([0.0, 0.6, 0.1])])
def test_distribution_of_whole_walks(g, prob, restart):
    traces, edges, _ = random_walk(
        g, [0] * MANY, length=3, prob=prob, restart_prob=restart, return_eids=True
    )
    stops = restart.tolist() if torch.is_tensor(restart) else [restart or 0] * 3
    assert_drawn_from(edges, chances(0, stops, prob))
    assert_nodes_follow_edges(traces, edges)


@pytest.mark.parametrize("prob", [None, "w"])
@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (2, 3), (0.5, 0.2), (1e-9, 2), (3, 1e-9), (1e9, 1e9)]
)
def test_distribution_of_node2vec(g, prob, p, q):
    traces, edges = node2vec_random_walk(g, [1] * MANY, p, q, 3, prob, return_eids=True)
    assert_drawn_from(edges, chances(1, [0] * 3, prob, p, q))
    assert_nodes_follow_edges(traces, edges)


def test_node2vec_finds_near_nodes_in_long_unsorted_rows():
    g = mpkernels.remove_self_loop(mpkernels.rand_graph(200, 12_000))
    traces = node2vec_random_walk(g, g.nodes(), 1e12, 1e12, 10)
    assert g.has_edges_between(traces[:, 2:].flatten(), traces[:, :-2].flatten()).all()


def test_distribution_at_a_hub_with_zeros_at_both_ends():
    weights = torch.rand(1001).double() + 0.5
    weights[::4] = 0
    edges = random_walk(star(weights), [0] * MANY, length=1, prob="w", return_eids=True)[1]
    shares = enumerate((weights / weights.sum()).tolist())
    assert_drawn_from(edges, {(edge,): share for edge, share in shares if share})


def test_neighbouring_walks_and_calls_are_independent():
    g = star(torch.ones(4))
    first, second = (random_walk(g, [0] * MANY, length=1)[0][:, 1] for _ in range(2))
    even = {(a, b): 1 / 16 for a in range(1, 5) for b in range(1, 5)}
    assert_drawn_from(first.view(-1, 2), even)
    assert_drawn_from(torch.stack([first, second], 1), even)


def test_a_metapath_weighs_only_the_types_that_have_the_field():
    g = mpkernels.heterograph(
        {("a", "go", "b"): ([0, 0, 0], [0, 1, 2]), ("b", "on", "c"): ([1, 1, 0], [0, 1, 5])}
    )
    g.edges["go"].data["w"] = torch.tensor([1.0, 6.0, 1.0])
    traces, types = random_walk(g, [0] * MANY, metapath=["go", ("b", "on", "c")], prob="w")
    expected = {(0, 0, 5): 1 / 8, (0, 1, 0): 3 / 8, (0, 1, 1): 3 / 8, (0, 2, -1): 1 / 8}
    assert_drawn_from(traces, expected)
    assert types.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "walk",
    [
        lambda g: random_walk(g, g.nodes(), length=20, restart_prob=0.05)[0],
        lambda g: random_walk(g, g.nodes(), length=20, prob="w")[0],
        lambda g: node2vec_random_walk(g, g.nodes(), 0.5, 2, 20, "w"),
    ],
)
def test_the_seed_fixes_walks_for_any_thread_count(walk, set_threads):
    g = mpkernels.rand_graph(3000, 20_000)
    g.edata["w"] = torch.rand(20_000)
    results = []
    for seed, threads in (1, 1), (1, 2), (1, 5), (2, 1):
        set_threads(threads)
        mpkernels.seed(seed)
        results.append(walk(g))
    assert [torch.equal(results[0], other) for other in results[1:]] == [True, True, False]


def test_a_walk_does_not_depend_on_the_walks_after_it(g):
    many = random_walk(g, [0] * 1000, length=5, prob="w")[0]
    mpkernels.seed(0)
    assert torch.equal(random_walk(g, [0] * 130, length=5, prob="w")[0], many[:130])


@pytest.mark.parametrize(
    "weights",
    [
        *(
            torch.tensor([0, 1, 0]).to(dtype)
            for dtype in (torch.half, torch.bfloat16, torch.int32, torch.int64, torch.bool)
        ),
        torch.tensor([0, 5e-324, 0], dtype=torch.float64),
        torch.tensor([[0.0], [1.0], [-0.0]], requires_grad=True),
        torch.tensor([[9.0, 0.0], [0.0, 9.0], [9.0, 0.0]])[:, 1],
    ],
)
def test_weights_of_any_type_and_layout(weights):
    assert (random_walk(star(weights), [0] * 100, length=1, prob="w")[0][:, 1] == 2).all()


def test_an_edit_that_torch_cannot_see_reaches_the_next_call():
    weights = torch.zeros(500)
    g = star(weights)
    for edge in 7, 400:
        weights.numpy()[:] = 0
        weights.numpy()[edge] = 1
        assert (random_walk(g, [0] * 50, length=1, prob="w")[0][:, 1] == edge + 1).all()


@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf])
def test_a_bad_weight_is_named(g, bad):
    g.edata["w"][4] = bad
    with pytest.raises(DGLError, match=f"must be finite and at least 0.* edge 4 has {bad}"):
        random_walk(g, [0] * 100, length=3, prob="w")
    with pytest.raises(DGLError, match="edge 4"):
        node2vec_random_walk(g, [1], 2, 2, 1, "w")


def test_weights_that_overflow_are_an_error():
    with pytest.raises(DGLError, match=r"add up to infinity .* node 0"):
        random_walk(star(torch.full((3,), 1e308, dtype=torch.float64)), [0], length=1, prob="w")


def test_nothing_to_walk(g):
    traces, edges, types = random_walk(g, [2, 0], length=0, prob="w", return_eids=True)
    assert (traces.tolist(), edges.shape, types.tolist()) == ([[2], [0]], (2, 0), [0])
    assert random_walk(g, [], length=2, prob="w")[0].shape == (0, 3)
    bare = mpkernels.graph(([], []), num_nodes=2)
    bare.edata["w"] = torch.zeros(0)
    assert node2vec_random_walk(bare, [1], 2, 3, 2, "w").tolist() == [[1, -1, -1]]
    assert random_walk(g, [0], length=2, restart_prob=1)[0].tolist() == [[0, -1, -1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": [5]}, "seed nodes .* below 5, but found 5"),
        ({"nodes": [-1]}, "seed nodes .* found -1"),
        ({"nodes": [0.5]}, "seed nodes must be integers"),
        ({"length": None}, "a metapath or a length"),
        ({"length": -1}, "length must not be negative"),
        ({"length": 10**30}, "the steps of a walk must number"),
        ({"length": 2.5}, "length must be an integer"),
        ({"metapath": []}, "one or more edge types"),
        ({"metapath": "_E"}, "a list"),
        ({"prob": "typo"}, "no edge field 'typo'.* 'w'"),
        ({"prob": "wide"}, r"one real number for each edge, not float32\[12, 2\]"),
        ({"restart_prob": 1.5}, "from 0 to 1, but got 1.5"),
        ({"restart_prob": "half"}, "restart_prob must be a number"),
        ({"restart_prob": torch.tensor([0, math.nan])}, "from 0 to 1, but got nan"),
        ({"restart_prob": torch.zeros(1)}, "each of 2 steps"),
    ],
)
def test_bad_arguments(g, arguments, message):
    g.edata["wide"] = torch.ones(12, 2)
    with pytest.raises(DGLError, match=message):
        random_walk(g, **{"nodes": [0], "length": 2} | arguments)


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf])
def test_node2vec_needs_positive_parameters(g, bad):
    with pytest.raises(DGLError, match="q must be a positive"):
        node2vec_random_walk(g, [0], 1, bad, 2)


def test_pack_traces_checks_its_arguments():
    with pytest.raises(DGLError, match="a row for each walk"):
        pack_traces(torch.tensor([0, 1]), torch.tensor([0, 0]))
    with pytest.raises(DGLError, match="2 columns, but there are 3 types"):
        pack_traces(torch.tensor([[0, 1]]), torch.tensor([0, 0, 0]))


def test_walks_come_back_on_the_device_of_the_graph(g, device):
    expected = node2vec_random_walk(g, [0, 1, 2], 2, 3, 5, "w")
    mpkernels.seed(0)
    moved = mpkernels.graph((SRC, DST), device=device)
    moved.edata["w"] = g.edata["w"].to(device)
    traces = node2vec_random_walk(moved, torch.arange(3, device=device), 2, 3, 5, "w")
    assert traces.device == moved.device and torch.equal(traces.cpu(), expected)
