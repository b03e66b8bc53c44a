"""Graphs from point clouds, beside real DGL and beside all distances in float64."""

import math

import pytest
import torch

import mpkernels as mp
from tests.graphs.twins import assert_same_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*'k' should be")


@pytest.fixture(params=["native", "torch"])
def search(request, monkeypatch):
    """Small sets are searched natively, and otherwise as a GPU searches them."""
    for module in ("_knn", "_radius") if request.param == "torch" else ():
        monkeypatch.setattr(f"mpkernels.transforms.{module}.is_small", lambda *_: False)


def cloud(*shape):
    return torch.randn(shape, dtype=torch.float64)


def all_distances(x, p=2):
    return torch.cdist(x.double(), x.double(), p, "donot_use_mm_for_euclid_dist")


@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize("dist", ["euclidean", "cosine"])
@pytest.mark.parametrize("algorithm", ["bruteforce-blas", "kd-tree"])
def test_knn_graphs_are_dgls(dgl, algorithm, dist, exclude_self, search):
    options = algorithm, dist, exclude_self
    for x in 100 * cloud(30, 3), 100 * cloud(3, 101, 6), 100 * cloud(1, 9, 3):
        assert_same_graph(*[lib.knn_graph(x, 4, *options) for lib in (mp, dgl)])
    for sizes in [7, 60, 6, 14, 8, 33], [9, 450, 20]:
        x = 100 * cloud(sum(sizes), 3)
        assert_same_graph(*[lib.segmented_knn_graph(x, 5, sizes, *options) for lib in (mp, dgl)])


@pytest.mark.parametrize("options", [(), ("kd-tree", "cosine", True)])
def test_knn_layers_are_dgls(dgl, options):
    x = 100 * cloud(2, 15, 3)
    assert_same_graph(*[lib.nn.KNNGraph(4)(x, *options) for lib in (mp, dgl)])
    sets = x.flatten(0, 1), [9, 21]
    assert_same_graph(*[lib.nn.SegmentedKNNGraph(4)(*sets, *options) for lib in (mp, dgl)])


def test_bruteforce_finds_dgls_edges_in_another_order(dgl):
    x = cloud(40, 3)
    ours, theirs = (lib.knn_graph(x, 5, "bruteforce").edges(order="srcdst") for lib in (mp, dgl))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("exclude_self", [False, True])
def test_k_shrinks_to_fit_the_smallest_set(dgl, exclude_self):
    x = cloud(9, 2)
    with pytest.warns(UserWarning, match="too few points for k=4"):
        ours = mp.segmented_knn_graph(x, 4, [6, 3], exclude_self=exclude_self)
    assert_same_graph(ours, dgl.segmented_knn_graph(x, 4, [6, 3], exclude_self=exclude_self))


def test_empty_sets_keep_their_place(search):
    g = mp.segmented_knn_graph(cloud(5, 2), 2, torch.tensor([0, 2, 0, 3]))
    assert g.batch_num_nodes().tolist() == [0, 2, 0, 3]
    assert g.batch_num_edges().tolist() == [0, 4, 0, 6]


@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize(
    ("shape", "k"), [((1103, 8), 7), ((700, 2), 6), ((700, 2), 1), ((99, 3), 5)]
)
@pytest.mark.parametrize("kind", ["spread", "repeated", "far from the origin"])
def test_each_search_finds_the_nearest(shape, k, kind, exclude_self):
    """The first shape takes several blocks of all pairs, the next a tree, the last one call."""
    x = torch.randn(shape)
    x = x[torch.randint(90, shape[:1])] if kind == "repeated" else x
    x = x + 1000 if kind == "far from the origin" else x
    src, dst = (ids.view(-1, k) for ids in mp.knn_graph(x, k, exclude_self=exclude_self).edges())
    assert (src.sort().values.diff() > 0).all()
    assert (src != dst).all() if exclude_self else (src[:, 0] == dst[:, 0]).all()
    distances = all_distances(x)
    least = distances.topk(k + exclude_self, largest=False).values[:, int(exclude_self) :]
    torch.testing.assert_close(distances[dst, src], least, atol=1e-4, rtol=0)


def test_low_precision_and_autocast_do_not_blur_the_search(search):
    x = torch.randn(200, 5).bfloat16()
    want = mp.knn_graph(x.float(), 9)
    with torch.autocast("cpu"):
        assert_same_graph(mp.knn_graph(x.requires_grad_(), 9), want)


def test_other_algorithms_tell_near_ties_apart(search):
    x = torch.cat([torch.randn(30, 6), torch.randn(30, 6) + 1e4])
    assert_same_graph(mp.knn_graph(x, 5, "bruteforce"), mp.knn_graph(x.double(), 5))


def test_integer_coordinates(search):
    x = torch.tensor([[0], [1], [3]]) + 2**40
    assert mp.knn_graph(x, 1, exclude_self=True).edges()[0].tolist() == [1, 0, 1]
    assert mp.radius_graph(x, 2, get_distances=True)[1].flatten().tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("self_loop", [False, True])
@pytest.mark.parametrize("p", [0.5, 1, 2, math.inf])
@pytest.mark.parametrize("shape", [(1, 2), (40, 3), (450, 3), (1100, 5)])
def test_radius_graphs_are_dgls(dgl, shape, p, self_loop):
    x = cloud(*shape)
    x[0] = x[-1]
    ours, theirs = (lib.radius_graph(x, 1.1, p, self_loop, get_distances=True) for lib in (mp, dgl))
    assert_same_graph(ours[0], theirs[0])
    torch.testing.assert_close(ours[1], theirs[1])


@pytest.mark.parametrize("side", [5, 20])
def test_points_at_exactly_the_radius_are_joined(side, search):
    grid = torch.cartesian_prod(*[torch.arange(float(side))] * 2)
    assert mp.radius_graph(grid, 1).num_edges() == 4 * side * (side - 1)
    assert mp.radius_graph(grid, 1 - 1e-6).num_edges() == 0


@pytest.mark.parametrize("self_loop", [False, True])
def test_distances_have_gradients_of_two_orders(self_loop):
    def lengths(x):
        return mp.radius_graph(x, 1.5, self_loop=self_loop, get_distances=True)[1]

    x = cloud(7, 3).requires_grad_()
    assert torch.autograd.gradcheck(lengths, x)
    assert torch.autograd.gradgradcheck(lengths, x)


def test_graphs_can_be_built_under_torch_func():
    def energy(x):
        src, dst = mp.knn_graph(x, 3).edges()
        lengths = mp.radius_graph(x, 0.3, get_distances=True)[1]
        return (x[src] - x[dst]).square().sum() + lengths.sum()

    x = cloud(450, 3).requires_grad_()
    torch.testing.assert_close(torch.func.grad(energy)(x), torch.autograd.grad(energy(x), x)[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: mp.knn_graph(x, 0), "at least 1"),
        (lambda x: mp.knn_graph(x, 2.0), "must be an integer"),
        (lambda x: mp.knn_graph(x, 2, "magic"), "algorithm must be one of"),
        (lambda x: mp.knn_graph(x, 2, dist="manhattan"), "dist must be one of"),
        (lambda x: mp.knn_graph(x[:0], 2), "empty point set"),
        (lambda x: mp.knn_graph(x[0], 2), "2 or 3 dimensions"),
        (lambda x: mp.knn_graph(x.numpy(), 2), "must be a dense tensor"),
        (lambda x: mp.knn_graph(x.log(), 2), "must be finite"),
        (lambda x: mp.knn_graph(x.float() * 1e25, 2), "must be finite and below"),
        (lambda x: mp.segmented_knn_graph(x, 2, [3, 2]), "add up to 6"),
        (lambda x: mp.segmented_knn_graph(x, 2, [7, -1]), "not be negative"),
        (lambda x: mp.radius_graph(x, 0), "r must be above 0"),
        (lambda x: mp.radius_graph(x, 1, -1), "p at least 0"),
        (lambda x: mp.radius_graph(x[None], 1), "2 dimensions"),
        (lambda x: mp.radius_graph(x, 1, compute_mode="fast"), "compute_mode must be one of"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mp.DGLError, match=cause):
        call(cloud(6, 2))
