"""Heterogeneous graphs and blocks, beside DGL: constructors, views, conversion and batching."""

import copy
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import scipy.sparse
import torch

import mpkernels as mp
from mpkernels import DGLError
from tests.graphs.twins import (
    CATALOGUE,
    EDGES,
    GRAPHS,
    HETERO,
    WITH_EDGES,
    assert_same,
    filled,
    node_types,
    twins,
    two_sided,
)

NARROW = tuple(torch.tensor(ids, dtype=torch.int32) for ids in EDGES)
CSR = torch.tensor([0, 2, 2, 3, 3]), torch.tensor([1, 4, 0]), torch.tensor([2, 0, 1])


MADE = {
    "inferred": lambda lib: lib.heterograph(HETERO),
    "narrow": lambda lib: lib.heterograph({("b", "e", "a"): NARROW, ("a", "e", "b"): NARROW}),
    "pairs": lambda lib: lib.heterograph({("a", "e", "b"): [(0, 1), (2, 1), (1, 4)]}),
    "csr": lambda lib: lib.heterograph({("a", "e", "b"): ("csr", CSR)}).edges(),
    "csc": lambda lib: lib.create_block(("csc", CSR)),
    "isolated_type": lambda lib: lib.heterograph(
        {("z", "e", "a"): EDGES}, {"z": 3, "a": 5, "m": 2}
    ),
    "one_named_type": lambda lib: lib.heterograph({("a", "e", "a"): EDGES}),
    "nothing": lambda lib: lib.heterograph({("a", "e", "b"): ([], [])}),
    "block": lambda lib: lib.create_block(NARROW),
    "hetero_block": lambda lib: lib.create_block(HETERO),
    "block_of_other_names": lambda lib: lib.create_block(
        {("a", "e", "c"): EDGES}, {"a": 4, "x": 1}, {"c": 3, "b": 2}
    ),
    "block_to_graph": lambda lib: [
        lib.block_to_graph(CATALOGUE[name](lib)) for name in ("block", "hetero_block")
    ],
    "scipy": lambda lib: [
        lib.bipartite_from_scipy(scipy.sparse.random(4, 7, 0.4, fmt, random_state=0), *"zea", "w")
        for fmt in ("coo", "csr", "csc")
    ],
    "networkx": lambda lib: [
        lib.bipartite_from_networkx(two_sided(), *"zea", ["x"], ["w"], ["y"], name, torch.int32)
        for name in (None, "id")
    ],
}


@pytest.mark.parametrize("make", MADE.values(), ids=MADE)
def test_constructors(dgl, make):
    assert_same(make(mp), make(dgl))


def test_rand_bipartite_draws_distinct_edges():
    g = mp.rand_bipartite("z", "e", "a", 3, 5, 15, torch.int32)
    assert (g.canonical_etypes, g.idtype) == ([("z", "e", "a")], torch.int32)
    assert torch.equal(g.adj_external().to_dense(), torch.ones(3, 5))


def by_edge_type(call):
    return lambda lib, g: [call(lib, g, etype) for etype in g.canonical_etypes]


def set_by_type(_, g):
    g.dstnodes[g.dsttypes[-1]].data["last"] = g.dstnodes(g.dsttypes[-1])
    for view, types, count in [
        (g.srcdata, g.srctypes, g.num_src_nodes),
        (g.edata, g.etypes, g.num_edges),
    ]:
        first = torch.arange(count(types[0]))
        view["new"] = {types[0]: first} if len(types) > 1 else first
    del g.edata["w"]
    return g, g.srcdata.pop("h")


def scoped(_, g):
    with g.local_scope():
        set_by_type(_, g)
    set_by_type(_, g.local_var())
    return g


def exported(_, g):
    result = g.to_networkx(["h"], ["w"], "nt", "et")
    edges = [(u, int(v), *rest) for u, v, *rest in result.edges(data=True, keys=True)]
    return list(result.nodes(data=True)), edges


ON_ANY = {
    "types": lambda _, g: [
        *(g.ntypes, g.srctypes, g.dsttypes, g.etypes, g.canonical_etypes),
        *(g.is_homogeneous, g.is_unibipartite, g.is_block, g.is_multigraph),
        [g.get_ntype_id(name) for name in node_types(g)],
        [g.get_ntype_id_from_src(name) for name in g.srctypes],
        [g.get_ntype_id_from_dst(name) for name in g.dsttypes],
        [(g.get_etype_id(name), g.to_canonical_etype(name)) for name in g.etypes],
        *(list(g.metagraph().nodes), list(g.metagraph().edges(keys=True))),
    ],
    "counts": lambda _, g: [
        *(g.num_nodes(), g.num_src_nodes(), g.num_dst_nodes(), g.num_edges(), g.batch_size),
        [(g.num_nodes(name), g.nodes(name)) for name in g.ntypes],
        [(g.num_src_nodes(name), g.srcnodes(name)) for name in g.srctypes],
        [(g.num_dst_nodes(name), g.dstnodes(name)) for name in g.dsttypes],
    ],
    "structure": by_edge_type(
        lambda _, g, etype: [
            *(g.edges("all", etype=etype), g.edges(order="srcdst", etype=etype)),
            *(g.in_degrees(etype=etype), g.out_degrees(etype=etype)),
            g.adj_external(True, scipy_fmt="coo", etype=etype).toarray(),
        ]
    ),
    "fields": lambda _, g: [
        *(g.ndata["h"], g.srcdata["h"], g.dstdata["h"], g.edata["w"]),
        *(list(g.ndata), len(g.edata), "h" in g.dstdata),
        [g.srcnodes[name].data for name in g.srctypes],
        [g.dstnodes[name].data for name in g.dsttypes],
        [g.node_attr_schemes(name) for name in g.ntypes],
        [g.edge_attr_schemes(name) for name in g.etypes],
    ],
    "set_by_type": set_by_type,
    "scopes": scoped,
    "copies": lambda _, g: [g.int(), g.long(), g.local_var(), g.to("cpu"), g.formats(["coo"])],
    "slices": by_edge_type(lambda _, g, etype: [g[etype], g[etype[1]], g[etype[0], :, etype[2]]]),
    "merged_slices": by_edge_type(lambda _, g, etype: [g[etype[0], :, :], g[:, :, etype[2]]]),
}


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize("call", ON_ANY.values(), ids=ON_ANY)
def test_graphs_and_blocks(dgl, call, name):
    ours, theirs = twins(name, dgl)
    assert_same(call(mp, ours), call(dgl, theirs))


def split_again(lib, g):
    nodes = {name: torch.tensor([g.num_nodes(name)] * 2, dtype=g.idtype) for name in g.ntypes}
    edges = {
        etype: torch.tensor([g.num_edges(etype)] * 2, dtype=g.idtype)
        for etype in g.canonical_etypes
    }
    declared = lib.batch([g, g])
    declared.set_batch_num_nodes(nodes)
    declared.set_batch_num_edges(edges)
    return declared.batch_size, lib.unbatch(lib.batch([g, g]), nodes, edges)


ON_GRAPHS = {
    "to_networkx": exported,
    "clone": lambda _, g: g.clone(),
    "batch": lambda lib, g: [lib.batch([g, g]), lib.batch([g, g], ndata=["h"], edata=None)],
    "unbatch": lambda lib, g: [
        lib.unbatch(lib.batch([g, g])),
        lib.slice_batch(lib.batch([g, g]), 1, store_ids=True),
    ],
    "splits": split_again,
    "readouts": lambda lib, g: [
        [lib.sum_nodes(g, "h", ntype=name) for name in g.ntypes],
        [lib.broadcast_nodes(g, torch.eye(g.batch_size), ntype=name) for name in g.ntypes],
        [lib.sum_edges(g, "w", "w", etype=name) for name in g.etypes],
        [lib.softmax_edges(g, "w", etype=name) for name in g.etypes],
    ],
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("call", ON_GRAPHS.values(), ids=ON_GRAPHS)
def test_graphs(dgl, call, name):
    ours, theirs = twins(name, dgl)
    assert_same(call(mp, ours), call(dgl, theirs))


def there_and_back(lib, g):
    merged = lib.to_homogeneous(g, ["h"], ["w"])
    return [
        *(
            merged,
            lib.to_homogeneous(g),
            lib.to_homogeneous(g, store_type=False, return_count=True),
        ),
        lib.to_heterogeneous(merged, g.ntypes, g.etypes, metagraph=g.metagraph()),
        lib.to_heterogeneous(merged, g.ntypes[::-1], [*g.etypes[::-1], "unused"]),
    ]


@pytest.mark.parametrize("name", [name for name in GRAPHS if name in WITH_EDGES])
def test_to_homogeneous_and_back(dgl, name):
    assert_same(*map(there_and_back, (mp, dgl), twins(name, dgl)))


def test_to_homogeneous_and_back_without_edges():
    g = mp.heterograph({("a", "e", "b"): ([], [])}, {"a": 2, "b": 0})
    merged = mp.to_homogeneous(g)
    with pytest.raises(DGLError, match="give a metagraph"):
        mp.to_heterogeneous(merged, g.ntypes, g.etypes)
    back = mp.to_heterogeneous(merged, g.ntypes, g.etypes, metagraph=g.metagraph())
    del back.ndata[mp.NID], back.edata[mp.EID]
    assert_same(back, g)


def test_a_heterogeneous_block_sets_destinations_by_name():
    block = CATALOGUE["hetero_block"](mp)
    block.dstdata["new"] = {"user": torch.ones(3)}
    assert "new" in block.dstnodes["user"].data
    assert "new" not in block.srcdata


def test_to_heterogeneous_sorts_out_mixed_rows(dgl):
    def split(lib):
        g = filled(lib.graph(EDGES, num_nodes=4))
        g.ndata["t"], g.edata["t"] = torch.tensor([1, 0, 1, 0]), torch.tensor([0, 0, 1, 1, 0, 0])
        return lib.to_heterogeneous(g, ["b", "a", "none"], ["y", "x"], "t", "t")

    assert_same(split(mp), split(dgl))


def test_fields_by_ids(dgl):
    def edit(g, hetero):
        rows = torch.arange(4.0, dtype=torch.float64).view(2, 2)
        g.nodes[[2, 0]].data["h"] = g.nodes[torch.tensor([3, 1])].data["new"] = rows
        g.edges[[0, 1], [1, 1]].data["new"] = rows
        g.edges[1].data.update({"w": rows[:1, :1]})
        hetero.nodes[[1, 0], "game"].data["h"] = rows
        reads = g.nodes[range(2)], g.nodes[:], g.edges[:], g.edges[0, 2], hetero.nodes[1, "user"]
        return g, hetero, [selection.data for selection in reads]

    assert_same(*map(edit, twins("homogeneous", dgl), twins("hetero", dgl)))


def test_a_slice_shares_fields_but_not_scopes():
    g = CATALOGUE["hetero"](mp)
    plays = g["plays"]
    plays.dstdata["kept"] = torch.ones(3)
    with plays.local_scope():
        plays.edata["scratch"] = torch.ones(5)
        assert "scratch" not in g.edata
    assert list(g.ndata["kept"]) == ["game"]


def test_a_block_becomes_homogeneous_with_its_sources_first():
    merged = mp.to_homogeneous(mp.create_block(([0, 2], [1, 0])))
    assert merged.ndata[mp.NTYPE].tolist() == [0, 0, 0, 1, 1]
    assert [ids.tolist() for ids in merged.edges()] == [[0, 2], [4, 3]]


def test_a_batch_matches_types_by_name():
    g = CATALOGUE["bipartite"](mp)
    assert g["plays"].ntypes != g.ntypes
    assert_same(mp.batch([g, g["plays"]]), mp.batch([g, g]))


@pytest.mark.parametrize("name", CATALOGUE)
def test_pickles_keep_types_ends_and_batches(name):
    g = CATALOGUE[name](mp)
    assert_same([copy.deepcopy(g), pickle.loads(pickle.dumps(g))], [g, g])


def test_a_pickle_with_sources_after_destinations_is_damaged():
    state = CATALOGUE["block"](mp).__getstate__()
    state["nodes"][0]["end"] = "v"
    with pytest.raises(DGLError, match="damaged"):
        object.__new__(mp.DGLGraph).__setstate__(state)


def test_a_block_crosses_to_a_worker_and_to_a_device():
    block = CATALOGUE["hetero_block"](mp)
    assert_same(ForkingPickler.loads(ForkingPickler.dumps(block)), block)
    moved = block.to("meta")
    assert (moved.is_block, moved.dsttypes) == (True, ["game", "user"])
    assert moved.dstdata["h"]["user"].is_meta


def test_repr():
    g = mp.heterograph({("a", "e", "b"): EDGES})
    g.dstdata["h"] = torch.ones(3, 2)
    assert repr(g) == (
        "Graph(num_nodes={'a': 3, 'b': 3}, num_edges={('a', 'e', 'b'): 6},\n"
        "      nodes['b'].data={'h': float32[3, 2]})"
    )
    block = mp.create_block(NARROW, 4)
    block.srcdata["h"] = torch.ones(4)
    assert repr(block) == (
        "Block(num_src_nodes=4, num_dst_nodes=3, num_edges=6, idtype=torch.int32,\n"
        "      srcdata={'h': float32[4]})"
    )
