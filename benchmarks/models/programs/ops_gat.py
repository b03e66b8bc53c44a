"""A wide residual GAT from ``dgl.ops``, trained on one whole graph as dense as tolokers."""

import dgl
import torch
from dgl import ops
from torch import Tensor, nn

from benchmarks.models.programs import Program, classify, data

FEATURES, CLASSES = 10, 2


class Layer(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, dim))
        self.left, self.right = nn.Linear(dim, heads), nn.Linear(dim, heads, bias=False)
        self.activation = nn.LeakyReLU(0.2)
        self.ffn = nn.Sequential(
            nn.Linear(dim, dim), nn.Dropout(0.2), nn.GELU(), nn.Linear(dim, dim), nn.Dropout(0.2)
        )

    def forward(self, g: dgl.DGLGraph, h: Tensor) -> Tensor:
        x = self.project(h)
        scores = self.activation(ops.u_add_v(g, self.left(x), self.right(x)))
        weights = ops.edge_softmax(g, scores)
        x = ops.u_mul_e_sum(g, x.reshape(len(x), -1, self.heads), weights)
        return h + self.ffn(x.reshape(h.shape))


class GAT(nn.Module):
    def __init__(self, dim: int, heads: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(FEATURES, dim), nn.Dropout(0.2), nn.GELU())
        self.layers = nn.ModuleList(Layer(dim, heads) for _ in range(layers))
        self.out = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, CLASSES))

    def forward(self, g: dgl.DGLGraph, h: Tensor) -> Tensor:
        h = self.embed(h)
        for layer in self.layers:
            h = layer(g, h)
        return self.out(h)


def build(nodes: int = 4000, degree: int = 88, width: int = 512) -> Program:
    ends = tuple(data.popular(nodes * degree, nodes) for _ in "uv")
    g = dgl.add_self_loop(dgl.graph(ends, num_nodes=nodes))
    batch = g, torch.randn(nodes, FEATURES), torch.randint(CLASSES, (nodes,))
    return Program(GAT(width, 8, 2), lambda: batch, classify)
