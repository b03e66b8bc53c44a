"""``from_dgl`` and ``to_dgl``."""

import pytest
import torch

import mpkernels as mp
from tests.graphs.twins import CATALOGUE, assert_same_graph, twins


@pytest.mark.parametrize("name", CATALOGUE)
def test_both_ways(dgl, name):
    ours, theirs = twins(name, dgl)
    converted, back = mp.from_dgl(theirs), mp.to_dgl(ours)
    assert (type(converted), type(back)) == (type(ours), type(theirs))
    assert_same_graph(converted, theirs)
    assert_same_graph(back, theirs)


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_edge_ids_survive_any_format(dgl, form):
    ours, theirs = twins("hetero", dgl)
    assert_same_graph(mp.from_dgl(theirs.formats(form)), ours)


def test_lazy_fields_and_unsorted_types_of_a_subgraph(dgl):
    whole = CATALOGUE["hetero"](dgl)
    for part in (whole.subgraph({"user": [2, 0]}), whole.edge_type_subgraph(["plays", "makes"])):
        assert_same_graph(mp.from_dgl(part), part)


def test_tensors_are_shared_and_the_rest_is_not(dgl):
    g = CATALOGUE["homogeneous"](mp)
    g.ndata["h"].requires_grad_()
    g.smiles = "CCO"
    theirs = mp.to_dgl(g)
    back = mp.from_dgl(theirs)
    assert back.ndata["h"] is g.ndata["h"]
    assert vars(back) == {"smiles": "CCO"}
    theirs.ndata["new"] = torch.ones(4)
    theirs.edges()[0].fill_(99)
    assert_same_graph(back, g)
    assert_same_graph(g, CATALOGUE["homogeneous"](mp))


def test_a_graph_of_the_wrong_library_is_refused(dgl):
    ours, theirs = twins("homogeneous", dgl)
    with pytest.raises(mp.DGLError, match="takes a graph of real DGL"):
        mp.from_dgl(ours)
    with pytest.raises(mp.DGLError, match="mpkernels graph"):
        mp.to_dgl(theirs)
