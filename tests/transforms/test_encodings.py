"""Positional encodings, beside real DGL and beside dense algebra in float64."""

import numpy as np
import pytest
import scipy.sparse
import torch

import mpkernels as mp
from tests.graphs.twins import HOMOGENEOUS, twins


def laplacian(g):
    scale = g.in_degrees().double().clamp(min=1).rsqrt()
    return torch.eye(len(scale)) - scale[:, None] * g.adj_external().to_dense() * scale


def ring(library, size):
    nodes = torch.arange(size)
    return library.to_bidirected(library.graph((nodes, nodes.roll(1))))


@pytest.mark.parametrize("name", HOMOGENEOUS[:4])
@pytest.mark.filterwarnings("ignore:.*too few")
@pytest.mark.parametrize("padding", [False, True])
def test_eigenvalues_and_padding_are_dgls(dgl, name, padding):
    ours, theirs = twins(name, dgl)
    (got, got_values), (want, want_values) = (
        lib.lap_pe(lib.add_reverse_edges(g), 10, padding, True)
        for lib, g in ((mp, ours), (dgl, theirs))
    )
    torch.testing.assert_close(got_values, want_values, equal_nan=True)
    torch.testing.assert_close(got.norm(dim=0), want.norm(dim=0))


@pytest.mark.parametrize("both_ways", [False, True])
def test_eigenvectors_are_dgls_up_to_sign(dgl, both_ways):
    ends = tuple(torch.randint(9, (2, 60)))  # parallel edges keep the eigenvalues apart

    def encoding(lib):
        g = lib.graph(ends)
        return lib.lap_pe(lib.add_reverse_edges(g) if both_ways else g, 8)

    got, want = encoding(mp), encoding(dgl)
    torch.testing.assert_close(got * (got * want).sum(0).sign(), want)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mp.to_bidirected(mp.graph(tuple(torch.randint(600, (2, 3000))))),
        lambda: mp.batch([mp.to_bidirected(mp.graph(tuple(torch.randint(9, (2, 30)))))] * 70),
        lambda: ring(mp, 520),
        lambda: mp.graph(([], []), num_nodes=600),
        lambda: mp.batch([ring(mp, 150), ring(mp, 90), mp.graph(([], []), num_nodes=9)]),
        lambda: mp.to_bidirected(mp.graph((torch.arange(300), torch.arange(300) % 3))),
        lambda: mp.remove_self_loop(mp.from_scipy(scipy.sparse.coo_array(np.ones((230, 230))))),
    ],
    ids=["random", "many components", "double eigenvalues", "no edges", "rings", "stars", "full"],
)
def test_the_sparse_solver_misses_no_eigenvalue(make):
    g = make()
    vectors, values = (x.double() for x in mp.lap_pe(g, 6, return_eigval=True))
    close = {"atol": 1e-6, "rtol": 0}
    torch.testing.assert_close(values, torch.linalg.eigvalsh(laplacian(g))[1:7], **close)
    torch.testing.assert_close(laplacian(g) @ vectors, vectors * values, **close)
    torch.testing.assert_close(vectors.T @ vectors, torch.eye(6).double(), **close)


def wheel(size):
    g = ring(mp, size)
    return mp.to_bidirected(mp.add_edges(g, size, g.nodes()))


@pytest.mark.parametrize(
    "make",
    [
        lambda: mp.batch([wheel(150)] * 2),
        lambda: mp.add_edges(mp.batch([wheel(200), ring(mp, 40)]), [0, 210], [210, 0]),
        lambda: mp.to_bidirected(mp.graph((torch.arange(1, 255), torch.arange(254) // 2))),
    ],
    ids=["two wheels", "a wheel and a ring", "binary tree"],
)
def test_shift_and_invert_misses_no_eigenvalue(make, monkeypatch):
    monkeypatch.setattr("mpkernels.transforms._filtering._CROWDED", 0)
    g = make()
    vectors, values = (x.double() for x in mp.lap_pe(g, 12, return_eigval=True))
    close = {"atol": 4e-6, "rtol": 0}
    torch.testing.assert_close(values, torch.linalg.eigvalsh(laplacian(g))[1:13], **close)
    torch.testing.assert_close(laplacian(g) @ vectors, vectors * values, **close)


def test_the_least_eigenvalues_of_a_long_ring():
    want = 1 - torch.cos(torch.tensor([1, 1, 2]).double() * torch.pi / 2500)
    got = mp.lap_pe(ring(mp, 5000), 3, return_eigval=True)[1]
    torch.testing.assert_close(got, want.float(), atol=0, rtol=1e-4)


def test_a_large_directed_graph_gives_real_parts():
    g = mp.knn_graph(torch.rand(520, 2), 8, exclude_self=True)
    want = torch.linalg.eigvals(laplacian(g)).real.sort().values[1:4]
    torch.testing.assert_close(mp.lap_pe(g, 3, return_eigval=True)[1], want.float())


def test_the_dense_solver_stands_in_while_it_can(monkeypatch):
    path = mp.graph((torch.arange(519), torch.arange(1, 520)))
    assert mp.lap_pe(path, 2, return_eigval=True)[1].tolist() == [1, 1]
    monkeypatch.setattr("mpkernels.transforms._spectra._DENSE_LIMIT", 519)
    with pytest.raises(mp.DGLError, match="did not converge"):
        mp.lap_pe(path, 2)


def test_signs_follow_numpys_seed():
    def encoding(seed):
        np.random.seed(seed)
        return mp.lap_pe(ring(mp, 20), 12)

    assert torch.equal(encoding(0), encoding(0))
    assert not torch.equal(encoding(0), encoding(1))
    assert torch.equal(encoding(0).abs(), encoding(1).abs())


def test_padding_that_was_not_asked_for_warns():
    with pytest.warns(UserWarning, match="3 nodes are too few for k=3"):
        mp.lap_pe(ring(mp, 3), 3)
    assert mp.lap_pe(mp.graph(([], [])), 2, padding=True).shape == (0, 2)


@pytest.mark.parametrize("size", [9, 150])
def test_weighted_walks_are_dgls_on_a_simple_graph(dgl, size):
    weights = torch.rand(2 * size, 1)
    ours, theirs = ring(mp, size), ring(dgl, size)
    ours.edata["w"], theirs.edata["w"] = weights.double(), weights
    torch.testing.assert_close(mp.random_walk_pe(ours, 9, "w"), dgl.random_walk_pe(theirs, 9, "w"))
    assert torch.equal(ours.edata["w"], weights.double())


def test_parallel_edges_count_once_each_in_a_weighted_walk():
    g = mp.graph(([0, 0, 0], [0, 0, 1]))
    g.edata["w"] = torch.tensor([1.0, 2.0, 1.0])
    assert mp.random_walk_pe(g, 2, "w").tolist() == [[3 / 4, 9 / 16], [0, 0]]


def test_bad_walks():
    g = ring(mp, 3)
    g.edata["w"] = torch.ones(6, 2)
    with pytest.raises(mp.DGLError, match="one real number for each edge"):
        mp.random_walk_pe(g, 2, "w")
    with pytest.raises(mp.DGLError, match="at least 1"):
        mp.random_walk_pe(g, 0)


@pytest.mark.parametrize("name", HOMOGENEOUS[:4])
@pytest.mark.parametrize("options", [(2, False, False), (3,), (10, True)])
def test_singular_vectors_are_dgls(dgl, name, options):
    def encoding(lib, g):
        np.random.seed(0)
        return lib.svd_pe(g, *options)

    torch.testing.assert_close(*map(encoding, (mp, dgl), twins(name, dgl)))


def test_singular_vectors_are_padded_only_on_request():
    with pytest.raises(mp.DGLError, match="3 nodes are too few for k=4"):
        mp.svd_pe(ring(mp, 3), 4)
    assert mp.svd_pe(mp.graph(([], [])), 2, padding=True).shape == (0, 4)


def test_the_sparse_solver_ignores_autocast_and_torch_func():
    def total(x):
        return (x * mp.lap_pe(ring(mp, 240), 3, return_eigval=True)[1]).sum()

    with torch.autocast("cpu"):
        got = torch.func.grad(total)(torch.ones(3))
    torch.testing.assert_close(got, 1 - torch.cos(torch.tensor([1, 1, 2]) * torch.pi / 120))


@pytest.mark.parametrize("both_ways", [False, True])
def test_the_largest_eigenvalues_are_dgls(dgl, both_ways):
    members = [tuple(torch.randint(size, (2, 5 * size))) for size in (9, 150)]

    def largest(lib):
        graphs = [lib.graph(ends) for ends in members]
        graphs = [lib.add_reverse_edges(g) if both_ways else g for g in graphs]
        return lib.laplacian_lambda_max(lib.batch(graphs))

    assert largest(mp) == pytest.approx(largest(dgl))


def test_the_largest_eigenvalue_of_graphs_too_small_for_arpack():
    members = [mp.graph(([], []), num_nodes=count) for count in (0, 1)]
    assert mp.laplacian_lambda_max(mp.batch([*members, ring(mp, 2)])) == [0, 1, 2]
