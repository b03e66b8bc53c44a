"""GatedGCN from builtins, with plain torch on the edges between them."""

from functools import partial

import dgl
import dgl.function as fn
from torch import Tensor, nn

from benchmarks.models.programs import Program, classify, data


class Layer(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.own, self.value = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.gate_src, self.gate_dst, self.gate_edge = (nn.Linear(dim, dim) for _ in range(3))
        self.node_norm, self.edge_norm = nn.BatchNorm1d(dim), nn.BatchNorm1d(dim)

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        g.ndata.update({"value": self.value(h), "a": self.gate_src(h), "b": self.gate_dst(h)})
        g.edata["c"] = self.gate_edge(e)
        g.apply_edges(fn.u_add_v("a", "b", "ab"))
        g.edata["logit"] = g.edata["ab"] + g.edata["c"]
        g.edata["gate"] = g.edata["logit"].sigmoid()
        g.update_all(fn.u_mul_e("value", "gate", "m"), fn.sum("m", "gated"))
        g.update_all(fn.copy_e("gate", "m"), fn.sum("m", "gates"))
        new_h = self.own(h) + g.ndata["gated"] / (g.ndata["gates"] + 1e-6)
        return h + self.node_norm(new_h).relu(), e + self.edge_norm(g.edata["logit"]).relu()


class GatedGCN(nn.Module):
    def __init__(self, dim: int, layers: int) -> None:
        super().__init__()
        self.embed_nodes = nn.Embedding(data.COMMUNITIES + 1, dim)
        self.embed_edges = nn.Linear(1, dim)
        self.layers = nn.ModuleList(Layer(dim) for _ in range(layers))
        self.out = nn.Linear(dim, data.COMMUNITIES)

    def forward(self, g: dgl.DGLGraph, h: Tensor, e: Tensor) -> Tensor:
        h, e = self.embed_nodes(h), self.embed_edges(e)
        for layer in self.layers:
            h, e = layer(g, h, e)
        return self.out(h)


def build(graphs: int = 16, nodes: int = 119, layers: int = 4) -> Program:
    samples = data.communities(graphs, nodes)
    return Program(GatedGCN(70, layers), partial(data.collate, samples), classify)
