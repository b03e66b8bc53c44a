import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels import function as fn


def pairs(g):
    return list(zip(*(ids.tolist() for ids in g.edges()), strict=True))


@pytest.mark.parametrize(
    "data",
    [
        ([1, 0, 1], [2, 1, 0]),
        (np.array([1, 0, 1], np.uint8), np.array([0, 1, 2])[::-1]),
        (torch.tensor([[1, 9], [0, 9], [1, 9]])[:, 0], torch.tensor([2, 1, 0], dtype=torch.int32)),
        ([1, 0, 1], range(2, -1, -1)),
        [(1, 2), (0, 1), (1, 0)],
        ("coo", ([1, 0, 1], [2, 1, 0])),
        ("csr", ([0, 1, 3, 3], [1, 2, 0], [1, 0, 2])),
        ("csc", ([0, 1, 2, 3], [1, 0, 1], [2, 1, 0])),
    ],
)
def test_every_form_of_data_gives_the_same_graph(data):
    g = mp.graph(data)
    assert (pairs(g), g.num_nodes(), g.idtype) == ([(1, 2), (0, 1), (1, 0)], 3, torch.int64)


def test_csr_without_edge_ids_numbers_edges_in_order():
    assert pairs(mp.graph(("csr", ([0, 1, 3, 3], [1, 2, 0], [])))) == [(0, 1), (1, 2), (1, 0)]


@pytest.mark.parametrize("data", [([], []), [], ("csr", ([0], [], []))])
def test_empty(data):
    assert (mp.graph(data).num_nodes(), mp.graph(data).num_edges()) == (0, 0)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (([-1], [0]), {}, "source ids .* below 2147483647, but found -1"),
        (([0, 9], [1, 2]), {"num_nodes": 4}, "source ids .* below 4, but found 9"),
        (([0, 1], [1, 4]), {"num_nodes": 4}, "destination ids .* below 4, but found 4"),
        (([0], [-1]), {}, "at least 0 .* found -1"),
        (([2**32], [0]), {}, "found 4294967296"),
        (([0.5], [1]), {}, "must be integers"),
        ((torch.ones(1), torch.ones(1)), {}, "integers, but got torch.float32"),
        ((["a"], ["b"]), {"num_nodes": 2}, "must be integers"),
        (([0, 1], [1]), {}, "2 source ids but 1 destination"),
        (([[0, 1]], [[1, 0]]), {}, "one dimension"),
        (([0], [1]), {"num_nodes": -1}, "got -1"),
        (([0], [1]), {"num_nodes": 2.5}, "num_nodes must be an integer"),
        (([0], [1]), {"idtype": torch.int16}, "idtype"),
        (([0], [1]), {"device": "abacus"}, "expected a device"),
        ([(0, 1, 2)], {}, "graph takes"),
        (("csr", ([0], [1])), {}, "graph takes"),
        (scipy.sparse.eye(2), {}, "from_scipy"),
        (("csr", ([0, 2, 1], [0], [])), {}, "offsets must rise from 0 to 1"),
        (("csr", ([], [], [])), {}, "offsets must rise"),
        (("csr", ([0, 1], [1], [])), {}, "below 1, but found 1"),
        (("csr", ([0, 1], [0], [])), {"num_nodes": 3}, "num_nodes is 3"),
        (("csr", ([0, 2], [0, 0], [1, 1])), {}, "exactly once"),
    ],
)
def test_bad_ids_are_named(data, options, message):
    with pytest.raises(DGLError, match=message):
        mp.graph(data, **options)


def test_no_tensor_of_ids_that_a_user_holds_reaches_the_kernels(device):
    src, dst = torch.tensor([[0, 1, 1], [1, 2, 0]], dtype=torch.int32, device=device)
    g = mp.graph((src, dst))
    assert g.idtype == torch.int32
    held = [src, dst, *g.edges("all"), *g.find_edges([0, 1, 2]), g.in_degrees()]
    held += [g.batch_num_nodes(), g.long().batch_num_edges()]
    for fmt in ("coo", "csr", "csc"):
        held += [*g.adj_tensors(fmt), *g.long().adj_tensors(fmt)]
    g.apply_edges(lambda edges: held.extend(edges.edges()) or {})
    for ids in held:
        ids.fill_(2**30)
    g.adj_external(scipy_fmt="csr").indices[:] = 2**30
    g.adj_external(scipy_fmt="coo").row[:] = 2**30

    g.ndata["h"] = h = torch.tensor([1.0, 2, 4], device=device, requires_grad=True)
    g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
    mp.sum_nodes(g, "out").backward()
    assert (g.ndata["out"].tolist(), h.grad.tolist()) == ([2, 1, 2], [1, 2, 0])
    assert pairs(g) == [(0, 1), (1, 2), (1, 0)]


def test_rand_graph_has_distinct_edges_and_follows_the_seed():
    mp.seed(1)
    first, second = pairs(mp.rand_graph(9, 30)), pairs(mp.rand_graph(9, 30))
    mp.seed(1)
    assert pairs(mp.rand_graph(9, 30)) == first != second
    assert sorted(pairs(mp.rand_graph(3, 9))) == [(u, v) for u in range(3) for v in range(3)]
    assert mp.rand_graph(2**30, 5, idtype=torch.int32).edges()[0].dtype == torch.int32
    with pytest.raises(DGLError, match="room for 9"):
        mp.rand_graph(3, 10)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: mp.from_scipy(np.eye(2)), "got ndarray"),
        (lambda: mp.from_scipy(scipy.sparse.eye(2, 3)), r"square .* \(2, 3\)"),
        (lambda: mp.from_networkx([(0, 1)]), "got list"),
        (lambda: mp.from_networkx(nx.Graph([(0, "a")])), "sortable"),
        (lambda: mp.from_networkx(nx.path_graph(2), edge_attrs=["w"]), "directed"),
        (lambda: mp.from_networkx(nx.path_graph(2), ["x"]), "2 of 2 nodes have no attribute 'x'"),
        (lambda: mp.from_networkx(nx.karate_club_graph(), ["club"]), "'club' does not make"),
        (lambda: mp.from_networkx(nx.DiGraph([(0, 1, {"i": 1})]), None, None, "i"), "found 1"),
        (lambda: mp.DGLGraph(), "use mpkernels.graph"),
    ],
)
def test_bad_conversions_are_named(convert, message):
    with pytest.raises(DGLError, match=message):
        convert()


def test_networkx_round_trip(g, assert_same_graph):
    exported = g.to_networkx(["h"], ["w"], eid_attr="number")
    assert_same_graph(mp.from_networkx(exported, ["h"], ["w"], "number", device=g.device), g)


@pytest.mark.parametrize("wrap", [list, np.array, torch.tensor])
def test_a_networkx_edge_id_may_be_an_array_of_one_number(wrap):
    source = nx.DiGraph([(0, 1, {"id": wrap([1])}), (1, 2, {"id": wrap([0])})])
    assert mp.from_networkx(source, edge_id_attr_name="id").edges()[0].tolist() == [1, 0]


def test_other_dgl_names_say_they_are_not_offered(g):
    with pytest.raises(AttributeError, match=r"'from_cugraph'.* not offered"):
        _ = mp.from_cugraph
    with pytest.raises(AttributeError, match=r"'to_cugraph'.* not offered"):
        _ = g.to_cugraph


def test_the_public_names_are_exactly_those_declared():
    assert all(hasattr(mp, name) for name in mp.__all__)
    assert {name for name in vars(mp) if name[0] != "_"} == set(mp.__all__)


@pytest.mark.parametrize(
    "module", [mp.nn, mp.dataloading, mp.transforms, mp.ops, mp.function, mp.data]
)
def test_subpackages_say_so_too(module):
    with pytest.raises(AttributeError, match=rf"{module.__name__} .*'Other'.* not offered"):
        _ = module.Other


def test_self_loops_never_change_the_type_of_a_field(g):
    g.edata["id"] = g.edges("eid") + 2**40
    with pytest.raises(DGLError, match=r"'id' is torch.int64, but its mean is torch.float32"):
        g.add_self_loop(fill_data="mean")
    assert g.add_self_loop(["w"], "mean").edata["id"].dtype == torch.int64
    assert g.add_self_loop(fill_data="max").edata["id"][6] == 2**40 + 5


@pytest.mark.parametrize("make", [mp.heterograph, mp.create_block])
@pytest.mark.parametrize("name", ["before", "later"])
@pytest.mark.parametrize(
    ("others", "idtype"),
    [(([0], [1]), torch.int32), (([], []), torch.int32), ((torch.tensor([0]),) * 2, torch.int64)],
)
def test_only_tensors_decide_the_id_type(make, name, others, idtype):
    ids = torch.tensor([0, 1], dtype=torch.int32)
    assert make({("a", "int32", "b"): (ids, ids), ("a", name, "b"): others}).idtype == idtype
