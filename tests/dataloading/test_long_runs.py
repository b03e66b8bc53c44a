"""What a minibatch or a graph holds once it has crossed to another process, and stale workers."""

import multiprocessing
import os
import pickle
import resource
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

import mpkernels as mp
from mpkernels import NID
from mpkernels.dataloading import DataLoader, NeighborSampler, as_edge_prediction_sampler
from tests.sampling.cases import homogeneous

WORKER = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}


def open_files():
    return len(os.listdir("/dev/fd"))


def test_small_tensors_of_a_minibatch_do_not_hold_its_shared_memory():
    g = homogeneous(mp)
    g.ndata["wide"] = torch.rand(12, 2**18)
    sampler = NeighborSampler([1], prefetch_node_feats=["wide"], prefetch_labels=["x"])
    loader = DataLoader(g, g.nodes(), sampler, persistent_workers=True, **WORKER)
    list(loader)
    before, kept = open_files(), []
    for inputs, outputs, (block,) in loader:
        assert block.srcdata["wide"].equal(g.ndata["wide"][inputs])
        kept.append((inputs, outputs, block.dstdata["x"]))
    assert open_files() == before + 1  # The last block's wide field was not copied.
    del block
    assert open_files() == before
    assert torch.cat([labels for *_, labels in kept]).equal(g.ndata["x"])


def test_many_small_graphs_cross_with_few_files():
    def send(graphs):
        resource.setrlimit(resource.RLIMIT_NOFILE, (open_files() + 50,) * 2)
        received = ForkingPickler.loads(ForkingPickler.dumps(graphs))
        assert [(g.ndata["h"].item(), g.label.item()) for g in received] == [(i, i) for i in ids]
        assert len({id(g.edata["common"]) for g in received}) == 1

    ids, common = range(100), torch.ones(1)
    graphs = [mp.graph(([0], [0])) for _ in ids]
    for i, g in enumerate(graphs):
        g.ndata["h"], g.edata["common"], g.label = torch.tensor([i]), common, torch.tensor(i)
    child = multiprocessing.get_context("fork").Process(target=send, args=(graphs,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_fields_that_are_large_or_shared_already_cross_as_shared_memory():
    g = mp.graph(([0], [0]))
    g.ndata.update(large=torch.zeros(1, 2**18), shared=torch.zeros(1).share_memory_())
    g.ndata["small"] = torch.zeros(1)
    for field in ForkingPickler.loads(ForkingPickler.dumps(g)).ndata.values():
        field.fill_(1)
    assert [name for name, field in g.ndata.items() if field.all()] == ["large", "shared"]


def test_learned_fields_of_a_minibatch_of_edges_are_read_under_inference_mode():
    g = homogeneous(mp)
    x, w = g.ndata["x"].requires_grad_(), g.edata["w"].requires_grad_()
    with torch.inference_mode():
        _, links, (block,) = as_edge_prediction_sampler(NeighborSampler([2])).sample(g, [4, 0])
        assert links.edata["w"].equal(w[[4, 0]])
        for fields in links.ndata, block.srcdata, block.dstdata, mp.to_block(g).srcdata:
            assert fields["x"].equal(x[fields[NID]])


@pytest.mark.parametrize(
    "change",
    [
        lambda g: g.ndata.pop("unread"),
        lambda g: g.ndata.update(new=torch.arange(12)),
        lambda g: g.ndata.update(x=g.ndata["x"] + 1),
        lambda g: g.ndata["x"].add_(1),
        lambda g: g.edata["w"].zero_(),
    ],
    ids=["deleted", "new", "replaced", "edited", "weights"],
)
def test_persistent_workers_follow_fields_that_changed_between_epochs(change):
    def epoch(loader):
        ((*_, (block,)),) = loader
        return dict(block.srcdata), dict(block.edata)

    g, sampler = homogeneous(mp), NeighborSampler([-1], prob="w", prefetch_node_feats=["x"])
    g.ndata["unread"] = torch.zeros(12)
    loader = DataLoader(g, g.nodes(), sampler, batch_size=12, persistent_workers=True, **WORKER)
    epoch(loader)
    change(g)
    torch.testing.assert_close(
        epoch(loader), epoch(DataLoader(g, g.nodes(), sampler, batch_size=12))
    )


def test_training_a_learned_field_restarts_no_worker():
    g = homogeneous(mp)
    x = g.ndata["x"].requires_grad_()
    loader = DataLoader(g, [1], NeighborSampler([2]), persistent_workers=True, **WORKER)
    list(loader)
    workers = loader._iterator
    x.detach().add_(1)
    ((inputs, _, (block,)),) = loader
    assert loader._iterator is workers and block.srcdata["x"].equal(x[inputs])
    loader._iterator = None  # as Lightning does when it is done
    assert len(list(pickle.loads(pickle.dumps(loader)))) == 1


def test_a_field_that_is_deleted_during_an_epoch_leaves_the_minibatches():
    g = homogeneous(mp)
    batches = iter(DataLoader(g, [1, 2], NeighborSampler([2]), **WORKER))
    next(batches)
    del g.ndata["x"]
    assert list(next(batches)[2][0].srcdata) == [NID]


@pytest.mark.parametrize(
    "call",
    [
        lambda g: as_edge_prediction_sampler(NeighborSampler([2, 2])).sample(g, [0]),
        lambda g: mp.to_block(g.sample_neighbors([0], 2), [0]),
        lambda g: g.subgraph([0, 1]),
        lambda g: g.edge_subgraph([0]),
        lambda g: g.khop_in_subgraph([0], 2),
    ],
)
def test_a_minibatch_allocates_nothing_for_each_node_of_the_graph(call):
    """Even untouched, such a table costs by its size where pages are huge."""
    g = mp.graph(([0, 1], [1, 0]), num_nodes=10**6)
    g.create_formats_()
    with torch.profiler.profile(profile_memory=True) as profile:
        call(g)
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 10**4
