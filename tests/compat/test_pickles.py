"""Under the name ``dgl``, what real DGL pickled loads: graphs and builtins."""

import pickle

import pytest
import torch

import mpkernels as mp
from tests.graphs.twins import CATALOGUE, EDGES, assert_same_graph


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_graph(dgl, carried, name):
    theirs = CATALOGUE[name](dgl)
    theirs.smiles = "CCO"
    ours = carried(theirs)
    assert (type(ours), vars(ours)) == (mp.DGLGraph, {"smiles": "CCO"})
    assert_same_graph(ours, theirs)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_relations_in_different_formats(dgl, carried, idtype):
    edges = {
        ("a", "coo", "b"): EDGES,
        ("a", "csr", "b"): ("csr", ([0, 2, 2, 3], [1, 0, 2], [2, 0, 1])),
        ("b", "csc", "a"): ("csc", ([0, 0, 1, 3], [1, 0, 2], [])),
        ("b", "last", "b"): ([0], [2]),
    }
    theirs = dgl.heterograph(edges, {"a": 3, "b": 3}, idtype)
    assert_same_graph(carried(theirs), theirs)


def test_a_subgraph_whose_fields_dgl_has_not_gathered_yet(dgl, carried):
    subgraph = CATALOGUE["homogeneous"](dgl).subgraph([2, 0])
    assert_same_graph(carried(subgraph), subgraph)


def halves(shape, dtype, ctx, id_range):
    return torch.full(shape, 0.5, dtype=dtype)


def test_initializers_are_kept(dgl, carried):
    theirs = CATALOGUE["homogeneous"](dgl)
    theirs.set_n_initializer(halves)
    theirs.set_e_initializer(dgl.init.zero_initializer)
    for ours in (carried(theirs), mp.from_dgl(theirs)):
        ours.add_nodes(1)
        assert ours.ndata["h"][-1].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda version, header, arrays: (3, header, arrays), "version 3.*save_graphs"),
        (lambda version, header, arrays: (version, header[:2], arrays), "damaged"),
        (lambda version, header, arrays: (version, header, arrays[:1]), "damaged"),
        (lambda version, header, arrays: (version, header, arrays * 2), "damaged"),
        (lambda version, header, arrays: (version, header, [a + 9 for a in arrays]), "below 3"),
    ],
)
def test_an_unknown_or_damaged_graph_is_refused(dgl, aliased, monkeypatch, damage, message):
    states = dgl.heterograph_index.HeteroPickleStates
    whole = states.__getstate__
    monkeypatch.setattr(states, "__getstate__", lambda self: damage(*whole(self)))
    pickled = pickle.dumps(dgl.graph(EDGES))
    with aliased(), pytest.raises(mp.DGLError, match=message):
        pickle.loads(pickled)


def test_builtins(dgl, carried):
    def builtins(fn):
        return [
            fn.copy_u("a", "b"),
            fn.copy_e("a", "b"),
            fn.e_div_v("a", "b", "c"),
            fn.max("a", "b"),
        ]

    assert carried(builtins(dgl.function)) == builtins(mp.function)
