"""Parts from METIS, and subgraphs with halos, beside real DGL."""

import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import assert_sound, build, tangle
from tests.graphs.twins import assert_same, assert_same_graph


@pytest.fixture
def mesh():
    pytest.importorskip("pymetis")
    points = torch.rand(600, 2)
    g = mp.to_bidirected(mp.knn_graph(points, 6, exclude_self=True))
    g.ndata["left"] = points[:, 0] < 0.3
    return g


def cut(g, parts):
    src, dst = g.edges()
    return int((parts[src] != parts[dst]).sum())


@pytest.mark.parametrize("reshuffle", [False, True])
@pytest.mark.parametrize("hops", [0, 1, 2, 9])
def test_subgraphs_with_halos_are_dgls(dgl, hops, reshuffle, monkeypatch):
    # DGL leaves the order of a part's nodes to torch's unstable sort.
    monkeypatch.setattr(dgl.backend, "sort_1d", lambda ids: ids.sort(stable=True))
    parts = torch.randint(4, (32,))
    (ours, *got), (theirs, *want) = (
        lib.partition_graph_with_halo(lib.to_simple(tangle(lib)), parts, hops, reshuffle)
        for lib in (mp, dgl)
    )
    assert_same(got, want)
    assert list(ours) == list(theirs)
    for part in ours:
        assert_same_graph(ours[part], theirs[part])
        assert_sound(ours[part])


@pytest.mark.parametrize(
    "options", [{}, {"mode": "recursive"}, {"objtype": "vol"}, {"balance_edges": True}]
)
def test_parts_are_even_and_cut_about_as_much_as_dgls(dgl, mesh, options):
    ours = mp.metis_partition_assignment(mesh.int(), 4, **options)
    theirs = dgl.metis_partition_assignment(mp.to_dgl(mesh), 4, **options)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert ours.bincount().max() <= 1.08 * 150
    assert cut(mesh, ours) <= 2 * cut(mesh, theirs)


@pytest.mark.parametrize("k", [2, 40])
def test_large_and_small_parts_are_even_and_as_good_as_dgls(dgl, mesh, k):
    ours = mp.metis_partition_assignment(mesh, k)
    assert ours.bincount().max() <= 1.03 * 600 / k
    assert (
        cut(mesh, ours) <= 1.3 * cut(mesh, dgl.metis_partition_assignment(mp.to_dgl(mesh), k)) + 40
    )


@pytest.mark.parametrize("k", [2, 7])
def test_each_type_is_spread_evenly(dgl, mesh, k):
    left = mesh.ndata["left"]
    parts = mp.metis_partition_assignment(mesh, k, left)
    for chosen in left, ~left:
        assert parts[chosen].bincount().max() <= 1.03 * chosen.sum() / k + 1
    assert cut(mesh, parts) < mesh.num_edges() / 3


def test_the_parts_of_metis_hold_each_node_and_edge_once(mesh):
    parts = mp.metis_partition(mesh, 3, extra_cached_hops=1, reshuffle=True).values()
    nodes = torch.cat([g.ndata[mp.NID][g.ndata["inner_node"] == 1] for g in parts])
    edges = torch.cat([g.edata[mp.EID][g.edata["inner_edge"] == 1] for g in parts])
    assert_same([nodes, edges], [mesh.nodes(), mesh.edges("eid")])


def test_parts_may_be_empty():
    parts = mp.partition_graph_with_halo(build("no_edges", mp), [2, 0, 2], 1)[0]
    assert [g.num_nodes() for g in parts.values()] == [1, 0, 2]
    assert mp.metis_partition(build("empty", mp), 2) == {}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: mp.metis_partition(g, 0), "k must be at least 1"),
        (lambda g: mp.metis_partition(g, 2, mode="fast"), "mode must be one of"),
        (lambda g: mp.metis_partition(g, 2, balance_ntypes=[0, 1]), "2 values, but there are 4"),
        (lambda g: mp.metis_partition(build("hetero", mp), 2), "needs a homogeneous graph"),
        (lambda g: mp.metis_partition_assignment(g, 2, None, 0, "recursive", "vol"), "objtype"),
        (lambda g: mp.partition_graph_with_halo(g, [0, 0, 1, -1], 1), "found -1"),
        (lambda g: mp.partition_graph_with_halo(g, [0, 0, 1, 1], -1), "not be negative"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mp.DGLError, match=cause):
        call(build("homogeneous", mp))
