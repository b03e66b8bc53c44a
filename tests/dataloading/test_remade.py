"""Lightning and Accelerate make new loaders from ours. tests/clients runs the real libraries."""

import copy

import pytest
import torch
from torch.utils.data import BatchSampler, DistributedSampler

import mpkernels as mp
from mpkernels.dataloading import DataLoader, GraphDataLoader, NeighborSampler
from tests.sampling.cases import contents, homogeneous

WORKER = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}


@pytest.fixture
def second_rank(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)


def make_loader(**options):
    return DataLoader(homogeneous(mp), range(7), NeighborSampler([2]), batch_size=2, **options)


def seeds(loader):
    return [outputs.tolist() for _, outputs, _ in loader]


def for_prediction(loader, *names):
    """As Lightning does: the same class and attributes, with a batch sampler that drops nothing."""
    old = loader.batch_sampler
    assert isinstance(loader.sampler, DistributedSampler)  # or Lightning would shard it again
    kept = {name: vars(loader)[name] for name in ("dataset", "collate_fn", "use_ddp", *names)}
    batch_sampler = type(old)(loader.sampler, batch_size=old.batch_size, drop_last=False)
    return type(loader)(**kept, sampler=None, shuffle=False, batch_sampler=batch_sampler)


def as_torchs(loader, batch_sampler, **options):
    """As Accelerate does: torch's own class, with our parts."""
    parts = {"batch_sampler": batch_sampler, "collate_fn": loader.collate_fn}
    return torch.utils.data.DataLoader(loader.dataset, **parts, **options)


def test_a_loader_is_remade_from_its_attributes():
    remade = for_prediction(make_loader(drop_last=True), "graph", "indices", "graph_sampler")
    assert seeds(remade) == [[0, 1], [2, 3], [4, 5], [6]]


@pytest.mark.usefixtures("second_rank")
def test_a_remade_loader_keeps_its_shard():
    remade = for_prediction(make_loader(use_ddp=True), "graph", "indices", "graph_sampler")
    assert seeds(remade) == [[1, 3], [5, 0]]
    remade = for_prediction(GraphDataLoader(range(7), use_ddp=True, batch_size=2))
    assert [items.tolist() for items in remade] == [[1, 3], [5, 0]]


@pytest.mark.parametrize("workers", [{}, WORKER])
def test_torchs_loader_gives_the_same_minibatches_from_our_parts(workers):
    def epoch(loader):
        mp.seed(0)
        return [contents(blocks[0]) for *_, blocks in loader]

    loader = make_loader(shuffle=True, **workers)
    assert epoch(loader) == epoch(as_torchs(loader, loader.batch_sampler, **workers))


def test_a_copy_of_a_loader_gathers_from_its_own_graph():
    loaders = [first := make_loader(), copy.deepcopy(first)]
    first.graph.ndata["x"] = first.graph.ndata["x"] + 1
    for loader in loaders:
        ((inputs, _, (block,)),) = as_torchs(loader, BatchSampler([3, 1], 2, False), **WORKER)
        assert block.srcdata["x"].equal(loader.graph.ndata["x"][inputs])


@pytest.mark.usefixtures("second_rank")
def test_whoever_deals_out_the_minibatches_gets_them_all():
    loader = make_loader(use_ddp=True)
    loader.batch_sampler.sampler.generator = torch.Generator()  # Accelerate synchronises this one.
    first, *_, last = loader.batch_sampler
    last += first[:1]  # It fills up the last.
    assert len(loader) == 4 and seeds(as_torchs(loader, [first, last])) == [[0, 1], [6, 0]]
