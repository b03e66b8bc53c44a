import itertools

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import _limits
from tests.graphs.structure import assert_same_signature, build, tangle
from tests.graphs.twins import assert_same_graph, filled

SEARCHES = [
    "bfs_nodes_generator",
    "bfs_edges_generator",
    "dfs_edges_generator",
    "dfs_labeled_edges_generator",
]
PROPAGATIONS = ["prop_nodes_topo", "prop_nodes_bfs", "prop_edges_dfs"]

each_graph = pytest.mark.parametrize("name", ["homogeneous", "int32", "batched", "tangle"])
each_way = pytest.mark.parametrize("reverse", [False, True])


def acyclic(g, library):
    src, dst = g.edges()
    forward = src < dst
    return filled(library.graph((src[forward], dst[forward]), num_nodes=g.num_nodes()))


def as_lists(frontiers):
    return [frontier.tolist() for frontier in frontiers]


@pytest.mark.parametrize("name", [*SEARCHES, *PROPAGATIONS, "topological_nodes_generator"])
def test_signatures(dgl, name):
    assert_same_signature(getattr(mp, name), getattr(dgl, name))


@each_graph
@each_way
@pytest.mark.parametrize("search", SEARCHES)
def test_searches(dgl, name, reverse, search):
    for source in (0, [3, 2], [2, 3, 2]):
        got, want = (getattr(lib, search)(build(name, lib), source, reverse) for lib in (mp, dgl))
        torch.testing.assert_close(got, want)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)))
def test_labels(dgl, flags):
    got, want = (
        library.dfs_labeled_edges_generator(tangle(library, 1), [4, 31, 9], *flags)
        for library in (mp, dgl)
    )
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("name", ["homogeneous", "int32", "batched", "no_edges", "tangle"])
@each_way
def test_topological_order(dgl, name, reverse):
    got, want = (
        library.topological_nodes_generator(acyclic(build(name, library), library), reverse)
        for library in (mp, dgl)
    )
    torch.testing.assert_close(got, want)


def test_nothing_to_visit_gives_no_frontiers():
    g = build("no_edges", mp)
    assert mp.topological_nodes_generator(build("empty", mp)) == ()
    assert mp.bfs_nodes_generator(g, []) == mp.bfs_edges_generator(g, 0) == ()
    assert mp.dfs_labeled_edges_generator(g, 0) == ((), ())


def test_frontiers_are_on_the_graphs_device(g):
    frontiers = mp.bfs_nodes_generator(g, 0)
    assert as_lists(frontiers) == [[0], [2, 1]]
    assert {frontier.device for frontier in frontiers} == {g.device}


def test_a_long_chain():
    ids = torch.arange(20_000)
    chain = mp.graph((ids[:-1], ids[1:]))
    assert torch.cat(mp.topological_nodes_generator(chain, reverse=True)).equal(ids.flip(0))
    assert torch.cat(mp.dfs_edges_generator(chain, 0)).equal(ids[:-1])


@each_way
@pytest.mark.filterwarnings("ignore:The input graph")  # DGL, at a frontier with no in-edges
@pytest.mark.parametrize("python", [False, True])
@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        ("prop_nodes_topo", (), {}),
        ("prop_nodes_bfs", ([3, 20],), {}),
        ("prop_edges_dfs", (12,), {}),
        ("prop_edges_dfs", (12,), {"has_reverse_edge": True, "has_nontree_edge": True}),
    ],
)
def test_propagation(dgl, name, source, options, python, reverse):
    def propagated(library):
        g = acyclic(tangle(library), library)
        functions = library.function.copy_u("h", "m"), library.function.sum("m", "total")
        if python:
            functions = (
                lambda edges: {"m": edges.src["h"] * edges.data["w"]},
                lambda nodes: {"total": nodes.mailbox["m"].sum(1)},
            )
        g.ndata["total"] = torch.zeros_like(g.ndata["h"])
        getattr(library, name)(
            g,
            *source,
            *functions,
            reverse=reverse,
            apply_node_func=lambda nodes: {"h": nodes.data["h"] + nodes.data["total"]},
            **options,
        )
        return g

    assert_same_graph(propagated(mp), propagated(dgl))


def test_a_cycle_is_an_error_before_any_message():
    g = mp.graph(([0, 1, 2, 2], [1, 2, 1, 3]))
    g.ndata["h"] = torch.ones(4)
    with pytest.raises(mp.DGLError, match="3 nodes are on or behind a cycle"):
        mp.prop_nodes_topo(g, fn.copy_u("h", "m"), fn.sum("m", "total"))
    assert list(g.ndata) == ["h"]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("homogeneous", 4, "below 4, but found 4"),
        ("homogeneous", [-1], "found -1"),
        ("bipartite", 0, "homogeneous"),
        ("block", 0, "homogeneous"),
        ("relations", 0, "homogeneous"),
    ],
)
def test_errors(search, name, source, message):
    with pytest.raises(mp.DGLError, match=message):
        getattr(mp, search)(build(name, mp), source)


def test_a_few_long_searches_among_many_stop_before_memory_ends(monkeypatch):
    monkeypatch.setattr(_limits, "free_memory", lambda *_: 2**24)
    nodes = torch.arange(10_000)
    chain, sources = mp.graph((nodes[:-1], nodes[1:])), torch.full((8000,), 9999)
    sources[:10] = 0
    assert len(mp.dfs_edges_generator(chain, sources)) == 9999
    sources[:100] = 0
    with pytest.raises(mp.DGLError, match="more memory than is free"):
        mp.dfs_edges_generator(chain, sources)
