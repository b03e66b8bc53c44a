"""R-GCN by hand, with block-diagonal weights that each edge looks up by its type."""

from typing import Any

import dgl
import dgl.function as fn
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.models.programs import Fields, Program, data

BLOCK = 2


class Layer(nn.Module):
    def __init__(self, dim: int, relations: int) -> None:
        super().__init__()
        self.dim = dim
        self.weight = nn.Parameter(torch.randn(relations, dim * BLOCK) / BLOCK)
        self.loop_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(dim, dim)))
        self.dropout = nn.Dropout(0.2)

    def message(self, edges: Any) -> Fields:
        blocks = self.weight.index_select(0, edges.data["type"]).view(-1, BLOCK, BLOCK)
        rows = edges.src["h"].view(-1, 1, BLOCK)
        return {"msg": torch.bmm(rows, blocks).view(-1, self.dim)}

    def normalize(self, nodes: Any) -> Fields:
        return {"h": nodes.data["h"] * nodes.data["norm"]}

    def forward(self, g: dgl.DGLGraph) -> None:
        own = torch.mm(g.ndata["h"], self.loop_weight)
        g.update_all(self.message, fn.sum(msg="msg", out="h"), self.normalize)
        g.ndata["h"] = self.dropout(F.relu(g.ndata["h"] + own))


class RGCN(nn.Module):
    """Scores triples with DistMult."""

    def __init__(self, entities: int, relations: int, dim: int, layers: int) -> None:
        super().__init__()
        self.entities = nn.Parameter(torch.randn(entities, dim))
        self.relations = nn.Parameter(nn.init.xavier_uniform_(torch.empty(relations, dim)))
        self.layers = nn.ModuleList(Layer(dim, relations) for _ in range(layers))

    def forward(self, g: dgl.DGLGraph, head: Tensor, relation: Tensor, tail: Tensor) -> Tensor:
        g.ndata["h"] = self.entities
        for layer in self.layers:
            layer(g)
        h = g.ndata.pop("h")
        return torch.sum(h[head] * self.relations[relation] * h[tail], dim=1)


def predict_links(model: nn.Module, batch: tuple[Any, ...]) -> Fields:
    *arguments, labels = batch
    scores = model(*arguments)
    return {"predictions": scores, "loss": F.binary_cross_entropy_with_logits(scores, labels)}


def build(entities: int = 7000, edges: int = 40_000, relations: int = 460) -> Program:
    def triples(count: int) -> list[Tensor]:
        return [data.popular(count, among) for among in (entities, relations, entities)]

    src, types, dst = triples(edges)
    g = dgl.graph((src, dst), num_nodes=entities)
    g.edata["type"] = types
    g.ndata["norm"] = 1 / g.in_degrees().clamp(min=1).view(-1, 1)
    batch = g, *triples(edges // 10), torch.rand(edges // 10).round()
    return Program(RGCN(entities, relations, 200, 2), lambda: batch, predict_links)
