"""Shortest paths, and the labels that are made of them, beside real DGL."""

import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import build
from tests.graphs.twins import assert_same

GRAPHS = ["homogeneous", "int32", "batched", "no_edges", "tangle"]


@pytest.mark.parametrize("name", GRAPHS)
def test_distances_and_labels_are_dgls(dgl, name):
    def results(lib):
        g = build(name, lib)
        labels = [lib.double_radius_node_labeling(g, *ends) for ends in [(0, 1), (2, 0)]]
        return labels, [lib.shortest_dist(g, root) for root in (None, 0, 2, [1, 0])]

    assert_same(results(mp), results(dgl))


@pytest.mark.parametrize("root", [None, 3])
def test_paths_are_dgls_where_there_is_no_choice(dgl, root):
    children = torch.arange(1, 20)
    ends = children, (torch.rand(19) * children).long()
    trees = [(lib, lib.add_reverse_edges(lib.graph(ends, num_nodes=21))) for lib in (mp, dgl)]
    assert_same(*[lib.shortest_dist(g, root, return_paths=True) for lib, g in trees])


@pytest.mark.parametrize("name", [*GRAPHS, "empty"])
def test_each_path_leads_to_its_node_in_the_fewest_edges(name, device):
    g = build(name, mp).to(device)
    distances, paths = mp.shortest_dist(g, return_paths=True)
    assert torch.equal((paths >= 0).sum(2), distances.clamp(min=0))
    for start, end in (distances > 0).nonzero().tolist():
        src, dst = g.find_edges(paths[start, end, : distances[start, end]])
        assert [*src.tolist(), end] == [start, *dst.tolist()]


def test_distances_can_be_found_under_torch_func():
    g = build("tangle", mp)
    gradient = torch.func.grad(lambda x: (x * mp.shortest_dist(g, 1)).sum())(torch.ones(32))
    assert torch.equal(gradient, mp.shortest_dist(g, 1).float())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: mp.shortest_dist(g, 4), "below 4, but found 4"),
        (lambda g: mp.shortest_dist(g, 0.5), "must be integers"),
        (lambda g: mp.shortest_dist(build("hetero", mp)), "needs a homogeneous graph"),
        (lambda g: mp.shortest_dist(mp.graph(([], []), num_nodes=10**8)), "GiB of memory"),
        (lambda g: mp.double_radius_node_labeling(g, 0, -1), "found -1"),
        (lambda g: mp.double_radius_node_labeling(g, [0, 1], 2), "src must be an integer"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mp.DGLError, match=cause):
        call(build("homogeneous", mp))
