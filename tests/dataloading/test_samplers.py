import copy
import gc
import pickle
import weakref

import pytest
import torch
from torch.overrides import TorchFunctionMode

import mpkernels as mp
from mpkernels import EID, NID, DGLError
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels.dataloading import (
    BlockSampler,
    MultiLayerFullNeighborSampler,
    NeighborSampler,
    as_edge_prediction_sampler,
)
from tests.sampling.cases import BOUGHT, BUYS, contents, hetero, homogeneous
from tests.torch_features.models import needs_recent_torch


class Gathers(TorchFunctionMode):
    """Notes how many rows are taken from one tensor, each time."""

    def __init__(self, source):
        self.source, self.sizes = source, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function is torch.Tensor.index_select and args[0] is self.source:
            self.sizes.append(len(result))
        return result


def unordered(nodes):
    if isinstance(nodes, dict):
        return {ntype: unordered(ids) for ntype, ids in nodes.items()}
    return nodes.dtype, sorted(nodes.tolist())


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize(
    ("make", "seeds", "fanouts", "options"),
    [
        (homogeneous, [7, 11, 2], [-1, -1], {}),
        (homogeneous, [7], [99, 99], {"prob": "w"}),
        (homogeneous, [7, 2], [-1, -1], {"mask": "kept", "prefetch_labels": ["x"]}),
        (hetero, {"item": [3]}, [-1, -1], {}),
        (hetero, {"user": [3, 1], "item": [0]}, [{"buys": -1, "bought": 0, "follows": -1}], {}),
    ],
)
def test_blocks_without_chance_are_dgls(dgl, make, seeds, fanouts, options, idtype):
    def minibatch(lib):
        ids = torch.utils._pytree.tree_map(
            lambda x: torch.tensor(x, dtype=idtype), seeds, is_leaf=lambda x: isinstance(x, list)
        )
        sampler = lib.dataloading.NeighborSampler(fanouts, **options)
        loader = lib.dataloading.DataLoader(make(lib, idtype), ids, sampler, batch_size=9)
        ((inputs, outputs, blocks),) = loader
        return unordered(inputs), unordered(outputs), list(map(contents, blocks))

    assert minibatch(mp) == minibatch(dgl)


# With many nodes and few edges, nodes are renumbered through a hash table.
@pytest.mark.parametrize("spacing", [1, 400])
@pytest.mark.parametrize("options", [{}, {"replace": True}, {"prob": "w"}])
def test_blocks_are_their_frontiers_renumbered_on_any_thread_count(spacing, options, set_threads):
    src, dst = torch.randint(4000, (2, 50_000)) * spacing
    g = mp.graph((src, dst))
    g.edata["w"] = torch.rand(50_000).round()
    seeds, excluded = torch.randperm(3000)[:700] * spacing, torch.arange(0, 50_000, 5)

    mp.seed(3)
    nodes, wanted = seeds, []
    for fanout in 6, 9:
        frontier = g.sample_neighbors(nodes, fanout, exclude_edges=excluded, **options)
        wanted.insert(0, (mp.to_block(frontier, nodes), frontier.edata[EID]))
        nodes = wanted[0][0].srcdata[NID]

    for threads in 1, 2, 4:
        set_threads(threads)
        mp.seed(3)
        inputs, outputs, blocks = NeighborSampler([9, 6], **options).sample(g, seeds, excluded)
        assert inputs.equal(nodes) and outputs.equal(seeds)
        for block, (want, edge_ids) in zip(blocks, wanted, strict=True):
            assert block.edata[EID].equal(edge_ids)
            assert all(map(torch.equal, block.edges(), want.edges()))
            u, v = block.edges()
            assert block.srcdata[NID][u].equal(src[edge_ids])
            assert block.dstdata[NID][v].equal(dst[edge_ids])
            assert len(block.srcdata[NID].unique()) == block.num_src_nodes()
            assert all(map(torch.equal, block._adjacency.csrs["v"], want._adjacency.csr("v")))


def test_full_blocks_compute_what_the_graph_does_with_no_sort(monkeypatch):
    g, seeds = homogeneous(mp), torch.tensor([4, 11, 4, 0])
    layers = [mp.nn.SAGEConv(3, 3, "mean") for _ in range(2)]
    want = layers[1](g, layers[0](g, g.ndata["x"]))[seeds]
    _, _, blocks = MultiLayerFullNeighborSampler(2).sample(g, seeds)
    monkeypatch.delattr(Adjacency, "_build_csr")
    got = layers[1](blocks[1], layers[0](blocks[0], blocks[0].srcdata["x"]))
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize(("make", "seeds"), [(homogeneous, [3, 5]), (hetero, {"user": [2]})])
def test_out_edges_are_turned_round(make, seeds):
    g = make(mp)
    got = NeighborSampler([-1, -1], edge_dir="out").sample(g, seeds)[2]
    want = NeighborSampler([-1, -1]).sample(g.reverse(copy_edata=True), seeds)[2]
    for block, other in zip(got, want, strict=True):
        assert contents(block) | {"kind": None} == contents(other) | {"kind": None}


def test_only_the_fields_that_are_read_are_gathered_and_once():
    g = homogeneous(mp)
    with Gathers(g.ndata["x"]) as gathers:
        inputs, _, blocks = NeighborSampler([2, 2]).sample(g, [0, 1])
        layer = mp.nn.SAGEConv(3, 3, "mean")
        assert "x" in blocks[1].srcdata and list(blocks[1].dstdata) == ["x", NID]
        with blocks[0].local_scope():
            layer(blocks[1].clone(), layer(blocks[0], blocks[0].srcdata["x"]))
        blocks[0].srcdata["x"].zero_()
        assert not blocks[0].srcdata["x"].any()
        blocks[1].to("meta")
    assert gathers.sizes == [len(inputs)]


def test_the_graph_of_a_minibatch_of_edges_gathers_only_what_is_read():
    g = homogeneous(mp)
    with Gathers(g.ndata["x"]) as gathers:
        _, links, _ = as_edge_prediction_sampler(NeighborSampler([2])).sample(g, [4, 0])
    assert gathers.sizes == []
    want = g.ndata["x"][links.ndata[NID]]
    links.ndata[NID].zero_()
    assert links.ndata["x"].equal(want) and links.edata["w"].equal(g.edata["w"][[4, 0]])


def test_lazy_fields_behave_as_others():
    g = homogeneous(mp)
    x = g.ndata["x"].requires_grad_()
    block = NeighborSampler([2]).sample(g, [5, 1])[2][0]
    block.dstdata[NID].fill_(99)
    g.ndata["x"] = torch.zeros(12)
    with torch.inference_mode():
        assert block.dstdata["x"].equal(x[[5, 1]])
    block.dstdata["x"].sum().backward()
    assert x.grad.sum(1).nonzero().flatten().tolist() == [1, 5]

    block = NeighborSampler([2]).sample(homogeneous(mp), [5, 1])[2][0]
    for other in pickle.loads(pickle.dumps(block)), copy.deepcopy(block):
        assert contents(other) == contents(block)
    assert repr(block.edata) == repr(dict(block.edata))


def test_lazy_fields_pass_gradients_inside_a_transform():
    g = mp.graph(([0, 0, 2], [1, 1, 1]))

    def received(x):
        g.ndata["x"] = x
        block = mp.to_block(g, torch.tensor([1]))
        return mp.ops.copy_u_sum(block, block.srcdata["x"]).sum()

    assert torch.func.grad(received)(torch.ones(3)).tolist() == [2, 0, 1]


def test_blocks_are_freed_without_the_collector():
    gc.disable()
    try:
        block = NeighborSampler([2]).sample(homogeneous(mp), [5, 1])[2][0]
        field = weakref.ref(block.srcdata["x"])
        del block
        assert field() is None
    finally:
        gc.enable()


@needs_recent_torch
def test_a_model_on_blocks_compiles_whole():
    g, layer = homogeneous(mp), mp.nn.SAGEConv(3, 2, "mean")

    def model(block):
        return layer(block, block.srcdata["x"])

    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for seeds in [0, 1], [2, 3, 4]:
        block = NeighborSampler([3]).sample(g, seeds)[2][0]
        torch.testing.assert_close(compiled(block), model(block))


def test_a_subclass_gets_the_fields_that_it_asks_for():
    class Strongest(BlockSampler):
        def sample_blocks(self, g, seed_nodes, exclude_eids=None):
            frontier = g.select_topk(1, "score", seed_nodes, copy_ndata=False)
            block = mp.to_block(frontier, seed_nodes)
            return block.srcdata[NID], seed_nodes, [block]

    g = homogeneous(mp)
    inputs, _, (block,) = Strongest(prefetch_node_feats=["x"]).sample(g, [2, 6])
    assert block.srcdata["x"].equal(g.ndata["x"][inputs]) and "x" not in block.dstdata
    inputs, _, (block,) = Strongest(output_device="meta").sample(g, [2, 6])
    assert inputs.is_meta and block.edata["score"].is_meta


def shifted(g, edges):
    """A negative sampler without chance."""
    if isinstance(edges, dict):
        ends = {etype: g.find_edges(ids, etype) for etype, ids in edges.items()}
        return {t: (u, (v + 1) % g.num_nodes(t[2])) for t, (u, v) in ends.items()}
    src, dst = g.find_edges(edges)
    return src, (dst + 1) % g.num_nodes()


@pytest.mark.parametrize("negative_sampler", [None, shifted])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (homogeneous, {}),
        (homogeneous, {"exclude": "self", "prefetch_labels": ["w"]}),
        (homogeneous, {"exclude": "reverse_id", "reverse_eids": torch.arange(60).flip(0)}),
        (homogeneous, {"exclude": "reverse_id", "reverse_eids": torch.arange(40).flip(0)}),
        (homogeneous, {"exclude": lambda ids: ids + 1}),
        (hetero, {"exclude": "self"}),
        (hetero, {"exclude": "reverse_id", "reverse_eids": {BUYS: torch.arange(25).flip(0)}}),
        (hetero, {"exclude": "reverse_types", "reverse_etypes": {"buys": "bought"}}),
        (hetero, {"exclude": lambda ids: {BOUGHT: ids[BUYS] + 1}}),
    ],
)
def test_edge_prediction_is_dgls(dgl, make, options, negative_sampler):
    def minibatch(lib):
        loading, ids = lib.dataloading, torch.tensor([2, 9, 20])
        sampler = loading.as_edge_prediction_sampler(
            loading.MultiLayerFullNeighborSampler(2), negative_sampler=negative_sampler, **options
        )
        seeds = ids if make is homogeneous else {"buys": ids}
        ((inputs, *pairs, blocks),) = loading.DataLoader(make(lib), seeds, sampler, batch_size=3)
        torch.testing.assert_close(blocks[-1].dstdata[NID], pairs[-1].ndata[NID])
        return unordered(inputs), [contents(g) for g in pairs + blocks]

    assert minibatch(mp) == minibatch(dgl)


def test_reverse_types_count_in_both_directions_and_beside_other_seeds():
    g, full = hetero(mp), MultiLayerFullNeighborSampler(3)
    sampler = as_edge_prediction_sampler(full, "reverse_types", reverse_etypes={"buys": "bought"})
    _, pairs, blocks = sampler.sample(g, {"bought": [7, 1], "buys": [4], "follows": [0]})
    assert pairs.edges["bought"].data[EID].tolist() == [7, 1]
    left_out = {
        t: set(range(g.num_edges(t))) - set(blocks[0].edges[t].data[EID].tolist()) for t in g.etypes
    }
    assert left_out == {"buys": {1, 4, 7}, "bought": {1, 4, 7}, "follows": {0}}


def on_edges(**options):
    return as_edge_prediction_sampler(NeighborSampler([1]), **options).sample(homogeneous(mp), [0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NeighborSampler(5), "an item for each layer"),
        (lambda: NeighborSampler([]), "an item for each layer"),
        (lambda: NeighborSampler([1], prob="w", mask="kept"), "not both"),
        (lambda: NeighborSampler([1], edge_dir="up"), "edge_dir"),
        (lambda: MultiLayerFullNeighborSampler(0), "num_layers"),
        (lambda: NeighborSampler([1]).sample(homogeneous(mp), [12]), "found 12"),
        (lambda: NeighborSampler([9], prob="score").sample(homogeneous(mp), [0]), "at least 0"),
        (lambda: NeighborSampler([1], prefetch_labels=["y"]).sample(homogeneous(mp), [0]), "'y'"),
        (lambda: on_edges(exclude="all"), "exclude must be"),
        (lambda: on_edges(exclude="reverse_id"), "needs reverse_eids"),
        (lambda: on_edges(exclude="reverse_types"), "needs reverse_etypes"),
        (lambda: on_edges(exclude="reverse_id", reverse_eids=[]), "0 ids, so none .* edge 0"),
        (lambda: on_edges(exclude="reverse_id", reverse_eids=[60] * 60), "reverse_eids .* 60"),
        (lambda: on_edges(negative_sampler=lambda g, ids: ([0], [12])), "found 12"),
        (lambda: on_edges(negative_sampler=lambda g, ids: ([0], [1, 2])), "as many sources"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(DGLError, match=message):
        call()
