"""The demo's two layers in plain torch, with the same parameters and the same results."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels.nn import GATConv, GraphConv


class TorchGraphConv(GraphConv):
    """One sparse product, which is fused in torch too."""

    @staticmethod
    def prepare(edges: Tensor, num_nodes: int) -> Tensor:
        """The normalised adjacency matrix, in torch's fastest format."""
        src, dst = edges
        weights = (src.bincount()[src] * dst.bincount()[dst]).rsqrt()
        size = (num_nodes, num_nodes)
        matrix = torch.sparse_coo_tensor(edges.flip(0), weights, size, check_invariants=True)
        with warnings.catch_warnings(action="ignore"):  # Torch says that CSR is in beta.
            return matrix.to_sparse_csr()

    def forward(self, adjacency: Tensor, x: Tensor) -> Tensor:  # type: ignore[override]
        return torch.sparse.mm(adjacency, x @ self.weight) + self.bias


class TorchGATConv(GATConv):
    """Gather, weigh and scatter, which stores a message for each edge."""

    @staticmethod
    def prepare(edges: Tensor, num_nodes: int) -> Tensor:
        """The edges sorted by destination, so that scattering walks memory in order."""
        return edges[:, edges[1].argsort()]

    def forward(self, edges: Tensor, x: Tensor) -> Tensor:  # type: ignore[override]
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
