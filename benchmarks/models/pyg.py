"""GatedGCN and the Graph Transformer in PyG. Dense layers run on nodes wherever they can."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter

import mpkernels
from benchmarks.models.programs import Program, gated_gcn, graph_transformer


class _Port(MessagePassing):
    """Takes over a DGL layer's dense parts, so that the weights keep their names."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__(aggr="sum", node_dim=0)
        for name, part in layer.named_children():
            self.add_module(name, part)

    def weighted_mean(self, edge_index: Tensor, value: Tensor, weight: Tensor) -> Tensor:
        total = scatter(weight, edge_index[1], dim_size=value.size(0))
        return self.propagate(edge_index, value=value, weight=weight) / (total + 1e-6)

    def message(self, value_j: Tensor, weight: Tensor) -> Tensor:
        return value_j * weight


class GatedLayer(_Port):
    def forward(self, edge_index: Tensor, h: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c = self.gate_src(h), self.gate_dst(h), self.gate_edge(e)
        logit = self.edge_updater(edge_index, a=a, b=b, c=c)
        new_h = self.own(h) + self.weighted_mean(edge_index, self.value(h), logit.sigmoid())
        return h + self.node_norm(new_h).relu(), e + self.edge_norm(logit).relu()

    def edge_update(self, a_j: Tensor, b_i: Tensor, c: Tensor) -> Tensor:
        return a_j + b_i + c


class TransformerLayer(_Port):
    def __init__(self, layer: graph_transformer.Layer) -> None:
        super().__init__(layer)
        self.heads, self.head_dim = layer.heads, layer.head_dim

    def forward(self, edge_index: Tensor, h: Tensor) -> Tensor:
        q, k, v = (part(h).view(-1, self.heads, self.head_dim) for part in (self.q, self.k, self.v))
        attended = self.weighted_mean(edge_index, v, self.edge_updater(edge_index, q=q, k=k))
        h = self.norm1(h + self.mix(attended.flatten(1)))
        return self.norm2(h + self.ffn(h))

    def edge_update(self, q_i: Tensor, k_j: Tensor) -> Tensor:
        return ((k_j * q_i).sum(-1, keepdim=True) / self.head_dim**0.5).clamp(-5, 5).exp()


_PORTS = {gated_gcn.Layer: GatedLayer, graph_transformer.Layer: TransformerLayer}


def ported(program: Program) -> Program:
    """The same weights and samples. The model hands ``edge_index`` on in place of the graph."""
    model, (whole, *_, labels) = program.model, program.batch()
    model.layers = nn.ModuleList(_PORTS[type(layer)](layer) for layer in model.layers)
    members = mpkernels.unbatch(whole), labels.split(whole.batch_num_nodes().tolist())
    samples = [
        Data(g.ndata["feat"], torch.stack(g.edges()), g.edata["feat"], y)
        for g, y in zip(*members, strict=True)
    ]

    def batch() -> tuple[Tensor, Tensor, Tensor, Tensor]:
        data = Batch.from_data_list(samples)
        return data.edge_index, data.x, data.edge_attr, data.y

    return program._replace(batch=batch)
