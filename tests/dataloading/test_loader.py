import multiprocessing
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import mpkernels as mp
from mpkernels import EID, NID, DGLError
from mpkernels.dataloading import (
    BlockSampler,
    DataLoader,
    GraphDataLoader,
    NeighborSampler,
    Sampler,
    as_edge_prediction_sampler,
    negative_sampler,
)
from tests.sampling.cases import contents, hetero, homogeneous

FORKED = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}


class Echo(Sampler):
    def sample(self, g, indices):
        return indices


def lists(loader):
    return [ids.tolist() for ids in loader]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "indices",
    [
        torch.arange(7).flip(0),
        {"user": torch.arange(5), "item": torch.tensor([4, 2])},
        torch.arange(14).view(7, 2),
    ],
)
def test_indices_are_cut_as_in_dgl(dgl, indices, drop_last):
    got, want = (
        lib.dataloading.DataLoader(hetero(lib), indices, Echo(), batch_size=3, drop_last=drop_last)
        for lib in (mp, dgl)
    )
    assert len(got) == len(want)
    torch.testing.assert_close(list(got), list(want))


def test_each_epoch_is_shuffled_anew_and_the_seed_fixes_them_all():
    def epochs(seed, **options):
        mp.seed(seed)
        loader = DataLoader(
            homogeneous(mp), range(30), Echo(), batch_size=30, shuffle=True, **options
        )
        return lists(loader) + lists(loader)

    first, second = epochs(1)
    assert first != second and sorted(first) == sorted(second) == list(range(30))
    assert epochs(1) == [first, second] != epochs(2)
    assert epochs(1, generator=torch.manual_seed(5)) == epochs(2, generator=torch.manual_seed(5))


def test_no_indices_make_no_minibatches():
    assert lists(DataLoader(homogeneous(mp), [], Echo(), shuffle=True)) == []


@pytest.mark.parametrize(
    "workers",
    [
        FORKED,
        FORKED | {"multiprocessing_context": "spawn", "num_workers": 1, "persistent_workers": True},
    ],
)
def test_workers_give_the_very_same_minibatches(workers):
    def epochs(**options):
        mp.seed(4)
        sampler = as_edge_prediction_sampler(
            NeighborSampler([2, 2], prob="w", prefetch_node_feats={"user": ["x"]}),
            "reverse_types",
            reverse_etypes={"buys": "bought"},
            negative_sampler=negative_sampler.GlobalUniform(2),
        )
        loader = DataLoader(hetero(mp), {"buys": [3] * 6}, sampler, batch_size=2, **options)
        batches = [batch for _ in range(2) for batch in loader]
        assert all(b._relation("buys").adjacency.csrs for batch in batches for b in batch[-1])
        return [repr([contents(g) for g in (*batch[1:3], *batch[3])]) for batch in batches]

    batches = epochs(**workers)
    assert batches == epochs()
    assert len(set(batches)) == 6  # The seeds are alike, but no stream is used twice.


def test_workers_leave_fields_for_the_trainer_to_gather():
    g, layer = homogeneous(mp), mp.nn.SAGEConv(3, 2, "mean")
    for inputs, outputs, (block,) in DataLoader(
        g, g.nodes(), NeighborSampler([3]), batch_size=6, **FORKED
    ):
        g.ndata["x"] += 1
        assert block.srcdata["x"].equal(g.ndata["x"][inputs])
        loss = layer(block, block.srcdata["x"])[outputs % 6].sum()
        block.edata[EID].zero_()  # This must not count as editing `outputs`.
        loss.backward()
    assert "csc" in g.formats()["created"]


class BareBlocks(BlockSampler):
    def sample_blocks(self, g, seed_nodes, exclude_eids=None):
        block = mp.to_block(g.sample_neighbors(seed_nodes, -1), seed_nodes)
        del block.srcdata["x"]
        return block.srcdata[NID], seed_nodes, [block]


@pytest.mark.parametrize(
    "sampler",
    [
        NeighborSampler([2], prefetch_node_feats=["x"]),
        BareBlocks(prefetch_node_feats=["x"]),
        as_edge_prediction_sampler(NeighborSampler([2]), prefetch_labels=["w"]),
    ],
)
def test_learned_fields_get_their_gradients_with_workers(sampler):
    g = homogeneous(mp)
    x, _ = g.ndata["x"].requires_grad_(), g.edata["w"].requires_grad_()
    ((inputs, *_, blocks),) = DataLoader(g, [1, 5], sampler, batch_size=2, **FORKED)
    blocks[0].srcdata["x"].sum().backward()
    assert x.grad[:, 0].tolist() == inputs.bincount(minlength=len(x)).tolist()


def test_two_names_for_one_tensor_stay_two_fields_with_workers():
    g = homogeneous(mp)
    x = g.ndata["h"] = g.ndata["x"]
    loader = DataLoader(g, [1], NeighborSampler([2]), persistent_workers=True, **FORKED)
    for step in 1, 2:
        ((inputs, _, (block,)),) = loader
        assert block.srcdata["x"].equal(x[inputs])
        assert block.srcdata["h"].equal(g.ndata["h"][inputs])
        g.ndata["h"] = x + step


def test_a_worker_sends_only_the_rows_of_a_field_that_the_trainer_lacks():
    class Elsewhere(Sampler):
        def sample(self, g, indices):
            large = mp.graph(([7], [0]), num_nodes=1_000_000)
            large.ndata["x"] = torch.arange(1_000_000)
            return mp.to_block(large.sample_neighbors(indices, 1), indices)

    loader = DataLoader(homogeneous(mp), [0], Elsewhere(), **FORKED)
    loader.dataset.is_received = True
    (batch,) = torch.utils.data.DataLoader.__iter__(loader)
    assert batch._memory.nbytes < 10_000
    assert batch.open(loader.graph).srcdata["x"].tolist() == [0, 7]


def test_any_result_crosses_from_a_worker():
    class Odd(Sampler):
        def sample(self, g, indices):
            g.ndata["x"] = g.ndata["x"] * 2  # in the worker's copy
            tensors = [torch.eye(2).to_sparse(), torch.tensor(True), torch.eye(3).bfloat16().T[1:]]
            return {"part": g.sample_neighbors(indices, -1), "tensors": tensors, "name": "odd"}

    g = homogeneous(mp)
    (got,), want = DataLoader(g, [3], Odd(), **FORKED), Odd().sample(homogeneous(mp), [3])
    assert contents(got["part"]) == contents(want["part"]) and got["name"] == "odd"
    torch.testing.assert_close(got["tensors"], want["tensors"])


def test_an_error_in_a_worker_arrives_as_itself():
    with pytest.raises(DGLError, match="found 12"):
        list(DataLoader(homogeneous(mp), [12], NeighborSampler([1]), **FORKED))


def test_blocks_and_their_fields_move_to_the_device():
    ((inputs, outputs, blocks),) = DataLoader(
        hetero(mp), {"user": [1]}, NeighborSampler([2, 2]), "meta"
    )
    tensors = inputs["item"], outputs["user"], blocks[0].srcnodes["user"].data["x"]
    assert {x.device.type for x in (*tensors, *blocks, blocks[1].edges["buys"].data["w"])} == {
        "meta"
    }


def shards(rank, count, folder):
    """What one rank loads, saved for the test to compare."""
    store = dist.FileStore(str(folder / "store"), count)
    dist.init_process_group("gloo", None, timedelta(seconds=60), count, rank, store)
    mp.seed(0)
    g, found = homogeneous(mp), {}
    for drop_last in False, True:
        options = {"use_ddp": True, "shuffle": True, "batch_size": 2, "drop_last": drop_last}
        loaders = DataLoader(g, range(13), Echo(), **options), GraphDataLoader(range(13), **options)
        for kind, loader in enumerate(loaders):
            for epoch in 0, 1, 0:
                loader.set_epoch(epoch)
                batches = lists(loader)
                assert len(batches) == len(loader)
                assert found.setdefault((drop_last, kind, epoch), batches) == batches
        assert lists(loaders[0]) == found[drop_last, 0, 1]  # It counts on by itself.
    found["few"] = lists(DataLoader(g, [7], Echo(), use_ddp=True))
    ((*_, blocks),) = DataLoader(g, [0], NeighborSampler([30], replace=True), use_ddp=True)
    found["draws"] = tuple(blocks[0].edata[EID].tolist())
    torch.save(found, folder / f"{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()


def test_ranks_take_equal_shards_and_their_own_random_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    forked = multiprocessing.get_context("fork")
    ranks = [forked.Process(target=shards, args=(i, 3, tmp_path), daemon=True) for i in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
    assert [process.exitcode for process in ranks] == [0, 0, 0]

    found = [torch.load(tmp_path / f"{rank}.pt") for rank in range(3)]
    assert [shard.pop("few") for shard in found] == [[[7]]] * 3
    assert len({shard.pop("draws") for shard in found}) == 3
    for drop_last, kind, epoch in found[0]:
        batches = [shard[drop_last, kind, epoch] for shard in found]
        assert [list(map(len, own)) for own in batches] == [[2, 2] if drop_last else [2, 2, 1]] * 3
        assert len({i for own in batches for ids in own for i in ids}) == (12 if drop_last else 13)
        assert batches[0] != found[0][drop_last, kind, 1 - epoch]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": "cora"}, "Expected an mpkernels graph"),
        ({"indices": torch.ones(12, dtype=torch.bool)}, "indices must be integers"),
        ({"indices": [2**32]}, "found 4294967296"),
        ({"graph_sampler": [5, 5]}, "method sample"),
        ({"batch_size": 0}, "batch_size"),
        ({"device": "abacus"}, "expected a device"),
        ({"collate_fn": list}, "no collate_fn"),
        ({"use_ddp": True}, "init_process_group"),
    ],
)
def test_bad_input_is_named(options, message):
    g, sampler = homogeneous(mp, torch.int32), NeighborSampler([1])
    with pytest.raises(DGLError, match=message):
        list(DataLoader(**{"graph": g, "indices": [0], "graph_sampler": sampler} | options))


def test_persistent_workers_follow_a_graph_that_changed_between_epochs():
    g = mp.graph(([1, 2], [0, 0]))
    g.edata["w"] = torch.tensor([1.0, 2.0])
    loader = DataLoader(g, [0], NeighborSampler([-1]), persistent_workers=True, **FORKED)
    list(loader)
    workers = loader._iterator
    list(loader)
    assert loader._iterator is workers
    g.remove_edges([0])
    ((inputs, _, (block,)),) = loader
    assert (inputs.tolist(), block.edata["w"].tolist()) == ([0, 2], [2])


def test_a_graph_that_changes_under_workers_is_refused():
    g = homogeneous(mp)
    batches = iter(DataLoader(g, [1, 2], NeighborSampler([2]), **FORKED))
    next(batches)
    g.remove_nodes([0])
    with pytest.raises(DGLError, match="changed while workers were sampling"):
        next(batches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "reverse_types", "reverse_etypes": {"buys": "follows"}}, "other way round"),
        ({"negative_sampler": negative_sampler.Uniform}, r"such as Uniform\(5\)"),
        ({"negative_sampler": lambda g, eids: {"buys": None}}, "sources and destinations"),
    ],
)
def test_bad_options_for_edges_are_refused(options, message):
    with pytest.raises(DGLError, match=message):
        sampler = as_edge_prediction_sampler(NeighborSampler([1]), **options)
        list(DataLoader(hetero(mp), {"buys": [0]}, sampler))
