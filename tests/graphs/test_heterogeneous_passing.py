"""Messages along several edge types, and along some of the edges."""

from unittest import mock

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels import function as fn
from tests.graphs.twins import CATALOGUE, WITH_EDGES, after, assert_same, twins

HETERO = ["relations", "hetero", "hetero_int32", "hetero_batch", "hetero_block"]


def message(edges):
    return {"m": edges.src["h"] - edges.dst["h"] * edges.data["w"]}


def reduce(nodes):
    return {"out": nodes.mailbox["m"].sum(1) * nodes.data["h"] + nodes.nodes()[:, None]}


def apply(nodes):
    return {"h": nodes.data["h"] + nodes.data["out"]}


def functions(lib, kind):
    builtins = lib.function.u_mul_e("h", "w", "m"), lib.function.sum("m", "out")
    return {
        "builtins": builtins,
        "both_ends": (lib.function.u_sub_v("h", "h", "m"), lib.function.max("m", "h")),
        "python_message": (message, builtins[1], apply),
        "python": (message, reduce),
        "python_reduce": (builtins[0], reduce),
    }[kind]


KINDS = ["builtins", "both_ends", "python_message", "python", "python_reduce"]


def compare(dgl, name, run):
    assert_same(*map(run, (mp, dgl), twins(name, dgl)))


@pytest.mark.parametrize("name", WITH_EDGES)
@pytest.mark.parametrize("kind", KINDS)
def test_one_edge_type(dgl, kind, name):
    def run(lib, g):
        for etype in g.canonical_etypes:
            if g.num_edges(etype):
                g.update_all(*functions(lib, kind), etype=etype)
                g.apply_edges(functions(lib, kind)[0], [g.num_edges(etype) - 1], etype)
        return g

    compare(dgl, name, run)


@pytest.mark.parametrize("name", ["relations", "hetero_batch"])
@pytest.mark.parametrize("reducer", ["sum", "max", "min"])
def test_update_all_over_all_edge_types(dgl, reducer, name):
    """DGL's gives zeros after a relation without edges, so these graphs have none."""

    def run(lib, g):
        reduce = getattr(lib.function, reducer)("m", "out")
        return after(g, "update_all", lib.function.copy_u("h", "m"), reduce)

    compare(dgl, name, run)


@pytest.mark.parametrize("name", HETERO)
def test_apply_edges_over_all_edge_types(dgl, name):
    """DGL goes type by type, for the same reason."""
    ours, theirs = twins(name, dgl)
    ours.apply_edges(fn.u_dot_v("h", "h", "score"))
    for etype in theirs.etypes:
        theirs.apply_edges(dgl.function.u_dot_v("h", "h", "score"), etype=etype)
    assert_same(ours, theirs)


@pytest.mark.parametrize("reducer", [fn.sum, fn.max, fn.min])
def test_all_edge_types_are_as_one(device, reducer):
    """With ties, infinities and NaN, in values and in gradients."""
    g = CATALOGUE["hetero"](mp).to(device)
    choices = torch.tensor([-1.0, -1, 2, 2, torch.inf, -torch.inf, torch.nan])
    x = choices[torch.randint(7, (g.num_edges(), 40))].to(device).requires_grad_()
    g.edata["x"] = dict(zip(g.etypes, x.split([g.num_edges(t) for t in g.etypes]), strict=True))
    merged = mp.to_homogeneous(g, edata=["x"])
    for graph in (g, merged):
        graph.update_all(fn.copy_e("x", "m"), reducer("m", "out"))
    got = torch.cat([g.ndata["out"]["game"], g.ndata["out"]["user"]])
    want = merged.ndata["out"][merged.ndata[mp.NTYPE] != g.get_ntype_id("studio")]
    torch.testing.assert_close(got, want, equal_nan=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, want)))


def test_the_merged_relations_are_kept_and_follow_a_mutation():
    def degrees(graph):
        graph.ndata["one"] = {name: torch.ones(graph.num_nodes(name)) for name in graph.ntypes}
        graph.update_all(fn.copy_u("one", "m"), fn.sum("m", "degree"))
        return graph.ndata["degree"]["game"].tolist()

    g = CATALOGUE["hetero"](mp)
    before = g.clone()
    assert degrees(g) == [3, 2, 3]
    with mock.patch("mpkernels._passing.all_types.merged_adjacency", side_effect=AssertionError):
        assert degrees(g) == [3, 2, 3]
    g.add_edges([0], [1], etype="plays")
    assert (degrees(g), degrees(before)) == ([3, 3, 3], [3, 2, 3])


def test_a_relation_without_edges_needs_no_fields():
    g, want = CATALOGUE["hetero"](mp), CATALOGUE["hetero"](mp)
    del g.edges["bores"].data["w"], g.nodes["game"].data["h"]
    g.update_all(*functions(mp, "builtins"))
    want.update_all(*functions(mp, "builtins"), etype="follows")
    assert_same(g.ndata["out"]["user"], want.ndata["out"]["user"])


def test_a_node_function_after_all_edge_types():
    g, want = CATALOGUE["hetero"](mp), CATALOGUE["hetero"](mp)
    g.update_all(*functions(mp, "builtins"), apply)
    want.update_all(*functions(mp, "builtins"))
    for ntype in ("game", "user"):
        want.apply_nodes(apply, ntype=ntype)
    del want.ndata["out"]
    assert_same(g, want)


def weighted(values):
    return sum(value * (i + 2) for i, value in enumerate(values))


@pytest.mark.parametrize("name", ["bipartite", "block", *HETERO])
@pytest.mark.parametrize("kind", ["builtins", "python_message"])
@pytest.mark.parametrize("cross", ["sum", "mean", "max", "min", "stack", weighted])
def test_multi_update_all(dgl, cross, kind, name):
    def run(lib, g):
        by_etype = dict.fromkeys(reversed(g.etypes), functions(lib, kind))
        return after(g, "multi_update_all", by_etype, cross)

    compare(dgl, name, run)


@pytest.mark.parametrize(("how", "sign"), [("max", -1), ("min", 1)])
def test_an_extreme_of_extremes_leaves_out_the_relations_that_miss_a_node(how, sign):
    edges = {"a": ([], []), "b": ([0, 1], [0, 1]), "c": ([0, 2], [1, 2])}
    g = mp.heterograph({("n", name, "n"): ends for name, ends in edges.items()}, {"n": 4})
    g.ndata["h"] = h = (sign * torch.tensor([[1.0], [2], [3], [4]])).requires_grad_()
    g.multi_update_all(dict.fromkeys(edges, (fn.copy_u("h", "m"), getattr(fn, how)("m", "y"))), how)
    g.ndata["y"].sum().backward()
    assert (sign * g.ndata["y"]).flatten().tolist() == [1, 1, 3, 0]
    assert h.grad.flatten().tolist() == [2, 0, 1, 0]


def test_multi_update_all_with_python_reducers_and_a_node_function(dgl):
    def run(lib, g):
        by_etype = dict.fromkeys(["bores", "follows", "plays"], functions(lib, "python"))
        return after(g, "multi_update_all", by_etype, "mean", apply)

    compare(dgl, "hetero", run)


def test_the_node_function_of_a_block_runs_on_its_destinations():
    block = CATALOGUE["block"](mp)
    before = block.dstdata["h"]
    block.multi_update_all({"_E": functions(mp, "builtins")}, "sum", apply)
    assert_same(block.dstdata["h"], before + block.dstdata["out"])


@pytest.mark.parametrize("norm_by", ["dst", "src"])
def test_edge_softmax_across_types(norm_by):
    g = CATALOGUE["hetero"](mp)
    merged = mp.to_homogeneous(g, edata=["w"])
    got = mp.ops.edge_softmax(g, g.edata["w"], norm_by=norm_by)
    assert list(got) == g.canonical_etypes
    want = mp.ops.edge_softmax(merged, merged.edata["w"], norm_by=norm_by)
    assert_same(torch.cat(list(got.values())), want)


@pytest.mark.parametrize("norm_by", ["dst", "src"])
def test_every_type_gets_a_gradient_from_edge_softmax(norm_by):
    g = CATALOGUE["hetero"](mp)
    scores = {etype: w.requires_grad_() for etype, w in g.edata["w"].items()}
    loss = mp.ops.edge_softmax(g, scores, norm_by=norm_by)[g.to_canonical_etype("plays")].square()
    merged = mp.to_homogeneous(g, edata=["w"])
    weights = mp.ops.edge_softmax(merged, merged.edata["w"], norm_by=norm_by)
    same_loss = weights[merged.edata[mp.ETYPE] == g.get_etype_id("plays")].square()
    inputs = [w for w in scores.values() if len(w)]
    assert_same(*(torch.autograd.grad(x.sum(), inputs) for x in (loss, same_loss)))


def test_types_that_never_meet_may_have_other_heads():
    g = mp.heterograph({("a", "r", "b"): ([0, 1], [0, 0]), ("a", "s", "c"): ([0], [0])})
    weights = mp.ops.edge_softmax(g, {"r": torch.zeros(2, 1), "s": torch.zeros(1, 2)})
    assert [w.tolist() for w in weights.values()] == [[[0.5], [0.5]], [[1, 1]]]
    with pytest.raises(DGLError, match=r"float32\[2, 1\] in type 'r', but"):
        mp.ops.edge_softmax(g, {"r": torch.zeros(2, 1), "s": torch.zeros(1, 2)}, norm_by="src")


PARTS = {
    "send_and_recv": ("send_and_recv", [4, 0, 2, 1]),
    "pairs": ("send_and_recv", ([0, 1], [2, 1])),
    "no_edges": ("send_and_recv", []),
    "pull": ("pull", [2, 0]),
    "push": ("push", [3, 0]),
    "prop_nodes": ("prop_nodes", [[2], [0, 1]]),
    "prop_edges": ("prop_edges", [[1], [5, 0], [3]]),
}


@pytest.mark.parametrize("name", ["homogeneous", "batched", "bipartite", "hetero_int32"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", PARTS)
def test_some_edges(dgl, part, kind, name):
    def run(lib, g):
        etype = max(g.canonical_etypes, key=g.num_edges)
        return after(g, *PARTS[part], *functions(lib, kind), etype=etype)

    compare(dgl, name, run)


@pytest.mark.parametrize("kind", KINDS)
def test_a_block_passes_messages_as_its_graph_does(kind):
    """DGL's blocks read their sources in place of their destinations here."""

    def run(g):
        g.update_all(*functions(mp, "both_ends"))
        return after(g, "pull", [2, 0], *functions(mp, kind), etype="follows")

    block = CATALOGUE["hetero_block"](mp)
    want = run(mp.block_to_graph(block))
    assert_same(mp.block_to_graph(run(block)), want)


def test_pulling_a_maximum_of_nothing_gives_zero(g):
    g.pull([3, 2], fn.copy_u("h", "m"), fn.max("m", "h"))
    assert g.ndata["h"][:, 0].tolist() == [1, 10, 1, 0]


@pytest.mark.parametrize("kind", ["builtins", "python_message", "python", "python_reduce"])
@pytest.mark.parametrize("nodes", [[3], [3, 1]], ids=["alone", "among_others"])
def test_pulling_to_a_node_without_edges(dgl, nodes, kind):
    def run(lib, g):
        g.ndata["out"] = torch.ones_like(g.ndata["h"])
        return after(g, "pull", nodes, *functions(lib, kind))

    compare(dgl, "homogeneous", run)


def test_some_edges_keep_their_ids_and_their_order(g):
    def first(nodes):
        return {"first": nodes.mailbox["id"][:, 0]}

    g.send_and_recv([5, 4, 2, 3], lambda edges: {"id": edges.edges()[2]}, first)
    assert g.ndata["first"].tolist() == [2, 3, 0, 0]


def test_gradients_pass_through_some_edges():
    g = CATALOGUE["homogeneous"](mp)

    def run(h, w):
        local = g.local_var()
        local.ndata["h"], local.edata["w"] = h, w
        local.prop_nodes([[2], [0, 1]], fn.u_mul_e("h", "w", "m"), fn.mean("m", "h"))
        return local.ndata["h"]

    assert torch.autograd.gradcheck(run, [x.requires_grad_() for x in (g.ndata["h"], g.edata["w"])])


STEP = fn.copy_u("x", "m"), fn.sum("m", "h")
REFUSED = {
    "takes builtins": lambda g: g.update_all(message, STEP[1]),
    "sum, max or min": lambda g: g.update_all(STEP[0], fn.mean("m", "h")),
    "a builtin and all edges": lambda g: g.apply_edges(STEP[0], [0]),
    "no message 'other'": lambda g: g.update_all(STEP[0], fn.sum("other", "h")),
    "no node field 'only'": lambda g: g.apply_edges(fn.copy_u("only", "w")),
    r"\[2, 2\] in type 'studio', but float32\[4, 1\]": lambda g: g.update_all(*STEP),
    "along one edge type": lambda g: g.multi_update_all(dict.fromkeys(g.etypes, STEP), "sum"),
    "cross_reducer must be": lambda g: g.multi_update_all({"plays": STEP}, "prod"),
    "'plays' needs": lambda g: g.multi_update_all({"plays": STEP[:1]}, "sum"),
    "no node field 'out'": lambda g: g.multi_update_all({"plays": STEP}, "sum", apply),
    "needs 3 rows": lambda g: g.multi_update_all(
        dict.fromkeys(["plays", "makes"], functions(mp, "builtins")), torch.cat
    ),
    "below 3, but found 3": lambda g: g.pull([3], *STEP, etype="plays"),
    "some of its rows cannot become": lambda g: g.push([0], *STEP, etype="plays"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_error_changes_nothing(cause):
    g = CATALOGUE["hetero"](mp)
    g.ndata["x"] = {"user": torch.ones(4, 1), "game": torch.ones(3, 1), "studio": torch.ones(2, 2)}
    g.ndata["only"] = {"game": torch.ones(3)}
    before = g.clone()
    with pytest.raises(DGLError, match=cause):
        REFUSED[cause](g)
    assert_same(g, before)
