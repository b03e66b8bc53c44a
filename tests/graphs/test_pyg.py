"""Graphs to and from PyTorch Geometric."""

import sys

import pytest
import torch

import mpkernels as mp
from tests.graphs.twins import CATALOGUE, GRAPHS, assert_same, assert_same_graph

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def pyg():
    return pytest.importorskip("torch_geometric")


def molecule(pyg, nodes, edges):
    ends = torch.randint(nodes, (2, edges))
    return pyg.data.Data(torch.randn(nodes, 3), ends, torch.randn(edges, 2), torch.randn(1, 5))


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_comes_back_whole(pyg, name):
    g = CATALOGUE[name](mp)
    for etype in g.canonical_etypes:  # Where the counts are equal, PyG goes by the name.
        g.edges[etype].data["edge_w"] = g.edges[etype].data.pop("w")
    g.source = "a test"
    data = mp.to_pyg(g)
    assert data.validate()
    back = mp.from_pyg(data)
    assert_same_graph(back, g.long())
    assert vars(back) == vars(g)


@pytest.mark.parametrize("name", ["batched", "hetero_batch"])
def test_pyg_can_split_a_batch(pyg, name):
    g = CATALOGUE[name](mp)
    members = mp.to_pyg(g).to_data_list()
    assert [(m.num_nodes, m.num_edges) for m in members] == [
        (m.num_nodes(), m.num_edges()) for m in mp.unbatch(g)
    ]


def test_fields_are_those_that_pyg_gives_to_dgl(pyg, dgl):
    data = molecule(pyg, 5, 7)
    g = mp.from_pyg(data)
    assert_same_graph(g, pyg.utils.to_dgl(data))
    assert g.ndata["x"] is data.x
    assert g.y is data.y


def test_a_batch_keeps_its_members_and_labels(pyg):
    members = [molecule(pyg, 5, 7), molecule(pyg, 2, 0), molecule(pyg, 4, 4), molecule(pyg, 3, 0)]
    g = mp.from_pyg(pyg.data.Batch.from_data_list(members))
    assert_same_graph(g, mp.batch(map(mp.from_pyg, members)))
    assert_same(g.y, torch.cat([data.y for data in members]))


def test_other_forms_of_edges(pyg):
    assert mp.from_pyg(pyg.data.Data(pos=torch.rand(4, 3))).ndata["pos"].shape == (4, 3)
    data = pyg.data.HeteroData()
    data["a"].names = ["x", "y", "z"]
    data["a"].num_nodes = 3
    data["a", "to", "b"].edge_index = pyg.EdgeIndex([[0, 1], [4, 0]])
    g = mp.from_pyg(data)
    assert (g.num_nodes("a"), g.num_nodes("b"), g.names) == (3, 5, {"a": ["x", "y", "z"]})


def test_an_edge_field_gives_way_to_a_node_field(pyg):
    g = CATALOGUE["homogeneous"](mp).subgraph([2, 0, 1])
    data = mp.to_pyg(g)
    assert_same([data["_ID"], data["edge__ID"]], [g.ndata[mp.NID], g.edata[mp.EID]])


def test_bad_input(pyg, monkeypatch):
    def named(graph, name):
        g = CATALOGUE[graph](mp)
        g.ndata[name] = g.nodes()
        return g

    crossing = pyg.data.Batch.from_data_list([molecule(pyg, 3, 2)] * 2)
    crossing.edge_index[1, 0] = 5
    for call, given, cause in [
        (mp.from_pyg, {}, "takes PyG's Data"),
        (mp.from_pyg, pyg.data.Data(edge_index=torch.zeros(3, 2).long(), num_nodes=1), "shape"),
        (mp.from_pyg, pyg.data.Data(torch.ones(1, 1), torch.ones(2, 1).long()), "below 1"),
        (mp.from_pyg, pyg.data.Data(adj_t=torch.eye(2).to_sparse(), num_nodes=2), "as edge_index"),
        (mp.from_pyg, pyg.data.HeteroData(), "at least one node type"),
        (mp.from_pyg, crossing, "stay within its graphs"),
        (mp.to_pyg, CATALOGUE["block"](mp), "not take a block"),
        (mp.to_pyg, named("homogeneous", "edge_index"), "that name is taken"),
        (mp.to_pyg, named("batched", "atom_index"), "rename it"),
    ]:
        with pytest.raises(mp.DGLError, match=cause):
            call(given)
    monkeypatch.setitem(sys.modules, "torch_geometric", None)
    with pytest.raises(mp.DGLError, match="pip install torch_geometric"):
        mp.to_pyg(CATALOGUE["homogeneous"](mp))


def test_a_field_that_could_be_the_edges_gets_a_warning(pyg):
    data = molecule(pyg, 3, 3)
    data.w = torch.ones(3)
    with pytest.warns(UserWarning, match=r"as many nodes as edges, and \['w'\]"):
        assert list(mp.from_pyg(data).ndata) == ["x", "w"]


@pytest.mark.parametrize("ntypes", [["user"], ["game", "user"]])
def test_nodes_without_an_edge_type_get_an_empty_one(pyg, ntypes):
    data = pyg.data.HeteroData(**{ntype: {"x": torch.rand(2, 1)} for ntype in ntypes})
    g = mp.from_pyg(data)
    assert (g.canonical_etypes, g.num_edges()) == ([(t, "_E", t) for t in ntypes], 0)
    assert_same(mp.to_pyg(g).x_dict, data.x_dict)
    assert_same_graph(mp.from_pyg(pyg.data.Batch.from_data_list([data] * 2)), mp.batch([g] * 2))
