"""PyG's layers, on edges sorted by destination, with no self-loops added and nothing recomputed."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch_geometric import EdgeIndex  # type: ignore[import-untyped]
from torch_geometric import nn as pyg_nn

from benchmarks.contenders.base import Contender, Kernel
from benchmarks.graphs import Edges
from benchmarks.layers import HEADS, WIDTH, Layer, Weights

_RENAMED = {  # DGL's weights that PyG has another name for
    "weight": "lin.weight",
    "fc.weight": "lin.weight",
    "attn_l": "att_src",
    "attn_r": "att_dst",
    "attn": "att",
    "fc_src.weight": "lin_l.weight",
    "fc_src.bias": "lin_l.bias",
    "fc_dst.weight": "lin_r.weight",
    "fc_dst.bias": "lin_r.bias",
    "fc_neigh.weight": "lin_l.weight",
    "fc_self.bias": "lin_l.bias",
    "fc_self.weight": "lin_r.weight",
}


class PygAttention(Contender):
    """These have no sparse product. Given the rows' offsets, their softmax does not scatter."""

    def __init__(self, edges: Edges, offsets: bool) -> None:
        super().__init__(edges := edges.by_destination)
        self._index = torch.stack([edges.src, edges.dst])
        if offsets:
            size = (edges.num_nodes, edges.num_nodes)
            self._index = EdgeIndex(self._index, sparse_size=size, sort_order="col").fill_cache_()

    def attention_layers(self, layer: Layer) -> Kernel:
        build = getattr(pyg_nn, layer.name)
        module = build(WIDTH, WIDTH // HEADS, HEADS, dropout=layer.dropout, add_self_loops=False)
        if "bias" not in layer.shapes:
            module.bias = None  # DGL's GATv2Conv has biases only in its projections.
        return _stack(layer, module, self._index)


class PygConvolutions(Contender):
    """On ``EdgeIndex``'s sparse product, which keeps the transpose for the backward pass."""

    def __init__(self, edges: Edges) -> None:
        super().__init__(edges := edges.by_destination)
        size = (edges.num_nodes, edges.num_nodes)
        ids = torch.stack([edges.dst, edges.src])
        self._index = EdgeIndex(ids, sparse_size=size, sort_order="row").fill_cache_()
        self._norm = (edges.src.bincount()[edges.src] * edges.dst.bincount()[edges.dst]).rsqrt()

    def convolutions(self, layer: Layer) -> Kernel:
        if layer.name == "SAGEConv":
            return _stack(layer, _FusedSage(WIDTH, WIDTH), self._index)
        return _stack(layer, _FusedGcn(WIDTH, WIDTH, normalize=False), self._index, self._norm)


class PygMatrixConvolutions(PygConvolutions):
    """On torch's CSR matrices, as PyG's manual advises."""

    def convolutions(self, layer: Layer) -> Kernel:
        if layer.name == "SAGEConv":
            return _stack(layer, pyg_nn.SAGEConv(WIDTH, WIDTH), self._index.to_sparse_csr())
        module = pyg_nn.GCNConv(WIDTH, WIDTH, normalize=False)
        return _stack(layer, module, self._index.to_sparse_csr(self._norm))


# Left to themselves, these two would gather and scatter on an EdgeIndex.
class _FusedGcn(pyg_nn.GCNConv):
    def propagate(self, index: EdgeIndex, x: Tensor, edge_weight: Tensor) -> Tensor:
        return index.matmul(x, edge_weight)


class _FusedSage(pyg_nn.SAGEConv):
    def propagate(self, index: EdgeIndex, x: tuple[Tensor, Tensor], size: None) -> Tensor:
        return index.matmul(x[0], reduce="mean")


def _stack(layer: Layer, module: nn.Module, *graph: Any) -> Kernel:
    def apply(weights: Weights, x: Tensor) -> Tensor:
        # GraphConv's matrix is the transpose of a linear layer's.
        theirs = {_RENAMED.get(k, k): w.T if k == "weight" else w for k, w in weights.items()}
        return functional_call(module, theirs, (x, *graph))

    return layer.stack(apply)
