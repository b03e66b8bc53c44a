import os
import pickle

import pytest
import torch

import mpkernels as mp
from mpkernels.dataloading import ClusterGCNSampler, DataLoader
from tests.sampling.cases import contents, hetero, homogeneous

pytest.importorskip("pymetis")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "parts.pkl"


@pytest.mark.parametrize("we_write", [False, True])
def test_dgl_and_we_read_each_others_parts(dgl, path, we_write):
    libraries = [mp, dgl] if we_write else [dgl, mp]
    found = []
    for lib in libraries:
        sampler = lib.dataloading.ClusterGCNSampler(homogeneous(lib), 3, str(path))
        subgraph = sampler.sample(homogeneous(lib), torch.tensor([2, 0]))
        found.append((subgraph.ndata["_ID"].tolist(), contents(subgraph)))
    assert found[0] == found[1]


@pytest.mark.parametrize("workers", [0, 1])
def test_an_epoch_gives_each_clique_once(path, workers):
    cliques = torch.arange(40) % 4
    g = mp.graph(tuple((cliques[:, None] == cliques).nonzero().T), idtype=torch.int32)
    g.ndata["clique"] = cliques
    sampler = ClusterGCNSampler(g, 4, path, prefetch_ndata=["clique"])
    loader = DataLoader(g, range(4), pickle.loads(pickle.dumps(sampler)), num_workers=workers)
    found = sorted((part.ndata["clique"].tolist(), part.num_edges()) for part in loader)
    assert found == [([i] * 10, 100) for i in range(4)]
    assert sampler.sample(g, [1, 3, 1]).num_nodes() == 20


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (b"", "does not hold a graph's parts"),
        (pickle.dumps(MakesAFolder()), "it asks for .*mkdir"),
        (pickle.dumps((torch.tensor([0, 12]), torch.arange(12))), "holds 1 parts of 12 nodes"),
        (pickle.dumps((torch.tensor([0, 5, 9]), torch.arange(9))), "holds 2 parts of 9 nodes"),
        (pickle.dumps((torch.tensor([0, 13, 12]), torch.arange(12))), "each node in one part"),
        (pickle.dumps((torch.tensor([0, 5, 12]), torch.arange(12) // 2)), "each node in one part"),
    ],
    ids=range(6),
)
def test_a_bad_cache_is_refused_and_left(path, stored, message, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.write_bytes(stored)
    with pytest.raises(mp.DGLError, match=message):
        ClusterGCNSampler(homogeneous(mp), 2, path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [stored]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, path: ClusterGCNSampler(hetero(mp), 2, path), "needs a homogeneous graph"),
        (lambda g, path: ClusterGCNSampler(g, 0, path), "k must be at least 1"),
        (lambda g, path: ClusterGCNSampler(g, 2, None), "cache_path must name a file"),
        (lambda g, path: ClusterGCNSampler(g, 2, path).sample(g, [2]), "below 2, but found 2"),
        (lambda g, path: ClusterGCNSampler(g, 2, path).sample(g.subgraph([0]), [0]), "this has 1"),
    ],
)
def test_bad_input(path, call, message):
    with pytest.raises(mp.DGLError, match=message):
        call(homogeneous(mp), path)
