"""Things that users store, and a use of each whose result is plain data.

All of it is in the release's public names: the release ran it to write the files, and to record the
results that the tests expect.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import Linear

import mpkernels
import mpkernels.function as fn
from mpkernels import data, dataloading, distributed, nn, ops, sampling, transforms
from tests.data import tiny

NUM_NODES, NUM_EDGES = 5, 9


class Case(NamedTuple):
    make: Callable
    use: Callable


def numbers(*shape):
    return torch.arange(torch.Size(shape).numel()).sin().view(shape)


def contents(value):
    """Graphs, wherever they stand in ``value``, as dictionaries of all that they hold."""
    if isinstance(value, list | tuple):
        return [contents(item) for item in value]
    if hasattr(value, "items"):
        return {key: contents(item) for key, item in value.items()}
    if not isinstance(value, mpkernels.DGLGraph):
        return value.detach() if isinstance(value, torch.Tensor) else value
    g, ends = value, {"src": value.srcnodes, "dst": value.dstnodes}
    return {
        "nodes": {
            (end, ntype): [view(ntype), dict(view[ntype].data)]
            for end, view in ends.items()
            for ntype in getattr(g, f"{end}types")
        },
        "edges": {
            etype: [*g.edges(etype=etype), g.batch_num_edges(etype), dict(g.edges[etype].data)]
            for etype in g.canonical_etypes
        },
        "is_block": g.is_block,
        "attributes": dict(vars(g)),
    }


# Graphs


def homogeneous():
    """Every node has an in-edge, one edge comes twice, and one is a loop."""
    g = mpkernels.graph(([0, 1, 2, 3, 4, 0, 0, 2, 3], [1, 2, 3, 4, 0, 2, 2, 2, 1]))
    g.ndata["x"], g.edata["w"] = numbers(NUM_NODES, 4), numbers(NUM_EDGES, 1).abs() + 1
    return g


def heterogeneous():
    bought = [0, 1, 1, 2], [0, 0, 1, 1]
    edges = {("user", "buys", "item"): bought, ("item", "bought by", "user"): bought[::-1]}
    g = mpkernels.heterograph(edges, idtype=torch.int32)
    g.ndata["x"] = {"user": numbers(3, 4), "item": numbers(2, 4)}
    g.edges["buys"].data["price"] = torch.arange(4)
    return g


def batched():
    return mpkernels.batch([homogeneous(), homogeneous().subgraph([0, 1, 2], store_ids=False)])


def lazy_block():
    """A sampler's block, whose fields have not been gathered yet."""
    return dataloading.NeighborSampler([-1]).sample(homogeneous(), torch.tensor([2, 4]))[2][0]


def decorated():
    g = homogeneous()
    g.set_n_initializer(mpkernels.init.zero_initializer)
    g.label = "kept"
    return g


def grown(g):
    g.add_nodes(1)
    return contents(g)


GRAPHS = {
    "homogeneous": Case(homogeneous, contents),
    "heterogeneous": Case(heterogeneous, contents),
    "batched": Case(batched, lambda g: contents([g, mpkernels.unbatch(g)])),
    "block": Case(lambda: mpkernels.create_block(([0, 2, 3], [0, 1, 1])), contents),
    "subgraph": Case(lambda: homogeneous().subgraph([4, 0, 2]), contents),
    "lazy_block": Case(lazy_block, contents),
    "with_initializer": Case(decorated, grown),
}

VIEWS = {
    "ndata": Case(lambda: batched().ndata, contents),
    "lazy_srcdata": Case(lambda: lazy_block().srcdata, contents),
    "ndata_by_type": Case(lambda: heterogeneous().ndata, contents),
    "edata_by_type": Case(lambda: heterogeneous().edata, contents),
    "nodes": Case(lambda: homogeneous().nodes, lambda view: view()),
    "edges": Case(lambda: homogeneous().edges, lambda view: list(view())),
    "some_nodes": Case(lambda: homogeneous().nodes[[3, 1]], lambda rows: contents(rows.data)),
    "schemes": Case(lambda: homogeneous().node_attr_schemes(), lambda s: list(s["x"].shape)),
}


# Layers

X, E = numbers(NUM_NODES, 4), numbers(NUM_EDGES, 4)
NTYPES, ETYPES = torch.arange(NUM_NODES) % 2, torch.arange(NUM_EDGES) % 2


def layer(make, *inputs, graph=homogeneous):
    """A layer that has been through a forward pass, and so holds whatever it caches."""

    def use(module):
        return contents(module.eval()(*([graph()] if graph else []), *inputs))

    def used():
        module = make()
        use(module)
        return module

    return Case(used, use)


def hetero_conv():
    return nn.HeteroGraphConv({etype: nn.GraphConv(4, 2) for etype in ("buys", "bought by")}, "max")


def atomic_conv():
    return nn.AtomicConv(
        *torch.tensor([[3.0, 4.0], [0.2, 0.6], [1.0, 4.0]]), torch.tensor([0.0, 1])
    )


BY_TYPE = dict(heterogeneous().ndata["x"])
LAYERS = {
    "APPNPConv": layer(partial(nn.APPNPConv, 2, 0.2), X),
    "AtomicConv": layer(atomic_conv, NTYPES.float().view(-1, 1), E[:, :1].abs()),
    "AvgPooling": layer(nn.AvgPooling, X),
    "CFConv": layer(partial(nn.CFConv, 4, 4, 2, 2), X, E),
    "ChebConv": layer(partial(nn.ChebConv, 4, 2, 3), X, [2.0]),
    "DotGatConv": layer(partial(nn.DotGatConv, 4, 2, 2), X),
    "EGNNConv": layer(partial(nn.EGNNConv, 4, 2, 2, 4), X, X[:, :3], E),
    "EdgeConv": layer(partial(nn.EdgeConv, 4, 2, batch_norm=True), X),
    "EdgeWeightNorm": layer(nn.EdgeWeightNorm, E[:, 0].abs() + 1),
    "GATConv": layer(partial(nn.GATConv, 4, 3, 2, residual=True), X),
    "GATv2Conv": layer(partial(nn.GATv2Conv, 4, 3, 2, residual=True), X),
    "GINConv": layer(lambda: nn.GINConv(Linear(4, 2), "max", 0.1, learn_eps=True), X),
    "GINEConv": layer(lambda: nn.GINEConv(Linear(4, 2), 0.1), X, E),
    "GatedGCNConv": layer(partial(nn.GatedGCNConv, 4, 4, 4), X, E),
    "GatedGraphConv": layer(partial(nn.GatedGraphConv, 4, 4, 2, 2), X, ETYPES),
    "GlobalAttentionPooling": layer(lambda: nn.GlobalAttentionPooling(Linear(4, 1)), X),
    "GraphConv": layer(partial(nn.GraphConv, 4, 2, activation=torch.tanh), X),
    "HGTConv": layer(partial(nn.HGTConv, 4, 1, 2, 2, 2, use_norm=True), X, NTYPES, ETYPES),
    "HeteroEmbedding": layer(partial(nn.HeteroEmbedding, {"a": 2}, 2), {"a": NTYPES}, graph=None),
    "HeteroGraphConv": layer(hetero_conv, BY_TYPE, graph=heterogeneous),
    "HeteroLinear": layer(partial(nn.HeteroLinear, {"a": 4}, 2), {"a": X}, graph=None),
    "JumpingKnowledge": layer(partial(nn.JumpingKnowledge, "lstm", 4, 2), [X, -X], graph=None),
    "MaxPooling": layer(nn.MaxPooling, X),
    "NNConv": layer(lambda: nn.NNConv(4, 2, Linear(4, 8), residual=True), X, E),
    "RelGraphConv": layer(partial(nn.RelGraphConv, 4, 2, 2, "basis", layer_norm=True), X, ETYPES),
    "SAGEConv": layer(partial(nn.SAGEConv, 4, 2, "pool"), X),
    "SGConv": layer(partial(nn.SGConv, 4, 2, 2, cached=True), X),
    "Sequential": layer(lambda: nn.Sequential(nn.SAGEConv(4, 2, "lstm"), nn.SumPooling()), X),
    "Set2Set": layer(partial(nn.Set2Set, 4, 2, 1), X),
    "SortPooling": layer(partial(nn.SortPooling, 2), X),
    "SumPooling": layer(nn.SumPooling, X),
    "TAGConv": layer(partial(nn.TAGConv, 4, 2), X),
    "TypedLinear": layer(partial(nn.TypedLinear, 4, 2, 2, "bdd", 2), X, NTYPES, graph=None),
    "WeightAndSum": layer(partial(nn.WeightAndSum, 4), X),
}


def model_with_attributes():
    model = torch.nn.Module()
    model.g, model.message, model.reduce = homogeneous(), fn.u_mul_e("x", "w", "m"), fn.max
    model.total, model.op, model.readout = fn.sum("m", "h"), ops.copy_u_mean, mpkernels.sum_nodes
    model.layer_class, model.degrees = nn.GraphConv, mpkernels.DGLGraph.in_degrees
    return model


def use_attributes(model):
    g = model.g
    g.update_all(model.message, model.total)
    g.update_all(model.message, model.reduce("m", "largest"))
    results = [g, model.op(g, X), model.readout(g, "h"), model.degrees(g)]
    return contents([*results, model.layer_class is nn.GraphConv])


# Transforms, samplers and loaders


def transform(make):
    return Case(make, lambda apply: contents(apply(homogeneous())))


def sampler(make):
    """Every neighbour is taken, so no result depends on the random numbers."""
    return Case(make, lambda s: contents(s.sample(homogeneous(), torch.tensor([2, 4]))))


def negative_sampler(make):
    return Case(make, lambda sample: len(sample(homogeneous(), torch.tensor([2, 4]))[0]))


def walker(make):
    return Case(make, lambda sample: sample(torch.tensor([0, 1])).edata["weights"].sum())


def edge_sampler():
    full = dataloading.MultiLayerFullNeighborSampler(1)
    return dataloading.as_edge_prediction_sampler(full, "self", prefetch_labels=["w"])


def node_loader(**options):
    """After an epoch, on a graph that has filled some of its caches."""
    g, full = homogeneous(), dataloading.NeighborSampler([-1])
    nn.RelGraphConv(4, 2, 2)(g, X, ETYPES), nn.GraphConv(4, 2)(g, X), g.edge_ids(0, 1)
    loader = dataloading.DataLoader(g, torch.tensor([4, 2, 0]), full, batch_size=2, **options)
    list(loader)
    return loader


def epoch(loader):
    return contents(list(loader))


negative = dataloading.negative_sampler
PIPELINES = {
    "AddReverse": transform(partial(transforms.AddReverse, copy_edata=True)),
    "AddSelfLoop": transform(partial(transforms.AddSelfLoop, fill_data=2.0)),
    "Compose": transform(lambda: transforms.Compose([mpkernels.reverse, mpkernels.DGLGraph.int])),
    "DropEdge": transform(partial(transforms.DropEdge, 1.0)),
    "DropNode": transform(partial(transforms.DropNode, 1.0)),
    "RemoveSelfLoop": transform(transforms.RemoveSelfLoop),
    "RowFeatNormalizer": transform(partial(transforms.RowFeatNormalizer, True, ["x"])),
    "ToSimple": transform(partial(transforms.ToSimple, "times", "sum")),
    "NeighborSampler": sampler(partial(dataloading.NeighborSampler, [9, -1], "out")),
    "EdgePredictionSampler": sampler(edge_sampler),
    "GlobalUniform": negative_sampler(partial(negative.GlobalUniform, 2, replace=True)),
    "PerSourceUniform": negative_sampler(partial(negative.PerSourceUniform, 3)),
    "PinSAGESampler": walker(
        lambda: sampling.PinSAGESampler(heterogeneous(), "user", "item", 2, 0, 3, 5)
    ),
    "RandomWalkNeighborSampler": walker(
        lambda: sampling.RandomWalkNeighborSampler(homogeneous(), 2, 0, 3, 5)
    ),
    "DataLoader": Case(node_loader, epoch),
    "DataLoader_with_a_worker": Case(partial(node_loader, num_workers=1), epoch),
    "GraphDataLoader": Case(
        lambda: dataloading.GraphDataLoader([(homogeneous(), 1)] * 2, batch_size=2), epoch
    ),
}


# Data sets and parts


def dataset(write, make):
    def made():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            return make(raw_dir=folder, verbose=False, transform=transforms.AddSelfLoop())

    def use(dataset):
        g = dataset[0][0] if isinstance(dataset, data.TUDataset) else dataset[0]
        sums = {name: field.sum() for name, field in {**g.ndata, **g.edata}.items()}
        return [repr(dataset), len(dataset), dataset.num_classes, g.num_edges(), sums]

    return Case(made, use)


def only_part():
    with tempfile.TemporaryDirectory() as folder:
        distributed.partition(homogeneous(), 1, folder, [0] * NUM_NODES)
        return distributed.load_part(folder)


def use_part(part):
    rows = X.clone().requires_grad_()
    ops.copy_u_sum(part.graph, part.exchange(rows)).sum().backward()
    return contents([part.graph, part.graph.out_degrees(), part.gather(X), rows.grad])


DATA = {
    "CoraGraphDataset": dataset(tiny.write_planetoid, data.CoraGraphDataset),
    "TUDataset": dataset(tiny.write_tu, partial(data.TUDataset, "TINY")),
    "TolokersDataset": dataset(tiny.write_tolokers, data.TolokersDataset),
    "WN18RRDataset": dataset(tiny.write_wn18rr, data.WN18RRDataset),
    "KarateClubDataset": Case(data.KarateClubDataset, lambda club: contents(club[0])),
    "DGLDataset": Case(
        partial(data.DGLDataset, "mine", raw_dir=".", hash_key=(1,)),
        lambda dataset: [dataset.name, dataset.hash, dataset.save_path],
    ),
    "Subset": Case(lambda: data.utils.Subset([3, 5, 7], [2, 0]), list),
    "Part": Case(only_part, use_part),
}

MODEL = {"model_with_attributes": Case(model_with_attributes, use_attributes)}
CASES = GRAPHS | VIEWS | LAYERS | MODEL | PIPELINES | DATA


# Exported programs


class EveryOp(torch.nn.Module):
    """Calls every op in ``torch.ops.mpkernels`` that a forward pass can."""

    def __init__(self):
        super().__init__()
        self.conv = nn.GraphConv(4, 4)

    def forward(self, g, x):
        h, (src, dst) = self.conv(g, x), g.edges()
        weights = ops.edge_softmax(g, ops.u_dot_v(g, h, h), norm_by="src")
        heads = ops.u_mul_e_max(g, h, weights).unsqueeze(1)
        attended = ops.dot_attention(g, heads, heads, heads)
        pairs = ops.sampled_op(h, h, src, dst, "sub")
        return attended, pairs, ops.segment_reduce(g.batch_num_nodes(), h, "mean")


def use_program(program):
    """On a graph of other sizes than those that it was exported with."""
    g = mpkernels.batch([homogeneous()] * 4)
    x = numbers(g.num_nodes(), 4).requires_grad_()
    outputs = program(g, x)
    return contents([outputs, torch.autograd.grad([y.square().sum() for y in outputs], x)])
