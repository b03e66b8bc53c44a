from collections import Counter

import pytest
import torch
from scipy.stats import chi2_contingency
from torch._dynamo.testing import CompileCounter

import mpkernels as mp
from mpkernels.geometry import farthest_point_sampler, neighbor_matching
from tests.sampling.cases import assert_distributed_as, hetero, homogeneous
from tests.torch_features.models import needs_recent_torch


@pytest.fixture
def theirs(dgl):
    dgl.seed(0)
    return pytest.importorskip("dgl.geometry")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(1, 2, 1), (3, 37, 3), (2, 64, 2), (2, 101, 7)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_farthest_points_are_dgls(theirs, has_ties, shape, dtype):
    pos = (torch.randn(shape) * (1 if has_ties else 200)).round().to(dtype)  # Sums are exact.
    found = farthest_point_sampler(pos, shape[1], 1)
    torch.testing.assert_close(found, theirs.farthest_point_sampler(pos, shape[1], 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int64])
def test_other_types_and_layouts_of_points(dtype):
    pos = torch.randint(100, (3, 40, 2)).to(dtype).permute(2, 1, 0)
    plain = pos.float().contiguous().requires_grad_()
    assert farthest_point_sampler(pos, 9, 0).equal(farthest_point_sampler(plain, 9, 0))


def test_starts_are_even_and_threads_change_nothing(set_threads):
    pos, found = torch.randn(3000, 6, 3), []
    for threads in 1, 2:
        set_threads(threads)
        mp.seed(1)
        found.append(farthest_point_sampler(pos, 4))
    assert found[0].equal(found[1])
    assert_distributed_as(found[0][:, 0], [1] * 6)


@pytest.mark.slow
@needs_recent_torch
def test_a_compiled_model_draws_the_same():
    def pool(pos, g):
        return farthest_point_sampler(2 * pos, 4) + 1, neighbor_matching(g) + 1

    pos, found, counter = torch.randn(2, 9, 3), [], CompileCounter()
    for call in pool, torch.compile(pool, backend=counter):
        mp.seed(0)
        found.append(call(pos, homogeneous(mp)))
    torch.testing.assert_close(*found)
    assert counter.op_count == 3


@pytest.mark.parametrize(("shape", "count"), [((0, 4, 3), 2), ((2, 0, 3), 0), ((2, 4, 0), 2)])
def test_empty_clouds(shape, count):
    assert farthest_point_sampler(torch.ones(shape), count).shape == (shape[0], count)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(4, 3), 2), "of shape .clouds, points, width."),
        (([[[0.0]]], 1), "must be a dense tensor"),
        ((torch.ones(1, 4, 3), 5), "only 4 points"),
        ((torch.ones(1, 4, 3), -1), "must not be negative"),
        ((torch.ones(1, 4, 3), 2, 4), "below 4, but got 4"),
        ((torch.tensor([[[0.0], [torch.nan]]]), 2), "point 1 of cloud 0"),
    ],
)
def test_bad_points(arguments, message):
    with pytest.raises(mp.DGLError, match=message):
        farthest_point_sampler(*arguments)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_matchings_are_as_frequent_as_in_dgl(dgl, theirs, is_weighted):
    """A triangle with a tail and a self-loop, many times over."""
    src, dst = torch.tensor([[0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4], [1, 2, 0, 2, 0, 1, 3, 2, 4, 3, 4]])
    weights = torch.tensor([1.0, 2, 1, 3, 2, 3, 4, 4, 0, 0, 9]).repeat(2000)
    starts = 5 * torch.arange(2000)[:, None]
    edges = (src + starts).flatten(), (dst + starts).flatten()

    def counts(match, lib):
        labels = match(lib.graph(edges), weights if is_weighted else None, False)
        return Counter(map(tuple, (labels.view(-1, 5) - starts).tolist()))

    ours, dgls = counts(neighbor_matching, mp), counts(theirs.neighbor_matching, dgl)
    assert ours.keys() >= dgls.keys()
    if is_weighted:  # Without weights, DGL's choice of neighbour is not even.
        assert chi2_contingency([[ours[key], dgls[key]] for key in ours]).pvalue > 1e-4


def test_a_free_neighbour_is_chosen_evenly():
    centres = 4 * torch.arange(3000)
    leaves = (centres[:, None] + torch.arange(1, 4)).flatten()
    labels = neighbor_matching(mp.graph((centres.repeat_interleave(3), leaves)), None, False)
    assert_distributed_as((labels != torch.arange(12_000)).nonzero()[:, 0] % 4, [0, 1, 1, 1])


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("relabel", [False, True])
def test_a_certain_matching_is_dgls(dgl, theirs, relabel, idtype):
    edges = [0, 1, 3, 4, 4], [3, 4, 0, 1, 4]
    ours = neighbor_matching(mp.graph(edges, num_nodes=6, idtype=idtype), None, relabel)
    expected = theirs.neighbor_matching(dgl.graph(edges, num_nodes=6, idtype=idtype), None, relabel)
    torch.testing.assert_close(ours, expected)


def test_weights_go_by_edge_id_and_stay_off_the_graph():
    g = mp.graph(([3, 2, 1, 0, 2, 1, 0, 3], [2, 1, 0, 3, 3, 2, 1, 0]))
    weights = torch.tensor([1, 5, 1, 5] * 2)[:, None]
    assert neighbor_matching(g, weights).tolist() == [0, 1, 1, 0]
    assert not g.edata
    assert neighbor_matching(mp.graph(([], []))).tolist() == []


@pytest.mark.parametrize(
    ("build", "weights", "message"),
    [
        (hetero, None, "needs a homogeneous graph"),
        (homogeneous, torch.ones(59), "each of the 60 edges"),
        (homogeneous, torch.ones(30, 2), "each of the 60 edges"),
        (homogeneous, 2 - torch.arange(60.0), "edge 3 has -1"),
        (homogeneous, torch.full((60,), torch.nan), "edge 0 has nan"),
    ],
)
def test_bad_matchings(build, weights, message):
    with pytest.raises(mp.DGLError, match=message):
        neighbor_matching(build(mp), weights)
