"""The demo's two layers in plain torch, with the same parameters and the same results."""

import warnings
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels.nn import GATConv, GraphConv


class SparseProduct(torch.autograd.Function):
    """`torch.sparse.mm`, spared the transposition that is most of its own backward pass."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transpose: Tensor, x: Tensor) -> Tensor:
        ctx.transpose = transpose
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transpose @ grad


class TorchGraphConv(GraphConv):
    """One sparse product, which is fused in torch too."""

    @staticmethod
    def prepare(edges: Tensor, num_nodes: int) -> list[Tensor]:
        """The normalised adjacency matrix and its transpose, as CSR."""
        src, dst = edges
        weights = (src.bincount()[src] * dst.bincount()[dst]).rsqrt()
        size = (num_nodes, num_nodes)
        with warnings.catch_warnings(action="ignore"):  # Torch says that CSR is in beta.
            transpose = torch.sparse_coo_tensor(edges, weights, size)
            return [transpose.t().to_sparse_csr(), transpose.to_sparse_csr()]

    def forward(self, matrices: list[Tensor], x: Tensor) -> Tensor:  # type: ignore[override]
        assert self.weight is not None
        return SparseProduct.apply(*matrices, x @ self.weight) + self.bias


class TorchGATConv(GATConv):
    """Gather, weigh and scatter, which stores a message for each edge."""

    @staticmethod
    def prepare(edges: Tensor, num_nodes: int) -> list[Tensor]:
        """The edges sorted by destination, so that scattering walks memory in order."""
        return list(edges[:, edges[1].argsort()])

    def forward(self, edges: list[Tensor], x: Tensor) -> Tensor:  # type: ignore[override]
        assert self.bias is not None
        src, dst = edges
        h = self.fc(x).unflatten(1, self.attn_l.shape[1:])
        left, right = (h * self.attn_l).sum(2), (h * self.attn_r).sum(2)
        scores = F.leaky_relu(left.index_select(0, src) + right.index_select(0, dst), 0.2)

        owners = dst[:, None].expand_as(scores)
        top = torch.full_like(left, -torch.inf).scatter_reduce_(0, owners, scores.detach(), "amax")
        weights = (scores - top.index_select(0, dst)).exp()
        totals = torch.zeros_like(left).index_add_(0, dst, weights)

        messages = h.index_select(0, src) * weights[..., None]
        sums = torch.zeros_like(h).index_add_(0, dst, messages)
        return sums / totals[..., None] + self.bias.view(h.shape[1:])
