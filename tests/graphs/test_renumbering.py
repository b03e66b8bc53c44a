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
from tests.graphs.twins import GRAPHS, HOMOGENEOUS, assert_same_graph

each_graph = pytest.mark.parametrize("name", [*GRAPHS, "tangle"])


def as_tensors(nodes, g):
    if isinstance(nodes, dict):
        return {ntype: as_tensors(ids, g) for ntype, ids in nodes.items()}
    return torch.tensor(nodes, dtype=g.idtype)


def sparse(g, seed=0):
    return g.edge_subgraph(some_edges(g, seed), relabel_nodes=False)


@pytest.mark.parametrize("name", ["compact_graphs", "to_block", "reorder_graph"])
def test_signatures(dgl, name):
    assert_same_signature(getattr(mp, name), getattr(dgl, name))


@each_graph
@pytest.mark.parametrize(
    "make",
    [
        lambda library, g: library.compact_graphs(g),
        lambda library, g: library.compact_graphs(sparse(g), as_tensors(some_nodes(g), g)),
        lambda library, g: library.compact_graphs(g, copy_ndata=False),
        lambda library, g: library.compact_graphs(sparse(g), copy_edata=False),
        lambda library, g: library.compact_graphs([sparse(g, 1), sparse(g, 2)])[0],
        lambda library, g: library.compact_graphs([sparse(g, 1), sparse(g, 2)])[1],
    ],
)
def test_compact_graphs(dgl, name, make):
    assert_agree(name, dgl, make)


def test_compacting_graphs_with_different_relations(dgl):
    def make(library, g):
        return library.compact_graphs([g.edge_type_subgraph(["double"]), sparse(g)])[1]

    assert_agree("relations", dgl, make)
    assert mp.compact_graphs([]) == []


@each_graph
@pytest.mark.parametrize("include", [True, False])
def test_to_block(dgl, name, include):
    def of_seeds(library, g):
        seeds = as_tensors(some_nodes(g), g)
        return library.to_block(g.in_subgraph(seeds), seeds, include)

    assert_agree(name, dgl, lambda library, g: library.to_block(g, include_dst_in_src=include))
    assert_agree(name, dgl, of_seeds)


def test_a_block_has_no_edges_to_types_without_destinations(dgl):
    assert_agree("hetero", dgl, lambda library, g: library.to_block(g, {"game": [2, 0, 1]}))


@pytest.mark.parametrize(("sources", "include"), [([1, 0, 2, 3], True), ([3, 2, 1, 0], False)])
def test_a_block_with_given_sources(g, sources, include):
    block = mp.to_block(g, [1, 0, 2], include, sources)
    assert_sound(block)
    assert block.srcdata[mp.NID].tolist() == sources
    assert mp.ops.copy_u_sum(block, block.srcdata["h"]).equal(
        mp.ops.copy_u_sum(g, g.ndata["h"])[[1, 0, 2]]
    )


@pytest.mark.parametrize("name", HOMOGENEOUS[:-1])
@pytest.mark.parametrize("nodes", [None, "rcmk", "custom"])
@pytest.mark.parametrize("edges", ["src", "dst", "custom"])
def test_reorder_graph(dgl, name, nodes, edges):
    g = build(name, mp)
    config = {
        "nodes_perm": torch.randperm(g.num_nodes(), dtype=g.idtype),
        "edges_perm": torch.randperm(g.num_edges(), dtype=g.idtype),
    }
    got, want = (build(name, lib).reorder_graph(nodes, edges, True, config) for lib in (mp, dgl))
    assert_sound(got)
    # DGL's sort is not stable, so the edges of one node may stand in any order there.
    if edges != "custom":
        end = ("src", "dst").index(edges)
        assert got.edges()[end].equal(want.edges()[end])
    assert got.edata[mp.EID].equal(config["edges_perm"]) or edges != "custom"

    def by_old_id(h):
        return h.edge_subgraph(
            h.edata[mp.EID].argsort().to(h.idtype), relabel_nodes=False, store_ids=False
        )

    assert_same_graph(by_old_id(got), by_old_id(want))


def test_rcmk_on_a_larger_graph(dgl):
    got, want = (build("tangle", library).reorder_graph("rcmk") for library in (mp, dgl))
    assert got.ndata[mp.NID].equal(want.ndata[mp.NID])


def test_reordering_is_stable_and_may_store_no_ids(g):
    assert g.reorder_graph().edata[mp.EID].tolist() == [1, 4, 3, 0, 2, 5]
    assert g.reorder_graph(edge_permute_algo="dst").edata[mp.EID].tolist() == [2, 5, 0, 3, 4, 1]
    bare = g.reorder_graph("rcmk", store_ids=False)
    assert (list(bare.ndata), list(bare.edata)) == (["h"], ["w"])
    assert build("empty", mp).reorder_graph("rcmk").num_nodes() == 0


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("homogeneous", lambda g: mp.compact_graphs([g, g.subgraph([0])]), "graph 1 has .*: 1}"),
        ("homogeneous", lambda g: mp.compact_graphs([g, g.int()]), "int32"),
        ("homogeneous", lambda g: mp.compact_graphs(g, [4]), "found 4"),
        ("block", mp.compact_graphs, "block"),
        ("block", mp.to_block, "block"),
        ("hetero", lambda g: mp.to_block(g, [0]), "node type must be"),
        ("homogeneous", lambda g: mp.to_block(g, [0, 1]), "dst_nodes .* lacks node 2"),
        ("homogeneous", lambda g: mp.to_block(g, [0, 1, 2, 1]), "must not repeat"),
        ("homogeneous", lambda g: mp.to_block(g, None, False, [0, 2]), "src_nodes .* lacks node 1"),
        ("homogeneous", lambda g: mp.to_block(g, src_nodes=[2, 1, 0]), "must start with"),
        ("hetero", mp.reorder_graph, "homogeneous"),
        ("homogeneous", lambda g: g.reorder_graph("metis"), "needs permute_config"),
        ("homogeneous", lambda g: g.reorder_graph(None, "random"), "edge_permute_algo"),
        ("homogeneous", lambda g: g.reorder_graph("custom"), "nodes_perm"),
        (
            "homogeneous",
            lambda g: g.reorder_graph(None, "custom", True, {"edges_perm": [0]}),
            "all 6",
        ),
        (
            "homogeneous",
            lambda g: g.reorder_graph("custom", permute_config={"nodes_perm": [0, 1, 1, 2]}),
            "must not repeat",
        ),
    ],
)
def test_errors(name, make, message):
    with pytest.raises(mp.DGLError, match=message):
        make(build(name, mp))
