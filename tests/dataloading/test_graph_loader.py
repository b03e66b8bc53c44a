from collections import namedtuple

import numpy as np
import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels.dataloading import GraphDataLoader

Pair = namedtuple("Pair", "graph label")


def star(lib, size):
    g = lib.graph((list(range(size)), [0] * size), num_nodes=size)
    g.ndata["h"] = torch.full((size, 1), float(size))
    return g


def test_items_are_collated_as_in_dgl(dgl):
    def first_batch(lib):
        data = [
            (Pair(star(lib, n), n), {"x": n / 2, "y": np.ones(2), "g": star(lib, 1)}, f"#{n}")
            for n in (2, 3, 4)
        ]
        pair, extra, names = next(iter(lib.dataloading.GraphDataLoader(data, batch_size=2)))
        tensors = pair.graph.edges(), pair.graph.ndata["h"], pair.label, extra["x"], extra["y"]
        return (*tensors, extra["g"].batch_num_nodes()), list(names)

    (got, got_names), (want, want_names) = first_batch(mp), first_batch(dgl)
    torch.testing.assert_close(got, want)
    assert got_names == want_names


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_graphs_cross_to_workers_and_batches_come_back(start):
    # Members of a batch, whose fields are views, and one graph that owns its fields.
    graphs = [*mp.unbatch(mp.batch([star(mp, n) for n in (3, 0, 2, 5)])), star(mp, 1)]
    data = [(g, g.num_nodes()) for g in graphs]
    options = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120}
    seen = []
    for g, sizes in GraphDataLoader(data, batch_size=2, **options):
        g.update_all(mp.function.copy_u("h", "m"), mp.function.sum("m", "h"))
        assert mp.sum_nodes(g, "h").flatten().tolist() == (sizes**2).tolist()
        seen += g.batch_num_nodes().tolist()
    assert seen == [3, 0, 2, 5, 1]


def test_own_collation_or_none():
    graphs = [star(mp, n) for n in (1, 2, 3)]
    assert list(GraphDataLoader(graphs, collate_fn=len, batch_size=2)) == [2, 1]
    assert list(GraphDataLoader(graphs, batch_size=None)) == graphs


@pytest.mark.parametrize("drop_last", [False, True])
def test_each_rank_gets_the_shard_that_dgl_gives_it(dgl, monkeypatch, drop_last):
    def shard(lib, rank, epoch):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        loader = lib.dataloading.GraphDataLoader(
            range(11), use_ddp=True, ddp_seed=3, shuffle=True, drop_last=drop_last, batch_size=4
        )
        loader.set_epoch(epoch)
        return [items.tolist() for items in loader]

    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    for rank, epoch in (0, 0), (1, 0), (1, 1):
        assert shard(mp, rank, epoch) == shard(dgl, rank, epoch)
    with pytest.raises(DGLError, match="its own sampler"):
        GraphDataLoader([1], use_ddp=True, sampler=[0])


def test_ddp_misuse_is_named():
    with pytest.raises(DGLError, match="init_process_group"):
        GraphDataLoader([1], use_ddp=True)
    with pytest.raises(DGLError, match="use_ddp=True"):
        GraphDataLoader([1]).set_epoch(1)
