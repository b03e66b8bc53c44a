"""Models from DGL's own layers, which run from its source files whichever library ``dgl`` is."""

import importlib.util
import sys
from functools import partial
from types import ModuleType

import dgl
import torch
import torch.nn.functional as F
from dgl.nn.pytorch import KNNGraph
from torch import Tensor, nn

from benchmarks.models.processes import REAL_DGL
from benchmarks.models.programs import Program, classify, data, regress


def source(name: str) -> ModuleType:
    """Runs a file of real DGL's layers, in place of the module that has its name."""
    name = f"dgl.nn.pytorch.{name}"
    file = REAL_DGL.joinpath(*name.split(".")).with_suffix(".py")
    spec = importlib.util.spec_from_file_location(name, file)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class PNA(nn.Module):
    def __init__(self, dim: int = 70) -> None:
        super().__init__()
        layer = partial(source("conv.pnaconv").PNAConv, delta=1.1, num_towers=5, edge_feat_size=4)
        aggregators = ["mean", "max", "min", "std"]
        scalers = ["identity", "amplification", "attenuation"]
        self.embed = nn.Linear(28, dim)
        self.layers = nn.ModuleList(layer(dim, dim, aggregators, scalers) for _ in range(4))
        self.out = nn.Sequential(nn.Linear(dim, dim // 2), nn.ReLU(), nn.Linear(dim // 2, 1))

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> Tensor:
        h = self.embed(h)
        for layer in self.layers:
            h = layer(g, h, e)
        g.ndata["h"] = h
        return self.out(dgl.mean_nodes(g, "h"))


def pna() -> Program:
    samples = data.molecules(128, 28, 4)
    return Program(PNA(), partial(data.collate, samples), regress)


class EGNN(nn.Module):
    """Predicts where each point moves."""

    def __init__(self, dim: int = 128) -> None:
        super().__init__()
        layer = source("conv.egnnconv").EGNNConv
        self.layers = nn.ModuleList(layer(in_dim, dim, dim, 2) for in_dim in (8, dim, dim, dim))

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> Tensor:
        x = g.ndata["x"]
        for layer in self.layers:
            h, x = layer(g, h, x, e)
        return x - g.ndata["x"]


def egnn() -> Program:
    samples = []
    for x in torch.randn(8, 256, 3):
        dst = torch.arange(len(x)).repeat_interleave(16)
        g = dgl.graph((torch.cdist(x, x).argsort()[:, 1:17].flatten(), dst))
        g.ndata.update({"x": x, "feat": torch.randn(len(x), 8)})
        g.edata["feat"] = torch.randn(g.num_edges(), 2)
        samples.append((g, torch.randn_like(x)))
    return Program(EGNN(), partial(data.collate, samples), regress)


class RGCN(nn.Module):
    def __init__(self, nodes: int, relations: int, classes: int, dim: int = 64) -> None:
        super().__init__()
        source("linear")  # for its TypedLinear
        layer = partial(source("conv.relgraphconv").RelGraphConv, regularizer="basis", num_bases=30)
        self.embeddings = nn.Parameter(torch.randn(nodes, dim))
        self.first, self.second = layer(dim, dim, relations), layer(dim, classes, relations)

    def forward(self, g: dgl.DGLGraph, types: Tensor, norm: Tensor) -> Tensor:
        h = F.relu(self.first(g, self.embeddings, types, norm))
        return self.second(g, h, types, norm)


def rel_graph_conv() -> Program:
    """Entity classification at the size of MUTAG, with each edge both ways."""
    nodes, edges, relations, classes = 24_000, 150_000, 46, 2
    g = dgl.graph((data.popular(edges, nodes), data.popular(edges, nodes)), num_nodes=nodes)
    norm = 1 / g.in_degrees()[g.edges()[1]].unsqueeze(1)
    batch = g, data.popular(edges, relations), norm, torch.randint(classes, (nodes,))
    return Program(RGCN(nodes, relations, classes), lambda: batch, classify)


class DGCNN(nn.Module):
    """Each layer finds the nearest neighbours anew, among the features of the layer before."""

    def __init__(self, classes: int, dims: tuple[int, ...] = (3, 64, 64, 128, 256)) -> None:
        super().__init__()
        layer = partial(source("conv.edgeconv").EdgeConv, batch_norm=True)
        self.neighbours = KNNGraph(20)
        self.layers = nn.ModuleList(map(layer, dims, dims[1:]))
        self.project = nn.Linear(sum(dims[1:]), 512)
        self.out = nn.Sequential(
            nn.Linear(1024, 256), nn.LeakyReLU(0.2), nn.Dropout(0.5), nn.Linear(256, classes)
        )

    def forward(self, h: Tensor) -> Tensor:
        found = []
        for layer in self.layers:
            h = F.leaky_relu(layer(self.neighbours(h), h.flatten(0, 1)), 0.2).view(*h.shape[:2], -1)
            found.append(h)
        h = self.project(torch.cat(found, 2))
        return self.out(torch.cat([h.max(1).values, h.mean(1)], 1))


def dgcnn() -> Program:
    batch = torch.randn(4, 1024, 3), torch.randint(40, (4,))
    return Program(DGCNN(40), lambda: batch, classify)
