import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from tests.graphs.structure import (
    assert_agree,
    assert_same_signature,
    assert_sound,
    build,
    some,
)
from tests.graphs.twins import CATALOGUE, GRAPHS, assert_same_graph, twins

MUTATIONS = {
    "add_nodes": (2,),
    "add_edges": ([0, 5], [1, 2]),
    "remove_nodes": ([0],),
    "remove_edges": ([1, 2],),
}


def rows(count, width):
    return torch.arange(count * width, dtype=torch.float64).reshape(count, width)


def in_sums(g):
    return mp.ops.copy_u_sum(g, g.srcdata["h"])


def expected_in_sums(g):
    src, dst = g.edges()
    return g.srcdata["h"].new_zeros(g.num_dst_nodes(), 2).index_add(0, dst, g.srcdata["h"][src])


@pytest.mark.parametrize("name", MUTATIONS)
def test_signatures(dgl, name):
    assert_same_signature(getattr(mp, name), getattr(dgl, name))
    assert_same_signature(getattr(mp.DGLGraph, name), getattr(dgl.DGLGraph, name), skip=1)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize(
    ("count", "data"),
    [(2, None), (2, {"h": rows(2, 2)}), (1, {"new": torch.tensor([True])}), (0, None)],
)
def test_add_nodes(dgl, name, count, data):
    assert_agree(name, dgl, lambda library, g: library.add_nodes(g, count, data, g.ntypes[-1]))


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize(
    ("u", "v", "data"),
    [
        (1, 0, None),
        ([0, 1], [1, 1], {"w": rows(2, 1)}),
        (0, [1, 14, 0], {"new": rows(3, 4)}),
        ([12, 3], 1, None),
        ([], [], None),
    ],
)
def test_add_edges(dgl, name, u, v, data):
    def make(library, g):
        return library.add_edges(g, u, v, data, g.canonical_etypes[-1])

    assert_agree(name, dgl, make)


@pytest.mark.parametrize("name", [*GRAPHS, "tangle"])
@pytest.mark.parametrize("store_ids", [False, True])
def test_remove_nodes(dgl, name, store_ids):
    def make(library, g):
        ntype = g.ntypes[-1]
        return library.remove_nodes(g, some(g.num_nodes(ntype))[1:] * 2, ntype, store_ids)

    assert_agree(name, dgl, make)


@pytest.mark.parametrize("name", [*GRAPHS, "tangle"])
@pytest.mark.parametrize("store_ids", [False, True])
def test_remove_edges(dgl, name, store_ids):
    def make(library, g):
        etype = g.canonical_etypes[-1]
        return library.remove_edges(g, some(g.num_edges(etype)) * 2, etype, store_ids)

    assert_agree(name, dgl, make)


def test_a_block_loses_edges(dgl):
    blocks = twins("block", dgl)
    for block in blocks:
        block.remove_edges([4, 1], store_ids=True)
    assert_same_graph(*blocks)


def test_each_side_of_a_block_grows_alone():
    block = CATALOGUE["block"](mp)
    block.add_edges([0, 1], [0, 6])
    block.add_nodes(1, ntype="SRC/_N")
    assert (block.is_block, block.num_src_nodes(), block.num_dst_nodes()) == (True, 5, 7)
    assert_sound(block)
    torch.testing.assert_close(in_sums(block), expected_in_sums(block))


def test_a_graph_built_edge_by_edge(dgl):
    def make(library, g):
        g = g.clone()
        for node in range(6):
            g.add_edges(node, node // 2, {"w": rows(1, 1) + node})
            g.add_edges(torch.tensor(node), torch.tensor([node + 1]))
        return g

    assert_agree("empty", dgl, make)


def test_initializers_fill_the_open_rows(dgl):
    def ids(shape, dtype, ctx, id_range):
        column = torch.arange(id_range.start, id_range.stop, dtype=dtype).unsqueeze(1)
        return column.expand(shape) + 1

    def make(library, g):
        g = library.graph(g.edges())
        g.ndata["h"], g.edata["w"] = rows(3, 2), rows(6, 1)
        g.set_n_initializer(ids)
        g.set_e_initializer(ids, "w")
        g.remove_edges([0])
        g.add_nodes(1, {"new": rows(1, 3)})
        g.add_edges(5, 0, {"new": rows(1, 3)})
        return g

    assert_agree("homogeneous", dgl, make)


@pytest.mark.parametrize("name", MUTATIONS)
def test_those_who_share_the_old_structure_keep_it(g, name):
    h = g.ndata["h"].requires_grad_()
    before, pending = in_sums(g).detach(), in_sums(g).sum()
    degrees = g.out_degrees()
    sharers = [g.clone(), g.local_var(), mp.batch([g])]
    g.label = "kept"
    expected = getattr(mp, name)(g, *MUTATIONS[name])

    assert getattr(g, name)(*MUTATIONS[name]) is None
    assert_same_graph(g, expected)
    assert g.label == expected.label == "kept"
    torch.testing.assert_close(in_sums(g), expected_in_sums(g))
    for sharer in sharers:
        assert (sharer.num_nodes(), sharer.num_edges()) == (4, 6)
        assert in_sums(sharer).equal(before)
    pending.backward()
    assert h.grad[:, 0].equal(degrees.float())


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_local_scope_undoes_a_mutation(name):
    g = build("batched", mp)
    with g.local_scope():
        g.ndata["before"] = g.ndata["h"]
        getattr(g, name)(*MUTATIONS[name])
        g.update_all(fn.copy_u("before", "m"), fn.sum("m", "after"))
        torch.testing.assert_close(g.ndata["after"], expected_in_sums(g))
    assert_same_graph(g, build("batched", mp))


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_structure_changed_in_inference_mode_trains(name):
    g = build("homogeneous", mp)
    with torch.inference_mode():
        getattr(g, name)(*MUTATIONS[name])
    assert_sound(g)


def test_mutating_one_relation_of_a_graph_leaves_the_graph():
    g = build("hetero", mp)
    g["plays"].add_edges(7, 7)
    g.edge_type_subgraph(["follows"]).remove_nodes(0)
    assert_same_graph(g, build("hetero", mp))


def test_a_batch_that_lost_nodes_unbatches():
    g = build("batched", mp)
    members = mp.unbatch(g)
    g.remove_nodes([1, 4, 5, 8])
    for got, member, lost in zip(mp.unbatch(g), members, [[1], [0, 1], [2]], strict=True):
        assert_same_graph(got, mp.remove_nodes(member, lost))


def test_gradients_reach_old_and_new_rows():
    def total(h, new):
        g = build("homogeneous", mp)
        g.ndata["h"] = h
        g.add_nodes(2, {"h": new})
        g.add_edges([4, 5], 6)
        g.remove_nodes(1)
        g.remove_edges(0)
        return in_sums(g)

    torch.autograd.gradcheck(total, (rows(4, 2).requires_grad_(), rows(2, 2).requires_grad_()))


def test_editing_the_ids_afterwards_changes_nothing():
    g, ids = mp.graph(([], [])), torch.tensor([0, 1], dtype=torch.int32)
    g.add_edges(ids, ids)
    ids.fill_(99)
    assert_sound(g)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("add_nodes", (-1,), "got -1"),
        ("add_nodes", (1.5,), "num must be an integer"),
        ("add_nodes", (2**31 - 2,), "nodes must number"),
        ("add_nodes", (2, {"h": rows(1, 2)}), "'h' needs 2 rows"),
        ("add_nodes", (1, {"h": rows(1, 3)}), r"float64\[9, 2\].* float64\[1, 3\]"),
        ("add_nodes", (1, {"h": rows(1, 2).float()}), "cannot be float32"),
        ("add_nodes", (1, {"h": [[1, 2]]}), "must be a tensor"),
        ("add_nodes", (1, rows(1, 2)), "data must map"),
        ("add_nodes", (1, None, "cat"), "'cat'"),
        ("add_edges", (-1, 0), "found -1"),
        ("add_edges", (0, 2**31 - 1), "destination ids"),
        ("add_edges", (0.5, 1), "must be integers"),
        ("add_edges", ([0, 1], [0, 1, 2]), "2 source ids but 3"),
        ("add_edges", (20, 0, {"w": rows(1, 2)}), "edge field 'w'"),
        ("add_edges", (0, 0, None, "likes"), "'likes'"),
        ("remove_nodes", ([0, 9],), "below 9, but found 9"),
        ("remove_nodes", (torch.ones(9, dtype=torch.bool),), "must be integers"),
        ("remove_edges", ([0, -1],), "found -1"),
    ],
)
def test_an_error_changes_nothing(name, arguments, message):
    g = build("batched", mp)
    with pytest.raises(mp.DGLError, match=message):
        getattr(g, name)(*arguments)
    assert_same_graph(g, build("batched", mp))


def test_a_failing_initializer_changes_nothing():
    g = build("homogeneous", mp)
    g.set_n_initializer(lambda *_: None)
    with pytest.raises(mp.DGLError, match="initializer"):
        g.add_edges(0, 9)
    assert_same_graph(g, build("homogeneous", mp))


def test_a_block_keeps_its_nodes():
    with pytest.raises(mp.DGLError, match="block"):
        CATALOGUE["block"](mp).remove_nodes(0, "_N")
