"""Each transform of a graph, beside real DGL's, on every kind of graph that it takes."""

import inspect

import pytest
import torch

import mpkernels as mp
from tests.graphs.twins import BLOCKS, CATALOGUE, GRAPHS, HOMOGENEOUS, assert_same_graph, twins

SQUARE = [*HOMOGENEOUS, "relations"]
HETERO = ["hetero", "hetero_int32", "hetero_batch"]
BIPARTITE = ["bipartite", *HETERO]


def square_types(g):
    return [etype for etype in g.canonical_etypes if etype[0] == etype[2]]


def seeded(transform, g):
    torch.manual_seed(1)
    return transform(g)


def with_integer_ids(g):
    g = g.clone()
    for etype in g.canonical_etypes:
        g.edges[etype].data["_ID"] = torch.arange(g.num_edges(etype)) + 100
    return g


def with_positive_weights(g):
    g = g.clone()
    for etype in g.canonical_etypes:
        g.edges[etype].data["w"] = g.edges[etype].data["w"].abs()
    return g


FOLLOWS, PLAYS = ("user", "follows", "user"), ("user", "plays", "game")
METAPATHS = {"sees": [FOLLOWS, PLAYS], "hears of": [FOLLOWS, FOLLOWS]}

CASES = {
    "add_self_loop": (
        SQUARE + HETERO,
        lambda lib, g: [lib.add_self_loop(g, fill_data=2.5, etype=t) for t in square_types(g)],
    ),
    "add_self_loop_by_reducer": (
        ["relations", *HETERO],
        lambda lib, g: [g.add_self_loop(["w"], "mean", t[1]) for t in square_types(g)],
    ),
    "remove_self_loop": (
        SQUARE + HETERO,
        lambda lib, g: [lib.remove_self_loop(g, t) for t in square_types(g)],
    ),
    "reverse": (GRAPHS, lambda lib, g: [g.reverse(), lib.reverse(g, False, True)]),
    "to_bidirected": (SQUARE, lambda lib, g: [lib.to_bidirected(g), lib.to_bidirected(g, True)]),
    "add_reverse_edges": (
        SQUARE,
        lambda lib, g: [
            lib.add_reverse_edges(g),
            lib.add_reverse_edges(g, copy_ndata=False, copy_edata=True),
            lib.add_reverse_edges(with_integer_ids(g), copy_edata=True, exclude_self=False),
        ],
    ),
    "add_reverse_edges_where_square": (
        BIPARTITE,
        lambda lib, g: lib.add_reverse_edges(g, copy_edata=True, ignore_bipartite=True),
    ),
    "to_simple": (
        GRAPHS,
        lambda lib, g: [
            g.to_simple(),
            lib.to_simple(g, None, True, False),
            lib.to_simple(with_integer_ids(g), "n", copy_edata=True),
            lib.to_simple(g, "w", copy_edata=True),
        ],
    ),
    "to_simple_by_reducer": (
        ["homogeneous", "int32", "batched", "bipartite", "relations", "hetero_batch"],
        lambda lib, g: [g.to_simple(copy_edata=True, aggregator=how) for how in ("sum", "mean")],
    ),
    "line_graph": (HOMOGENEOUS, lambda lib, g: [g.line_graph(), lib.line_graph(g, False, True)]),
    "khop_graph": (HOMOGENEOUS, lambda lib, g: [lib.khop_graph(g, k, k % 2) for k in range(5)]),
    "khop_adj": (HOMOGENEOUS, lambda lib, g: [lib.khop_adj(g, k) for k in range(5)]),
    "metapath_within_a_type": (
        HOMOGENEOUS,
        lambda lib, g: [lib.metapath_reachable_graph(g, ["_E"] * k) for k in (1, 2, 3)],
    ),
    "metapath_across_types": (
        HETERO,
        lambda lib, g: [
            lib.metapath_reachable_graph(g, path)
            for path in (["follows", "plays"], ["makes", "bores"], ["plays", "bores", "follows"])
        ],
    ),
    "norm_by_dst": (
        GRAPHS + BLOCKS,
        lambda lib, g: [lib.norm_by_dst(g, etype) for etype in g.canonical_etypes],
    ),
    "casts": (
        GRAPHS,
        lambda lib, g: [
            cast(with_integer_ids(g))
            for cast in (lib.to_float, lib.to_double, lib.to_half, lib.to_bfloat16)
        ],
    ),
    "random_walk_pe": (HOMOGENEOUS, lambda lib, g: [lib.random_walk_pe(g, k) for k in (1, 2, 7)]),
    "AddSelfLoop": (
        GRAPHS,
        lambda lib, g: [lib.AddSelfLoop()(g), lib.AddSelfLoop(True, True, ["w"], 3)(g)],
    ),
    "RemoveSelfLoop": (GRAPHS, lambda lib, g: lib.RemoveSelfLoop()(g)),
    "AddReverse": (
        GRAPHS,
        lambda lib, g: [lib.AddReverse(copy, new)(g) for copy in (0, 1) for new in (0, 1)],
    ),
    "ToSimple": (GRAPHS, lambda lib, g: lib.ToSimple("n")(g)),
    "DropEdge": (GRAPHS, lambda lib, g: [seeded(lib.DropEdge(p), g) for p in (0, 0.4, 1)]),
    "DropNode": (GRAPHS, lambda lib, g: [seeded(lib.DropNode(p), g) for p in (0, 0.4, 1)]),
    "RowFeatNormalizer": (
        ["homogeneous", "batched", "bipartite", "hetero_batch"],
        # DGL writes into the tensors, so each call gets its own.
        lambda lib, g: [
            lib.RowFeatNormalizer(subtract, ["h"], ["w"])(lib.to_float(g)) for subtract in (0, 1)
        ],
    ),
    "FeatMask": (
        GRAPHS,
        lambda lib, g: [
            seeded(lib.FeatMask(p, ["h"], ["w"]), lib.to_float(g)) for p in (0, 0.5, 1)
        ],
    ),
    "AddEdge": (
        [name for name in GRAPHS if name != "empty"],
        lambda lib, g: [seeded(lib.AddEdge(ratio), g) for ratio in (0, 0.1, 1.5)],
    ),
    "NodeShuffle": (GRAPHS, lambda lib, g: seeded(lib.NodeShuffle(), g)),
    "GCNNorm": (
        [name for name in GRAPHS if name not in ("empty", "no_edges")],
        lambda lib, g: [lib.GCNNorm(name)(with_positive_weights(g)) for name in ("w", "new")],
    ),
    "LineGraph": (HOMOGENEOUS, lambda lib, g: [lib.LineGraph()(g), lib.LineGraph(False)(g)]),
    "KHopGraph": (HOMOGENEOUS, lambda lib, g: lib.KHopGraph(2)(g)),
    "AddMetaPaths": (
        HETERO,
        lambda lib, g: [lib.AddMetaPaths(METAPATHS, keep)(g) for keep in (True, False)],
    ),
    "ToLevi": (["batched", "empty"], lambda lib, g: lib.ToLevi()(g)),
    "to_simple_graph": (["homogeneous"], lambda lib, g: lib.to_simple_graph(g)),
    "Compose": (GRAPHS, lambda lib, g: lib.Compose([lib.AddReverse(), lib.to_simple])(g)),
}


def assert_same(got, want):
    if isinstance(got, mp.DGLGraph):
        assert_same_graph(got, want)
    elif isinstance(got, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        torch.testing.assert_close(got, want)


@pytest.mark.parametrize(("case", "name"), [(c, name) for c in CASES for name in CASES[c][0]])
def test_results_are_dgls_and_the_argument_is_left_alone(dgl, case, name):
    ours, theirs = twins(name, dgl)
    _, call = CASES[case]
    assert_same(call(mp, ours), call(dgl, theirs))
    assert_same_graph(ours, CATALOGUE[name](mp))


@pytest.mark.parametrize(
    "call",
    [
        lambda lib, g: lib.line_graph(g),
        lambda lib, g: lib.line_graph(g, backtracking=False),
        lambda lib, g: lib.khop_graph(g, 3),
        lambda lib, g: [lib.khop_adj(g, k) for k in (0, 1, 3)],
        lambda lib, g: lib.to_simple(g, writeback_mapping=True, copy_edata=True),
        lambda lib, g: lib.to_bidirected(g),
        lambda lib, g: lib.metapath_reachable_graph(g, ["_E", "_E"]),
        lambda lib, g: lib.random_walk_pe(g, 12),
    ],
)
@pytest.mark.parametrize(("nodes", "edges"), [(12, 90), (200, 500)])
def test_random_multigraphs(dgl, call, nodes, edges):
    ends = tuple(torch.randint(nodes, (2, edges)))
    assert_same(*[call(lib, lib.graph(ends, num_nodes=nodes)) for lib in (mp, dgl)])


@pytest.mark.parametrize("backtracking", [False, True])
def test_a_line_graph_of_more_edges(dgl, backtracking):
    ends = tuple(torch.randint(300, (2, 1100)))
    assert_same(*[lib.graph(ends).line_graph(backtracking) for lib in (mp, dgl)])


REFUSALS = [
    ("bipartite", lambda lib, g: lib.add_self_loop(g), "is bipartite"),
    ("hetero", lambda lib, g: lib.add_self_loop(g), "edge type must be one of"),
    ("hetero", lambda lib, g: lib.remove_self_loop(g, "plays"), "is bipartite"),
    ("hetero", lambda lib, g: lib.to_bidirected(g), "is bipartite"),
    ("hetero", lambda lib, g: lib.add_reverse_edges(g), "is bipartite"),
    ("hetero", lambda lib, g: lib.norm_by_dst(g), "edge type must be one of"),
    ("hetero", lambda lib, g: lib.metapath_reachable_graph(g, ["plays"] * 2), "cannot follow"),
    ("hetero", lambda lib, g: lib.metapath_reachable_graph(g, ["x"]), "edge type must be one of"),
    ("hetero", lambda lib, g: lib.metapath_reachable_graph(g, []), "one or more edge types"),
    ("relations", lambda lib, g: lib.line_graph(g), "needs a homogeneous graph"),
    ("bipartite", lambda lib, g: lib.khop_graph(g, 2), "needs a homogeneous graph"),
    ("bipartite", lambda lib, g: lib.random_walk_pe(g, 2), "needs a homogeneous graph"),
    ("hetero", lambda lib, g: lib.lap_pe(g, 2), "needs a homogeneous graph"),
    ("block", lambda lib, g: lib.remove_self_loop(g), "not take a block"),
    ("block", lambda lib, g: lib.reverse(g), "not take a block"),
    ("block", lambda lib, g: lib.to_simple(g), "not take a block"),
    ("block", lambda lib, g: lib.add_reverse_edges(g), "not take a block"),
    ("block", lambda lib, g: lib.DropNode()(g), "not take a block"),
    ("homogeneous", lambda lib, g: lib.khop_graph(g, -1), "not be negative"),
    ("homogeneous", lambda lib, g: lib.khop_graph(g, 1.5), "must be an integer"),
    ("homogeneous", lambda lib, g: lib.lap_pe(g, 0), "at least 1"),
    ("homogeneous", lambda lib, g: lib.random_walk_pe(g, 2, "x"), "no edge field 'x'"),
    ("homogeneous", lambda lib, g: g.to_simple(copy_edata=True, aggregator="max"), "aggregator"),
    ("homogeneous", lambda lib, g: lib.DropEdge(1.5), "from 0 to 1"),
    ("homogeneous", lambda lib, g: lib.RowFeatNormalizer(True, ["h"], ["x"])(g), "no edge field"),
]


@pytest.mark.parametrize(("name", "call", "cause"), REFUSALS)
def test_what_dgl_refuses_is_refused_with_its_cause(dgl, name, call, cause, monkeypatch):
    # DGL leaves one check to torch, and an earlier torch.compile turns that off.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    ours, theirs = twins(name, dgl)
    with pytest.raises((dgl.DGLError, AssertionError, AttributeError, KeyError, ValueError)):
        call(dgl, theirs)
    with pytest.raises(mp.DGLError, match=cause):
        call(mp, ours)
    assert_same_graph(ours, CATALOGUE[name](mp))


@pytest.mark.parametrize("name", mp.transforms.__all__)
def test_signatures_are_dgls(dgl, name):
    def arguments(library):
        parameters = inspect.signature(getattr(library.transforms, name)).parameters
        return [(p.name, p.kind, p.default) for p in parameters.values()]

    assert getattr(mp, name) is getattr(mp.transforms, name)
    assert arguments(mp) == arguments(dgl)


def test_objects_print_as_dgls(dgl):
    ours, theirs = (lib.Compose([lib.DropEdge(), lib.ToSimple()]) for lib in (mp, dgl))
    assert repr(ours) == repr(theirs)
