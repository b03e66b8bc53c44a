"""Encodings of a graph's structure, for transformers that otherwise see only a set of nodes."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._errors import DGLError
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_dims, checked_indices
from mpkernels.nn._options import check_divides, check_room_for_modules, check_sizes
from mpkernels.nn._shared import finish


def _clamped(name: str, counts: Tensor, low: int, high: int) -> Tensor:
    check_dense(counts, name)
    if counts.is_floating_point() or counts.is_complex():
        raise DGLError(f"{name} must be integers, but got {counts.dtype}")
    return counts.long().clamp(low, high)


class DegreeEncoder(nn.Module):
    """Graphormer's centrality encoding: a learned row for each degree. Degree 0 gives zeros.

    Args:
        max_degree: Larger degrees count as this one.
        embedding_dim: The width of the output.
        direction: ``"in"``, ``"out"``, or ``"both"`` for the sum of a row for each.
    """

    def __init__(self, max_degree: int, embedding_dim: int, direction: str = "both") -> None:
        super().__init__()
        check_sizes(max_degree=max_degree, embedding_dim=embedding_dim)
        check_choice("direction", direction, ("in", "out", "both"))
        self.max_degree, self.direction = max_degree, direction
        shape = max_degree + 1, embedding_dim
        if direction == "both":
            self.encoder1, self.encoder2 = (nn.Embedding(*shape, padding_idx=0) for _ in range(2))
        else:
            self.encoder = nn.Embedding(*shape, padding_idx=0)

    def forward(self, degrees: Tensor) -> Tensor:
        """Maps ``[batch, nodes]`` to ``[batch, nodes, embedding_dim]``.

        For ``"both"``, ``degrees`` is ``[2, batch, nodes]``, with the in-degrees first.
        """
        degrees = _clamped("degrees", degrees, 0, self.max_degree)
        if self.direction != "both":
            check_dims("degrees", degrees, "batch", "nodes")
            return self.encoder(degrees)
        check_dims("degrees", degrees, 2, "batch", "nodes")
        return self.encoder1(degrees[0]) + self.encoder2(degrees[1])


class SpatialEncoder(nn.Module):
    """Graphormer's attention bias for the length of the shortest path between two nodes.

    Args:
        max_dist: Longer paths count as this long.
        num_heads: The number of heads.
    """

    def __init__(self, max_dist: int, num_heads: int = 1) -> None:
        super().__init__()
        check_sizes(max_dist=max_dist, num_heads=num_heads)
        self.max_dist, self.num_heads = max_dist, num_heads
        self.embedding_table = nn.Embedding(max_dist + 2, num_heads, padding_idx=0)

    def forward(self, dist: Tensor) -> Tensor:
        """Maps ``[batch, nodes, nodes]`` to ``[..., num_heads]``. -1, for no path, gives zeros."""
        return self.embedding_table(_clamped("dist", dist, -1, self.max_dist) + 1)


class PathEncoder(nn.Module):
    """Graphormer's attention bias for the edges of the shortest path between two nodes.

    It is the mean over the path of each edge's features times a learned row for its position.

    Args:
        max_len: So many first edges of a path count.
        feat_dim: The width of the edges' features.
        num_heads: The number of heads.
    """

    def __init__(self, max_len: int, feat_dim: int, num_heads: int = 1) -> None:
        super().__init__()
        check_sizes(1, max_len=max_len, feat_dim=feat_dim, num_heads=num_heads)
        self.max_len, self.feat_dim, self.num_heads = max_len, feat_dim, num_heads
        self.embedding_table = nn.Embedding(max_len * num_heads, feat_dim)

    def forward(self, dist: Tensor, path_data: Tensor) -> Tensor:
        """Gives ``[batch, nodes, nodes, num_heads]``.

        ``dist`` is ``[batch, nodes, nodes]``. ``path_data`` is ``[batch, nodes, nodes, max_len,
        feat_dim]``, with zeros beyond a path's end.
        """
        check_dims("dist", dist, "batch", "nodes", "nodes")
        check_dims("path_data", path_data, *dist.shape, self.max_len, self.feat_dim)
        by_head = self.embedding_table.weight.unflatten(0, (self.max_len, -1)).transpose(0, 1)
        totals = F.linear(path_data.flatten(3), by_head.flatten(1))
        return totals / dist.clamp(1, self.max_len)[..., None]


class SpatialEncoder3d(nn.Module):
    """Transformer-M's attention bias: an MLP of Gaussians of the distance between two atoms.

    Args:
        num_kernels: The number of Gaussians.
        num_heads: The number of heads.
        max_node_type: The number of node types. The types of a pair scale and shift its distance.
    """

    def __init__(self, num_kernels: int, num_heads: int = 1, max_node_type: int = 100) -> None:
        super().__init__()
        check_sizes(1, num_kernels=num_kernels, num_heads=num_heads)
        check_sizes(max_node_type=max_node_type)
        self.num_kernels, self.num_heads, self.max_node_type = num_kernels, num_heads, max_node_type
        self.means, self.stds = (nn.Parameter(torch.empty(num_kernels)) for _ in range(2))
        self.linear_layer_1 = nn.Linear(num_kernels, num_kernels)
        self.linear_layer_2 = nn.Linear(num_kernels, num_heads)
        rows = 2 * max_node_type + 3
        self.gamma, self.beta = (nn.Embedding(rows, 1, padding_idx=0) for _ in range(2))
        nn.init.uniform_(self.means, 0, 3)
        nn.init.uniform_(self.stds, 0, 3)
        nn.init.ones_(self.gamma.weight)
        nn.init.zeros_(self.beta.weight)

    def forward(self, coord: Tensor, node_type: Tensor | None = None) -> Tensor:
        """Maps ``[batch, nodes, 3]`` to ``[batch, nodes, nodes, num_heads]``.

        ``node_type`` is ``[batch, nodes]``, in which padding may be -1.
        """
        check_dims("coord", coord, "batch", "nodes", "dimensions")
        src = dst = coord.new_zeros(coord.shape[:2], dtype=torch.int32)
        if node_type is not None:
            check_dims("node_type", node_type, *coord.shape[:2])
            checked_indices("node_type", node_type[node_type != -1], self.max_node_type)
            src, dst = node_type.long() + 2, node_type.long() + self.max_node_type + 3
        scale, shift = (f(src)[:, :, None] + f(dst)[:, None] for f in (self.gamma, self.beta))
        squares = (coord[:, :, None] - coord[:, None]).square().sum(3, keepdim=True)
        distances = squares.masked_fill(squares == 0, 1).sqrt() * (squares != 0)  # no slope at 0
        inverse = 1 / (self.stds.abs() + 0.01)
        standard = (-self.means * inverse).addcmul(scale * distances + shift, inverse)
        logs = (inverse / math.sqrt(2 * math.pi)).log().addcmul(standard, standard, value=-0.5)
        return self.linear_layer_2(F.gelu(self.linear_layer_1(logs.exp())))


class LapPosEncoder(nn.Module):
    """The learned positional encoding of GraphGPS, from a Laplacian's eigenvalues and eigenvectors.

    Each of a node's ``k`` pairs of an entry and an eigenvalue is encoded, and the results summed.

    Args:
        model_type: ``"Transformer"``, or ``"DeepSet"`` for an MLP of each pair.
        num_layer: The depth of that model.
        k: The number of eigenvectors.
        dim: The width of the output.
        n_head: The number of the transformer's heads.
        batch_norm: Whether to normalise the input.
        num_post_layer: The depth of an MLP after the sum.
    """

    def __init__(
        self,
        model_type: str,
        num_layer: int,
        k: int,
        dim: int,
        n_head: int = 1,
        batch_norm: bool = False,
        num_post_layer: int = 0,
    ) -> None:
        super().__init__()
        check_choice("model_type", model_type, ("Transformer", "DeepSet"))
        check_sizes(1, num_layer=num_layer, k=k, dim=dim, n_head=n_head)
        check_sizes(num_post_layer=num_post_layer)
        check_room_for_modules("num_layer + num_post_layer", num_layer + num_post_layer, dim**2)
        self.model_type = model_type
        self.pe_encoder: nn.Module
        if model_type == "Transformer":
            check_divides("n_head", n_head, dim=dim)
            self.linear: nn.Module = nn.Linear(2, dim)
            block = nn.TransformerEncoderLayer(dim, n_head, batch_first=True)
            self.pe_encoder = nn.TransformerEncoder(block, num_layer, enable_nested_tensor=False)
        else:
            self.linear, *rest = _relu_layers(2, dim, num_layer)
            self.pe_encoder = nn.Sequential(*rest)
        self.raw_norm = nn.BatchNorm1d(k) if batch_norm else None
        self.post_mlp = None
        if num_post_layer:
            self.post_mlp = nn.Sequential(*_relu_layers(dim, dim, num_post_layer))

    def forward(self, eigvals: Tensor, eigvecs: Tensor) -> Tensor:
        """Maps two ``[nodes, k]`` to ``[nodes, dim]``. An eigenvalue of NaN marks padding."""
        count = "k" if self.raw_norm is None else self.raw_norm.num_features
        check_dims("eigvals", eigvals, "nodes", count)
        check_dims("eigvecs", eigvecs, *eigvals.shape)
        pairs = torch.stack([eigvecs, eigvals], 2).to(next(self.parameters()).dtype)
        pairs, padding = pairs.masked_fill(pairs.isnan(), 0), eigvals.isnan()
        h = self.linear(pairs if self.raw_norm is None else self.raw_norm(pairs))
        options = {"src_key_padding_mask": padding} if self.model_type == "Transformer" else {}
        out = self.pe_encoder(h, **options).masked_fill(padding[..., None], 0).sum(1)
        return finish(out, self.post_mlp)


def _relu_layers(inputs: int, outputs: int, depth: int) -> list[nn.Module]:
    widths = [inputs, *[2 * outputs] * (depth - 1), outputs]
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
