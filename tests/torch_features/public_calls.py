"""Every public call, as a maker of a function and of fresh arguments for it."""

import re
import tempfile
from functools import partial
from itertools import product

import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import dataloading, nn, ops, sampling
from mpkernels.dataloading import negative_sampler
from tests.fuzz import graph_calls
from tests.fuzz.strategies import Refused, attempt
from tests.graphs import twins
from tests.nn import catalogue
from tests.nn.catalogue import ALLOW, Case
from tests.release.interface import public_names


def graph_call(name):
    """On the first graph that suits it."""
    call = graph_calls.CALLS[name]

    def arguments(seed, kind):
        return graph_calls.good_arguments(name, graph_calls.World(kind, seed))[0]

    worlds = product(range(5), ["homogeneous", "tree", "hetero", "block"])
    world = next(w for w in worlds if attempt(call, **arguments(*w)) is not Refused)
    return lambda keywords: call(**keywords), [arguments(*world)]


def tree(n=2000):
    """Large enough that freed memory is soon overwritten."""
    children = torch.arange(1, n)
    g = mp.graph((children, (children - 1) // 2))
    g.ndata["h"], g.edata["w"] = torch.rand(n, 2), torch.rand(n - 1, 2)
    return g


def on(make_graph, call):
    return lambda: (call, [make_graph()])


def small():
    g = mp.to_bidirected(tree(12))
    g.ndata["h"], g.edata["w"] = torch.rand(12, 2), torch.rand(22, 2)
    return g


def hetero():
    return twins.CATALOGUE["hetero"](mp)


def ratings():
    ends = [0, 0, 1, 2, 2], [0, 1, 1, 1, 0]
    return mp.heterograph({("user", "r", "item"): ends, ("item", "s", "user"): ends[::-1]})


def named_op(name):
    g = small()
    sides = [part for part in name.split("_") if part in ("u", "v", "e")]
    fields = [g.edata["w"] if side == "e" else g.ndata["h"] for side in sides]
    if re.search("shift", name):
        fields = [(4 * field).int() for field in fields]
    return getattr(ops, name), [g, *fields]


def builtin(name):
    fields = ["w" if side == "e" else "h" for side in name.split("_") if side in ("u", "v", "e")]

    def passing(g):
        message = getattr(fn, name)(*fields, "m") if fields else fn.copy_u("h", "m")
        g.update_all(message, getattr(fn, "sum" if fields else name)("m", "out"))

    return passing, [small()]


def layer(case):
    return case.build(mp).double().eval(), case.inputs(catalogue.make_graph(mp, case.graphs[0]))


def by_type(g, make):
    return {ntype: make(g.num_nodes(ntype)) for ntype in g.ntypes}


def hetero_conv():
    g = ratings()
    conv = nn.HeteroGraphConv({etype: nn.SAGEConv(2, 3, "mean") for etype in g.etypes})
    return conv, [g, by_type(g, lambda n: torch.rand(n, 2))]


def saved_and_loaded(g):
    with tempfile.TemporaryDirectory() as folder:
        mp.save_graphs(f"{folder}/g.bin", [g])
        return mp.load_graphs(f"{folder}/g.bin")


def graph_basics(g):
    with g.local_scope():
        g.ndata["x"] = g.srcdata["h"] + g.dstdata["h"] + g.dstnodes["_N"].data["h"]
        copies = g.clone(), g.astype(torch.int32), g.to("cpu"), g.cpu()
    ids = g.get_etype_id(None), g.get_ntype_id(None), g.get_ntype_id_from_src(None)
    counts = g.num_nodes(), g.num_edges(), g.num_src_nodes(), g.num_dst_nodes(), g.batch_size
    types = g.ntypes, g.etypes, g.canonical_etypes, g.to_canonical_etype(None), g.idtype, g.device
    kinds = g.is_block, g.is_homogeneous, g.get_ntype_id_from_dst(None)
    return copies, ids, counts, types, kinds, g.nodes(), g.edges(), g.edata["w"]


class EveryEdge(dataloading.BlockSampler):
    def sample_blocks(self, g, seed_nodes, exclude_eids=None):
        block = mp.to_block(g.in_subgraph(seed_nodes), seed_nodes)
        return block.srcdata[mp.NID], seed_nodes, [block]


def epoch(g, sampler):
    return list(dataloading.DataLoader(g, SEEDS, sampler, batch_size=2, shuffle=True))


def edge_epoch(make):
    sampler = dataloading.NeighborSampler([2])
    return on(small, lambda g: epoch(g, make(sampler, "self", None, None, UNIFORM)))


def negatives(name):
    return on(small, lambda g: getattr(negative_sampler, name)(2)(g, SEEDS))


SEEDS, UNIFORM = torch.tensor([0, 5, 3]), negative_sampler.Uniform(2)
PASSING = fn.copy_u("h", "m"), fn.sum("m", "h")
LAYERS = [
    *catalogue.CASES[::-1],
    *[Case(name, (4, 3, 2), options=ALLOW) for name in ("GATConv", "GATv2Conv", "DotGatConv")],
    *[Case(name, ()) for name in ("AvgPooling", "MaxPooling", "SumPooling")],
    Case("Sequential", (nn.GraphConv(4, 3, **ALLOW), nn.TAGConv(3, 2))),
]

LARGE = {
    "prop_nodes_topo": on(tree, lambda g: mp.prop_nodes_topo(g, *PASSING)),
    "bfs_nodes_generator": on(tree, lambda g: mp.bfs_nodes_generator(g, 0, reverse=True)),
    "random_walk_pe": on(partial(tree, 200), lambda g: mp.random_walk_pe(g, 3)),
    "dataloading.NeighborSampler": on(
        tree, lambda g: dataloading.NeighborSampler([2, 1]).sample(g, torch.arange(50))
    ),
}
"""These once read freed memory or raised."""

CALLS = {
    **{f"ops.{name}": partial(named_op, name) for name in public_names(ops)},
    **{f"function.{name}": partial(builtin, name) for name in public_names(fn) if name.islower()},
    **{name: partial(graph_call, name) for name in graph_calls.CALLS},
    **{f"nn.{case.name}": partial(layer, case) for case in LAYERS},
    **LARGE,
    "g.graph_basics": on(small, graph_basics),
    "save_graphs": on(hetero, saved_and_loaded),
    "empty_cache": lambda: (mp.empty_cache, []),
    "init.zero_initializer": lambda: (mp.init.zero_initializer, [(2,), torch.int8, "cpu", None]),
    "nn.KNNGraph": lambda: (nn.KNNGraph(2), [torch.rand(6, 3)]),
    "nn.SegmentedKNNGraph": lambda: (nn.SegmentedKNNGraph(2), [torch.rand(6, 3), [2, 4]]),
    "nn.HeteroGraphConv": hetero_conv,
    "nn.HeteroLinear": lambda: (nn.HeteroLinear({"a": 2}, 3), [{"a": torch.rand(4, 2)}]),
    "nn.HeteroEmbedding": lambda: (nn.HeteroEmbedding({"a": 6}, 3), [{"a": SEEDS}]),
    "sampling.random_walk": on(small, lambda g: sampling.random_walk(g, SEEDS, length=4)),
    "sampling.node2vec_random_walk": on(
        small, lambda g: sampling.node2vec_random_walk(g, SEEDS, 0.5, 2, 4)
    ),
    "sampling.pack_traces": on(
        tree, lambda g: sampling.pack_traces(*sampling.random_walk(g, SEEDS, length=4))
    ),
    "sampling.PinSAGESampler": on(
        ratings, lambda g: sampling.PinSAGESampler(g, "item", "user", 2, 0.3, 9, 2)([0, 1])
    ),
    "sampling.RandomWalkNeighborSampler": on(
        small, lambda g: sampling.RandomWalkNeighborSampler(g, 2, 0.3, 9, 2)(SEEDS)
    ),
    "dataloading.BlockSampler": on(small, lambda g: EveryEdge().sample(g, SEEDS)),
    "dataloading.MultiLayerFullNeighborSampler": on(
        small, lambda g: dataloading.MultiLayerFullNeighborSampler(2).sample(g, SEEDS)
    ),
    "dataloading.DataLoader": on(small, lambda g: epoch(g, dataloading.NeighborSampler([2]))),
    "dataloading.GraphDataLoader": on(
        small,
        lambda g: list(
            dataloading.GraphDataLoader(
                [g, g.reverse(copy_edata=True)] * 2, batch_size=3, shuffle=True
            )
        ),
    ),
    **{
        f"dataloading.{make.__name__}": edge_epoch(make)
        for make in (dataloading.EdgePredictionSampler, dataloading.as_edge_prediction_sampler)
    },
    **{
        f"dataloading.negative_sampler.{name}": negatives(name)
        for name in public_names(negative_sampler)
    },
}
del CALLS["g.pin_memory_"], CALLS["g.record_stream"]  # They need a GPU.
