import sys

import pytest
import torch

import mpkernels as mp
from mpkernels.distributed import partition


def communities(count, size):
    """Dense groups with shuffled ids, in a ring of single edges, and each node's group."""
    ids = torch.randperm(count * size).view(count, size)
    inside = [group[torch.randint(size, (2, 12 * size))] for group in ids]
    ring = torch.stack([ids[:, 0], ids[:, 1].roll(1)])
    return mp.graph(tuple(torch.cat([*inside, ring], 1))), ids.flatten().argsort() // size


@pytest.fixture
def _metis():
    pytest.importorskip("pymetis")


@pytest.mark.usefixtures("_metis")
@pytest.mark.parametrize("count", [2, 3, 10])
def test_it_finds_communities(tmp_path, count):
    g, groups = communities(count, 50)
    parts = partition(g, count, tmp_path)
    assert parts.bincount().tolist() == [50] * count
    assert len((parts * count + groups).unique()) == count
    assert partition(g, count, tmp_path).equal(parts)


@pytest.mark.usefixtures("_metis")
@pytest.mark.parametrize("edges", [([], []), ([0, 1, 1], [0, 1, 1])], ids=["none", "loops"])
@pytest.mark.parametrize(("num_nodes", "sizes"), [(2, [1, 1, 0]), (9, None)])
def test_graphs_with_nothing_to_cut(tmp_path, capfd, edges, num_nodes, sizes):
    found = partition(mp.graph(edges, num_nodes=num_nodes), 3, tmp_path).bincount(minlength=3)
    assert found.tolist() == sizes if sizes else found.min() >= 2
    assert capfd.readouterr().out == ""


@pytest.mark.usefixtures("_metis")
def test_reorder_graph_puts_each_part_together():
    g, groups = communities(3, 50)
    old_ids = mp.reorder_graph(g, "metis", permute_config={"k": 3}).ndata[mp.NID]
    assert old_ids.sort().values.equal(torch.arange(150))
    assert len(groups[old_ids].unique_consecutive()) == 3
    with pytest.raises(mp.DGLError, match=r"permute_config\['k'\]"):
        mp.reorder_graph(g, "metis")


def test_without_pymetis_only_metis_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    g, groups = communities(2, 10)
    with pytest.raises(mp.DGLError, match=r"pip install 'mpkernels\[distributed\]'"):
        partition(g, 2, tmp_path)
    assert partition(g, 2, tmp_path, groups).equal(groups)
