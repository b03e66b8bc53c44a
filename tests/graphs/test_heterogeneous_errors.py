"""What heterogeneous graphs and blocks refuse, and what they say."""

import pytest
import scipy.sparse
import torch

import mpkernels as mp
from mpkernels import DGLError
from tests.graphs.twins import CATALOGUE, COUNTS, EDGES, HETERO, two_sided


def shared_name(lib):
    return lib.heterograph({("a", "e", "b"): EDGES, ("b", "e", "a"): EDGES})


def unequal(g):
    g.nodes["game"].data["h"] = torch.ones(3, 5, dtype=torch.float64)
    return g


def without_follows(lib, g):
    metagraph = g.metagraph()
    metagraph.remove_edge("user", "user")
    lib.to_heterogeneous(lib.to_homogeneous(g), g.ntypes, g.etypes, metagraph=metagraph)


REFUSED_BY_BOTH = {
    "at least one edge type": lambda lib, _: lib.heterograph({}),
    "three strings": lambda lib, _: lib.heterograph({"e": EDGES}),
    "'studio' has no count": lambda lib, _: lib.heterograph(HETERO, {"user": 4, "game": 3}),
    "'plays', 'game'.*below 3, but found 3": lambda lib, _: lib.heterograph(
        HETERO, COUNTS | {"user": 3}
    ),
    "num_src_nodes must be a dict": lambda lib, _: lib.create_block(HETERO, 4, 4),
    "destination ids .* below 2": lambda lib, _: lib.create_block(EDGES, 3, 2),
    "both 2 and 3 nodes": lambda lib, _: lib.bipartite_from_scipy(scipy.sparse.eye(2, 3), *"aea"),
    "node 7 needs the attribute": lambda lib, _: lib.bipartite_from_networkx(
        two_sided(u_for_edge=5, v_for_edge=7), *"uev"
    ),
    r"edge \(9, 5\) does not lead": lambda lib, _: lib.bipartite_from_networkx(
        two_sided(u_for_edge=9, v_for_edge=5), *"uev"
    ),
    r"node type must be one of \['game', 'studio', 'user'\]": lambda _, g: g.nodes(),
    "but got 'cat'": lambda _, g: g.nodes["cat"],
    r"source node type must be one of \['user'\]": lambda _, g: g["plays"].srcnodes["game"],
    "edge type must be one of .* but got None": lambda _, g: g.edges(),
    r"\('a', 'e', 'b'\), \('b', 'e', 'a'\)\], but got 'e'": lambda lib, _: shared_name(
        lib
    ).num_edges("e"),
    "no edge type matches": lambda _, g: g["game", :, "game"],
    "the only slice": lambda _, g: g["follows"].nodes[0:2],
    "must be a dict from types": lambda _, g: g.ndata.update({"x": torch.ones(9)}),
    "needs 1 rows": lambda _, g: g.nodes[0, "user"].data.update({"x": torch.ones(4)}),
    "type 'game' has no node field 'x'": lambda lib, g: lib.to_homogeneous(g, ["x"]),
    r"\[3, 5\] in type 'game', but": lambda lib, g: lib.to_homogeneous(unequal(g), ["h"]),
    "takes a homogeneous graph": lambda lib, g: lib.to_heterogeneous(g, g.ntypes, g.etypes),
    "blocks cannot be batched": lambda lib, _: lib.batch([lib.create_block(EDGES)] * 2),
    "graph 1 has the types": lambda lib, g: lib.batch([g, g["follows"]]),
    "node type must be one of": lambda lib, g: lib.sum_nodes(g, "h"),
}
REFUSED = REFUSED_BY_BOTH | {
    "which the metagraph lacks": without_follows,
    "takes a block": lambda lib, g: lib.block_to_graph(g),
    "room for 6": lambda lib, _: lib.rand_bipartite(*"uev", 2, 3, 7),
    "but graph 0 has .'user'.": lambda lib, g: lib.batch([g["follows"], g]),
    "list of graphs": lambda lib, g: lib.batch(g),
    "every node type needs counts": lambda _, g: g.set_batch_num_nodes({"user": [4]}),
    "node types in '_TYPE' .* below 2": lambda lib, g: lib.to_heterogeneous(
        lib.to_homogeneous(g), ["a", "b"], g.etypes
    ),
    "cannot be deleted": lambda _, g: g.nodes[0, "user"].data.pop("h"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_errors_name_the_cause(cause):
    with pytest.raises(DGLError, match=cause):
        REFUSED[cause](mp, CATALOGUE["hetero"](mp))


@pytest.mark.parametrize("cause", REFUSED_BY_BOTH)
def test_dgl_refuses_those_too(dgl, cause):
    with pytest.raises((dgl.DGLError, AssertionError, KeyError, ValueError)):
        REFUSED[cause](dgl, CATALOGUE["hetero"](dgl))


def test_a_bad_type_sets_no_other():
    g = CATALOGUE["hetero"](mp)
    with pytest.raises(DGLError, match="needs 3 rows"):
        g.ndata["x"] = {"user": torch.ones(4), "game": torch.ones(4)}
    assert "x" not in g.ndata
    assert g.ndata["x"] == {}
