"""A Graph Transformer whose softmax is a clamped ``exp`` and a division by its sum."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dgl
import dgl.function as fn
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.models.programs import Fields, Program, classify, data


def dot(edges: Any) -> Fields:
    return {"att": (edges.src["k"] * edges.dst["q"]).sum(-1, keepdim=True)}


def bounded_exp(scale: float) -> Callable[[Any], Fields]:
    return lambda edges: {"att": torch.exp((edges.data["att"] / scale).clamp(-5, 5))}


class Layer(nn.Module):
    def __init__(self, heads: int, head_dim: int) -> None:
        super().__init__()
        self.heads, self.head_dim = heads, head_dim
        dim = heads * head_dim
        self.q, self.k, self.v = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.mix = nn.Linear(dim, dim)
        self.ffn = nn.Sequential(nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))
        self.norm1, self.norm2 = nn.BatchNorm1d(dim), nn.BatchNorm1d(dim)

    def attend(self, g: dgl.DGLGraph, h: Tensor) -> Tensor:
        g.ndata["q"] = self.q(h).view(-1, self.heads, self.head_dim)
        g.ndata["k"] = self.k(h).view(-1, self.heads, self.head_dim)
        g.ndata["v"] = self.v(h).view(-1, self.heads, self.head_dim)
        g.apply_edges(dot)
        g.apply_edges(bounded_exp(np.sqrt(self.head_dim)))
        edges = g.edges()
        g.send_and_recv(edges, fn.u_mul_e("v", "att", "m"), fn.sum("m", "weighted"))
        g.send_and_recv(edges, fn.copy_e("att", "m"), fn.sum("m", "total"))
        return g.ndata["weighted"] / (g.ndata["total"] + 1e-6)

    def forward(self, g: dgl.DGLGraph, h: Tensor) -> Tensor:
        h = self.norm1(h + self.mix(self.attend(g, h).flatten(1)))
        return self.norm2(h + self.ffn(h))


class GraphTransformer(nn.Module):
    def __init__(self, heads: int, head_dim: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(data.COMMUNITIES + 1, heads * head_dim)
        self.layers = nn.ModuleList(Layer(heads, head_dim) for _ in range(layers))
        self.out = nn.Linear(heads * head_dim, data.COMMUNITIES)

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> Tensor:
        h = self.embed(h)
        for layer in self.layers:
            h = layer(g, h)
        return self.out(h)


def build(graphs: int = 8, nodes: int = 120, layers: int = 10) -> Program:
    samples = data.communities(graphs, nodes)
    return Program(GraphTransformer(8, 10, layers), partial(data.collate, samples), classify)
