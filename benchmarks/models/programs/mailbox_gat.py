"""GAT with one module for each head, and the softmax in the reducer."""

from functools import partial
from typing import Any

import dgl
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.models.programs import Fields, Program, classify, data


class Head(nn.Module):
    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__()
        self.project = nn.Linear(in_dim, out_dim, bias=False)
        self.score = nn.Linear(2 * out_dim, 1, bias=False)
        self.norm = nn.BatchNorm1d(out_dim)

    def rate(self, edges: Any) -> Fields:
        pair = torch.cat([edges.src["x"], edges.dst["x"]], dim=1)
        return {"score": F.leaky_relu(self.score(pair))}

    def send(self, edges: Any) -> Fields:
        return {"x": edges.src["x"], "score": edges.data["score"]}

    def receive(self, nodes: Any) -> Fields:
        weights = F.softmax(nodes.mailbox["score"], dim=1)
        return {"out": torch.sum(weights * nodes.mailbox["x"], dim=1)}

    def forward(self, g: dgl.DGLGraph, h: Tensor) -> Tensor:
        g.ndata["x"] = self.project(h)
        g.apply_edges(self.rate)
        g.update_all(self.send, self.receive)
        return F.elu(self.norm(g.ndata["out"]))


class GAT(nn.Module):
    def __init__(self, heads: int, head_dim: int, layers: int) -> None:
        super().__init__()
        dim = heads * head_dim
        self.embed = nn.Embedding(data.COMMUNITIES + 1, dim)
        self.layers = nn.ModuleList(
            nn.ModuleList(Head(dim, head_dim) for _ in range(heads)) for _ in range(layers)
        )
        self.out = nn.Linear(dim, data.COMMUNITIES)

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> Tensor:
        h = self.embed(h)
        for heads in self.layers:
            h = h + torch.cat([head(g, h) for head in heads], dim=1)
        return self.out(h)


def build(graphs: int = 4, nodes: int = 122, heads: int = 8, layers: int = 4) -> Program:
    samples = data.communities(graphs, nodes)
    return Program(GAT(heads, 10, layers), partial(data.collate, samples), classify)
