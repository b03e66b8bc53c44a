"""Where a node has one way on, a walk is certain, and both libraries must give the same."""

import inspect

import pytest
import torch
from scipy.stats import chi2_contingency

import mpkernels

NAMES = [
    "random_walk",
    "node2vec_random_walk",
    "pack_traces",
    "RandomWalkNeighborSampler",
    "PinSAGESampler",
]


def lasso(library, idtype):
    """A cycle of four with a tail that leads into it, and a chain that ends."""
    return library.graph(([3, 0, 4, 1, 2, 5, 6], [0, 1, 0, 2, 3, 6, 7]), idtype=idtype)


def shop(library, idtype):
    edges = {
        ("user", "buys", "item"): ([0, 1, 2], [1, 2, 0]),
        ("item", "sold", "user"): ([2, 1], [2, 1]),
    }
    return library.heterograph(edges, idtype=idtype)


def described(result):
    if isinstance(result, tuple):
        return [described(part) for part in result]
    if isinstance(result, torch.Tensor):
        return result.dtype, result.shape, result.tolist()
    fields = {name: described(field) for name, field in result.edata.items()}
    return result.canonical_etypes, result.num_nodes(), described(result.edges()), fields


@pytest.mark.parametrize("name", NAMES)
def test_signatures(dgl, name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(call).parameters.values()]
        for call in (getattr(mpkernels.sampling, name), getattr(dgl.sampling, name))
    )
    assert ours == theirs


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(
    ("build", "call"),
    [
        (lasso, lambda s, g: s.random_walk(g, g.nodes(), length=6)),
        (lasso, lambda s, g: s.random_walk(g, [5, 4, 4], length=3, return_eids=True)),
        (lasso, lambda s, g: s.random_walk(g, 2, metapath=["_E", "_E"], length=7)),
        (lasso, lambda s, g: s.random_walk(g, [], length=2, return_eids=True)),
        (lasso, lambda s, g: s.random_walk(g, [0, 7], length=3, restart_prob=torch.eye(4)[2])),
        (lasso, lambda s, g: s.random_walk(g, [0], length=2, restart_prob=1 - 1e-12)),
        (lasso, lambda s, g: s.node2vec_random_walk(g, g.nodes(), 2, 0.5, 5)),
        (lasso, lambda s, g: s.node2vec_random_walk(g, [6, 0], 1, 1, 3, return_eids=True)),
        (lasso, lambda s, g: s.pack_traces(*s.random_walk(g, g.nodes(), length=3))),
        (lasso, lambda s, g: s.pack_traces(g.nodes().view(2, 4) % 5 - 1, g.nodes()[:4])),
        (lasso, lambda s, g: s.RandomWalkNeighborSampler(g, 6, 0.0, 5, 3)([4, 7, 5, 0, 4])),
        (
            shop,
            lambda s, g: s.random_walk(g, [0, 2], metapath=["buys", "sold"] * 2, return_eids=True),
        ),
        (shop, lambda s, g: s.PinSAGESampler(g, "item", "user", 3, 0.0, 4, 2)([1, 0, 2])),
        (shop, lambda s, g: s.PinSAGESampler(g, "user", "item", 3, 1.0, 4, 2, "n")([0, 1])),
    ],
)
def test_results(dgl, build, call, idtype):
    ours, theirs = (call(library.sampling, build(library, idtype)) for library in (mpkernels, dgl))
    assert described(ours) == described(theirs)


@pytest.mark.parametrize(
    ("build", "call"),
    [
        (lasso, lambda s, g: s.random_walk(g, [8], length=1)),
        (lasso, lambda s, g: s.random_walk(g, [0], length=1, restart_prob=1.5)),
        (shop, lambda s, g: s.random_walk(g, [0], length=1)),
        (shop, lambda s, g: s.random_walk(g, [0], metapath=["buys", "buys"])),
        (shop, lambda s, g: s.random_walk(g, [0], metapath=["steals"])),
    ],
)
def test_errors(dgl, build, call):
    for library in mpkernels, dgl:
        with pytest.raises(library.DGLError):
            call(library.sampling, build(library, torch.int64))


def test_node2vec_looks_for_an_edge_in_the_same_direction(dgl):
    """From 0 by way of 1: node 2 has an edge to 0, node 3 has one from 0, and 4 has neither."""
    edges = [0, 0, 1, 1, 1, 1, 2], [1, 3, 0, 2, 3, 4, 0]
    counts = []
    for library in mpkernels, dgl:
        library.seed(0)
        traces = library.sampling.node2vec_random_walk(library.graph(edges), [0] * 4000, 0.5, 4, 2)
        counts.append(traces[traces[:, 1] == 1, 2].bincount()[[0, 2, 3, 4]].tolist())
    # DGL's draws depend on its threads, so the bound is wide.
    assert chi2_contingency(counts).pvalue > 1e-8
