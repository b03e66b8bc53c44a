"""Every public call, as a maker of a function and of fresh arguments for it."""

import inspect
import re
import tempfile
from functools import partial
from itertools import product

import torch
from torch.utils._pytree import tree_leaves

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import dataloading, geometry, nn, ops, optim, sampling, sparse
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


def sampled(make):
    return on(small, lambda g: make(g).sample(g, SEEDS))


def clustered(g):
    with tempfile.TemporaryDirectory() as folder:
        sampler = dataloading.ClusterGCNSampler(g, 3, f"{folder}/parts.pkl")
    return sampler.sample(g, torch.tensor([2, 0]))


def embedding_step(make_optimiser):
    def step(embedding):
        optimiser = make_optimiser([embedding], lr=0.1)
        embedding(SEEDS).square().sum().backward()
        optimiser.step()
        return embedding.weight

    return lambda: (step, [nn.NodeEmbedding(6, 2, "rows", torch.nn.init.normal_)])


class Classifier(torch.nn.Module):
    def forward(self, graph, feat, embed=False, **edge_weights):
        rows = torch.cat(tree_leaves(feat))
        weights = sum(w.sum() for w in tree_leaves(edge_weights) if w is not None)
        return feat if embed else rows.mean(0, keepdim=True) * (1 + weights)


def explainer(name):
    g = ratings() if name.startswith("Hetero") else small()
    feat = by_type(g, lambda n: torch.rand(n, 2)) if len(g.ntypes) > 1 else g.ndata["h"]
    options, target = EXPLAINERS[name.removeprefix("Hetero")]
    return getattr(nn, name)(Classifier(), **options).explain_graph, [g, feat, *target]


def sparse_call(name):
    """Its arguments are found by their names."""
    A, x = small().adj(), torch.rand(12, 12)
    A = sparse.val_like(A, torch.rand(A.nnz) + 1)
    indptr, indices, _ = A.csr()
    good = {
        **dict.fromkeys(["A", "B", "input", "mat", "spmat"], A),
        **dict.fromkeys(["X", "X1", "X2"], x),
        **{"v": x[0], "op": "mul", "scalar": 2, "val": A.val, "shape": A.shape},
        **{"row": A.row, "col": A.col, "indptr": indptr, "torch_sparse_tensor": x.to_sparse()},
        "indices": A.indices() if name == "spmatrix" else indices,
    }
    good |= {"A": sparse.diag(x[0] + 1)} if name == "inv" else {}
    parameters = inspect.signature(call := getattr(sparse, name)).parameters.values()
    return call, [good[p.name] for p in parameters if p.default is p.empty]


def matrix_methods(A):
    picked = A.index_select(0, SEEDS), A.range_select(1, slice(2, 7)), A.sample(0, 1), A.compact(1)
    forms = A.coo(), A.csr(), A.csc(), A.indices(), A.to_dense(), A.T, A.coalesce(), A.double()
    return picked, forms, A.has_duplicate(), A.is_diag(), A.softmax() @ A.T


EXPLAINERS = {
    "GNNExplainer": ({"num_hops": 1, "num_epochs": 2, "log": False}, []),
    "PGExplainer": ({"num_features": 2}, []),
    "SubgraphX": ({"num_hops": 1, "num_rollouts": 1, "shapley_steps": 2}, [0]),
}
SEEDS, UNIFORM = torch.tensor([0, 5, 3]), negative_sampler.Uniform(2)
PASSING = fn.copy_u("h", "m"), fn.sum("m", "h")
LAYERS = [
    *catalogue.ALL_CASES[::-1],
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
    **{
        f"nn.{name}": partial(explainer, name)
        for name in [*EXPLAINERS, *[f"Hetero{name}" for name in EXPLAINERS]]
    },
    **{f"sparse.{name}": partial(sparse_call, name) for name in sparse.__all__ if name.islower()},
    **{f"optim.{name}": embedding_step(make) for name, make in public_names(optim).items()},
    **LARGE,
    "sparse.SparseMatrix": on(lambda: small().adj(), matrix_methods),
    "apply_each": lambda: (mp.apply_each, [{"a": torch.rand(2)}, torch.sin]),
    "random.choice": lambda: (mp.random.choice, [9, 4, False, torch.rand(9)]),
    "geometry.farthest_point_sampler": lambda: (
        geometry.farthest_point_sampler,
        [torch.rand(2, 9, 3), 4],
    ),
    "geometry.neighbor_matching": on(small, geometry.neighbor_matching),
    "nn.RadiusGraph": lambda: (nn.RadiusGraph(0.5), [torch.rand(9, 3)]),
    "nn.LapPosEncoder": lambda: (nn.LapPosEncoder("DeepSet", 2, 3, 4), [*torch.rand(2, 5, 3)]),
    "nn.LabelPropagation": on(small, lambda g: nn.LabelPropagation(2, 0.5)(g, g.nodes() % 3)),
    "nn.GroupRevRes": lambda: (
        nn.GroupRevRes(nn.GraphConv(2, 2)),
        [small(), torch.rand(12, 4)],
    ),
    "nn.NodeEmbedding": lambda: (nn.NodeEmbedding(6, 2, "rows", torch.nn.init.normal_), [SEEDS]),
    "nn.DeepWalk": lambda: (lambda m: m(m.sample(SEEDS)), [nn.DeepWalk(small(), 3, 4, 1)]),
    "nn.MetaPath2Vec": lambda: (
        lambda m: m(*m.sample([0, 1])),
        [nn.MetaPath2Vec(ratings(), ["r", "s"], 1, 3)],
    ),
    "sampling.utils.EidExcluder": on(
        small, lambda g: sampling.utils.EidExcluder(SEEDS)(g.in_subgraph(SEEDS))
    ),
    "dataloading.LaborSampler": sampled(lambda g: dataloading.LaborSampler([2, 1])),
    "dataloading.SAINTSampler": sampled(lambda g: dataloading.SAINTSampler("walk", (2, 2))),
    "dataloading.ShaDowKHopSampler": sampled(lambda g: dataloading.ShaDowKHopSampler([2, 1])),
    "dataloading.ClusterGCNSampler": on(small, clustered),
    "dataloading.SpotTarget": on(small, lambda g: dataloading.SpotTarget(g, "self", 2)(SEEDS)),
    "dataloading.find_exclude_eids": on(
        small, lambda g: dataloading.find_exclude_eids(g, SEEDS, "reverse_id", torch.randperm(22))
    ),
    "dataloading.GraphCollator": on(small, lambda g: dataloading.GraphCollator().collate([g, g])),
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
