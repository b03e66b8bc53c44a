"""The forms that arguments may take, and what the wrong ones are told."""

import inspect

import numpy as np
import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError
from tests.graphs.structure import assert_same_signature
from tests.graphs.twins import CATALOGUE, assert_same, assert_same_graph, twins

STEP = fn.copy_u("h", "m"), fn.sum("m", "h")


def required(call):
    parameters = inspect.signature(call).parameters.values()
    return [p.name for p in parameters if p.default is p.empty]


SETTINGS = {"k": 1, "coefs": [1], "metapaths": {}}
FUNCTIONS = {name: call for name in mp.__all__ if inspect.isfunction(call := getattr(mp, name))}
OF_A_GRAPH = {
    name: call
    for name, call in FUNCTIONS.items()
    if name not in ("from_dgl", "empty_cache", "explain")
    and required(call)[0] in ("g", "G", "graph", "graphs", "block")
} | {
    name: getattr(mp, name)(*[SETTINGS[needed] for needed in required(getattr(mp, name))])
    for name in mp.transforms.__all__
    if name not in (*FUNCTIONS, "BaseTransform", "Compose")
}


@pytest.mark.parametrize("call", OF_A_GRAPH.values(), ids=OF_A_GRAPH)
def test_what_is_no_graph_is_refused(call):
    with pytest.raises(DGLError, match=r"graph.*but got .*int"):
        call(3, *[1] * (len(required(call)) - 1))


WRONG = {
    "ntypes must be a list": lambda g: g.node_type_subgraph(0),
    "etypes must be a list": lambda g: g.edge_type_subgraph(0),
    "metapath must be a list": lambda g: mp.metapath_reachable_graph(g, 2),
    "edge_feat_names must be a list": lambda g: g.add_self_loop(1.0),
    "node_attrs must be a list": lambda g: g.to_networkx(True),
    "must be a networkx": lambda g: mp.to_heterogeneous(
        mp.to_homogeneous(g), g.ntypes, g.etypes, metagraph=g.canonical_etypes
    ),
    "r must be a number": lambda g: mp.radius_graph(g.ndata["h"], "2"),
    "p must be a number": lambda _: mp.DropEdge(None),
    "a list of transforms": lambda _: mp.Compose(mp.AddReverse()),
    "formats must be a list": lambda g: mp.save_graphs("unwritten.bin", g, formats=3),
    "groups of ids": lambda g: g.prop_nodes(0, *STEP),
    "expected a message function": lambda g: mp.prop_nodes(g, [[0]]),
}


@pytest.mark.parametrize("cause", WRONG)
def test_wrong_arguments_are_named(cause):
    with pytest.raises(DGLError, match=cause):
        WRONG[cause](CATALOGUE["homogeneous"](mp))


def test_a_string_is_one_name():
    g = CATALOGUE["hetero"](mp)
    assert g.edge_type_subgraph("plays").etypes == ["plays"]
    assert g.node_type_subgraph("user").etypes == ["follows"]
    g.nodes["studio"].data["feat"] = torch.tensor([[1.0, 3], [2, 2]])
    mp.RowFeatNormalizer(node_feat_names="feat")(g)
    assert g.nodes["studio"].data["feat"].tolist() == [[0.25, 0.75], [0.5, 0.5]]


@pytest.mark.parametrize(
    "call", [mp.edge_subgraph, mp.in_subgraph, mp.remove_edges, mp.remove_nodes]
)
def test_a_mask_as_dgl_saves_it_does_not_pass_for_ids(call):
    g = CATALOGUE["homogeneous"](mp)
    with pytest.raises(DGLError, match="uint8"):
        call(g, (g.edata["w"][:, 0] > 0).to(torch.uint8))


def test_forms_that_dgl_programs_use(dgl):
    def results(lib):
        g, hetero = CATALOGUE["homogeneous"](lib), CATALOGUE["hetero"](lib)
        return [
            lib.to_homogeneous(hetero, ndata=hetero.ndata, edata=hetero.edata.keys()),
            lib.add_edges(g, [torch.tensor([0]), torch.tensor([3])], list(torch.tensor([1, 2]))),
        ]

    assert_same(results(mp), results(dgl))


def test_a_mask_may_be_an_array(g):
    assert_same_graph(g.subgraph(np.array([True, False, True, False])), g.subgraph([0, 2]))
    with pytest.raises(DGLError, match="each of the 6 edges"):
        g.edge_subgraph(np.ones(4, bool))


@pytest.mark.parametrize("name", ["prop_nodes", "prop_edges"])
def test_propagation_as_a_function(dgl, name):
    ours, theirs = twins("homogeneous", dgl)
    getattr(mp, name)(ours, [[1], [0, 2]], *STEP)
    step = dgl.function.copy_u("h", "m"), dgl.function.sum("m", "h")
    getattr(dgl, name)(theirs, [[1], [0, 2]], *step, None)
    assert_same_graph(ours, theirs)
    assert_same_signature(getattr(mp, name), getattr(dgl, name))


@pytest.mark.parametrize("name", ["prop_nodes", "prop_edges"])
def test_a_bad_later_group_undoes_the_earlier_ones(g, name):
    before, view = g.clone(), g["_E"]
    with pytest.raises(DGLError, match="found 9"):
        getattr(g, name)([[1], [9]], *STEP, lambda nodes: {"new": nodes.data["h"], **nodes.data})
    assert_same_graph(g, before)
    assert_same_graph(view, before)


def test_laplacian_pe_is_lap_pe():
    g, results = CATALOGUE["homogeneous"](mp), []
    for encode in (mp.laplacian_pe, mp.lap_pe):
        np.random.seed(0)
        results.append(encode(g, 5, True, True))
    torch.testing.assert_close(*results, equal_nan=True)
