import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import (
    assert_agree,
    assert_same_signature,
    assert_sound,
    build,
    some_edges,
    some_nodes,
)
from tests.graphs.twins import GRAPHS, assert_same_graph

BY_NODES = ["node_subgraph", "in_subgraph", "out_subgraph"]
BY_HOPS = ["khop_in_subgraph", "khop_out_subgraph"]
NAMES = [*BY_NODES, *BY_HOPS, "edge_subgraph", "node_type_subgraph", "edge_type_subgraph"]
OPTIONS = [{}, {"relabel_nodes": True, "store_ids": False}, {"relabel_nodes": True}]
OPTIONS += [{"relabel_nodes": False}]

each_graph = pytest.mark.parametrize("name", [*GRAPHS, "tangle"])


@pytest.mark.parametrize("name", NAMES)
def test_signatures_and_methods(dgl, name):
    assert_same_signature(getattr(mp, name), getattr(dgl, name))
    method = "subgraph" if name == "node_subgraph" else name
    assert getattr(mp.DGLGraph, method) is getattr(mp, name)


@each_graph
@pytest.mark.parametrize("function", [*BY_NODES, "edge_subgraph"])
def test_by_nodes_or_edges(dgl, name, function):
    choose = some_nodes if function in BY_NODES else some_edges
    for seed, options in enumerate(OPTIONS):

        def make(library, g, seed=seed, options=options):
            return getattr(library, function)(g, choose(g, seed), **options)

        assert_agree(name, dgl, make)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("homogeneous", lambda g: g.subgraph(torch.tensor([True, False, True, True]))),
        ("homogeneous", lambda g: g.edge_subgraph(g.edata["w"].squeeze(1) > 0)),
        ("homogeneous", lambda g: g.subgraph(2)),
        ("homogeneous", lambda g: g.subgraph([])),
        ("homogeneous", lambda g: g.subgraph({"_N": [1, 0]})),
        ("homogeneous", lambda g: g.edge_subgraph([5, 0, 5])),
        ("homogeneous", lambda g: g.in_subgraph([1, 0, 1])),
        ("homogeneous", lambda g: g.subgraph([2, 1, 0]).subgraph([2, 0])),
        ("homogeneous", lambda g: g.subgraph([2, 1, 0]).subgraph([2, 0], store_ids=False)),
        ("hetero", lambda g: g.subgraph({"user": torch.tensor([True, True, False, True])})),
        ("hetero", lambda g: g.edge_subgraph({"makes": [2, 1]})),
        ("hetero", lambda g: g.out_subgraph({"studio": [1]}, relabel_nodes=True)),
    ],
)
def test_ways_to_choose(dgl, name, make):
    assert_agree(name, dgl, lambda _, g: make(g))


@each_graph
@pytest.mark.parametrize("function", BY_HOPS)
def test_by_hops(dgl, name, function):
    def seeds(g):
        nodes = some_nodes(g)
        return {g.ntypes[-1]: nodes[g.ntypes[-1]][:2]} if isinstance(nodes, dict) else nodes[:2] * 2

    ours, theirs = build(name, mp), build(name, dgl)
    for k in (0, 1, 2, 9):
        got, want = (getattr(g, function)(seeds(g), k) for g in (ours, theirs))
        assert_same_graph(got[0], want[0])
        torch.testing.assert_close(got[1], want[1])
    assert_agree(name, dgl, lambda _, g: getattr(g, function)(seeds(g), 1, relabel_nodes=False))


def test_hops_stop_when_nothing_is_new():
    assert build("homogeneous", mp).khop_in_subgraph(1, 10**12)[0].num_nodes() == 3


@pytest.mark.parametrize("name", ["hetero", "hetero_int32", "hetero_batch"])
@pytest.mark.parametrize(
    "make",
    [
        lambda g: g.node_type_subgraph(["user", "game"]),
        lambda g: g.node_type_subgraph(["studio", "game"]),
        lambda g: g.node_type_subgraph(["studio", "user"]),
        lambda g: g.edge_type_subgraph(["plays", "makes"]),
        lambda g: g.edge_type_subgraph([("user", "follows", "user")]),
    ],
)
def test_by_types(dgl, name, make):
    assert_agree(name, dgl, lambda _, g: make(g))


def test_which_subgraphs_share_their_fields(dgl):
    def shown_on_parent(g):
        g.edge_type_subgraph(["plays"]).nodes["user"].data["by edge type"] = torch.ones(4)
        g.node_type_subgraph(["user"]).ndata["by node type"] = torch.ones(4)
        g.in_subgraph({"user": [0]}).nodes["user"].data["by node"] = torch.ones(4)
        return list(g.nodes["user"].data)

    assert shown_on_parent(build("hetero", mp)) == shown_on_parent(build("hetero", dgl))


def test_some_edges_of_a_block_are_a_block():
    block = build("block", mp)
    expected = mp.remove_edges(block, [0, 2, 3, 5], store_ids=True)
    assert_same_graph(block.edge_subgraph([1, 4], relabel_nodes=False), expected)
    assert_same_graph(block.edge_type_subgraph(["_E"]), block)


def test_messages_and_gradients_pass_through_a_subgraph(g):
    h, w = g.ndata["h"].requires_grad_(), g.edata["w"].requires_grad_()
    sub = g.subgraph([2, 0])
    assert sub.device == g.device
    mp.ops.u_mul_e_sum(sub, sub.ndata["h"], sub.edata["w"]).sum().backward()
    assert h.grad[:, 0].tolist() == [2, 0, 3 + 6, 0]
    assert w.grad.tolist() == [0, 3, 300, 0, 0, 300]


def test_the_stored_ids_are_the_users_own():
    g = build("int32", mp)
    with torch.inference_mode():
        sub = g.subgraph([2, 0])
        sub.ndata[mp.NID].fill_(99)
        sub.edata[mp.EID].fill_(99)
    assert_sound(sub)
    assert_same_graph(g.subgraph([2, 0]), build("int32", mp).subgraph([2, 0]))


@pytest.mark.parametrize("function", [*BY_NODES, "edge_subgraph"])
def test_output_device(function):
    sub = getattr(mp, function)(build("homogeneous", mp), [0], output_device="meta")
    assert sub.device == sub.ndata["h"].device == torch.device("meta")


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("homogeneous", lambda g: g.subgraph([0, 4]), "below 4, but found 4"),
        ("homogeneous", lambda g: g.subgraph([2, 1, 2]), "must not repeat, but node 2"),
        ("homogeneous", lambda g: g.subgraph(torch.tensor([True])), "each of the 4 nodes"),
        ("homogeneous", lambda g: g.edge_subgraph([-1]), "found -1"),
        ("homogeneous", lambda g: g.in_subgraph([0.5]), "must be integers"),
        ("homogeneous", lambda g: g.khop_in_subgraph(0, -1), "k must not be negative"),
        ("homogeneous", lambda g: g.khop_out_subgraph(7, 1), "found 7"),
        ("hetero", lambda g: g.subgraph([0]), "node type must be"),
        ("hetero", lambda g: g.out_subgraph({"cat": [0]}), "'cat'"),
        ("hetero", lambda g: g.edge_subgraph([0]), "edge type must be"),
        ("hetero", lambda g: g.node_type_subgraph(["studio"]), "no edge type"),
        ("hetero", lambda g: g.edge_type_subgraph([]), "one or more"),
        ("hetero", lambda g: g.edge_type_subgraph(["plays", "plays"]), "once each"),
        ("block", lambda g: g.subgraph({"_N": [0]}), "block"),
        ("block", lambda g: g.edge_subgraph([0]), "block"),
        ("block", lambda g: g.in_subgraph({"_N": [0]}), "block"),
        ("block", lambda g: g.khop_out_subgraph({"_N": [0]}, 1), "block"),
    ],
)
def test_errors(name, make, message):
    with pytest.raises(mp.DGLError, match=message):
        make(build(name, mp))
