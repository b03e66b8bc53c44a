"""The Set Transformer of Lee and others, on the nodes of each graph of a batch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels.nn._checks import check_dims
from mpkernels.nn._dense_attention import attend, split_heads
from mpkernels.nn._options import check_room_for_modules, check_sizes, checked_dropout

Lengths = Sequence[int]
"""How many consecutive rows each set has."""

Sizes = tuple[int, int, int, int, float, float]
"""The arguments of ``MultiHeadAttention``."""


def _feed_forward(d_model: int, d_ff: int, dropouth: float) -> nn.Sequential:
    dropout = checked_dropout(dropouth, "dropouth")
    return nn.Sequential(nn.Linear(d_model, d_ff), nn.ReLU(), dropout, nn.Linear(d_ff, d_model))


def _occupied(lengths: Lengths, device: torch.device) -> Tensor:
    """Which places hold a row, once the sets are padded to one length."""
    places = torch.arange(max([0, *lengths]), device=device)
    return places < torch.as_tensor(lengths, device=device)[:, None]


class MultiHeadAttention(nn.Module):
    """The paper's MAB: a transformer block in which each set attends to another."""

    def __init__(
        self, d_model: int, num_heads: int, d_head: int, d_ff: int, dropouth: float, dropouta: float
    ) -> None:
        super().__init__()
        self.d_model, self.num_heads, self.d_head = d_model, num_heads, d_head
        width = num_heads * d_head
        self.proj_q, self.proj_k, self.proj_v = (nn.Linear(d_model, width, False) for _ in range(3))
        self.proj_o = nn.Linear(width, d_model, False)
        self.ffn = _feed_forward(d_model, d_ff, dropouth)
        self.dropa = checked_dropout(dropouta, "dropouta")
        self.norm_in, self.norm_inter = nn.LayerNorm(d_model), nn.LayerNorm(d_model)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, x: Tensor, mem: Tensor, lengths_x: Lengths, lengths_mem: Lengths) -> Tensor:
        queries, keys = _occupied(lengths_x, x.device), _occupied(lengths_mem, x.device)
        q = self._padded_heads(self.proj_q(x) * self.d_head**-0.5, queries)
        k, v = (self._padded_heads(project(mem), keys) for project in (self.proj_k, self.proj_v))
        hidden = None if len(mem) == keys.numel() else ~keys[:, None, None]
        x = self.norm_in(x + self.proj_o(attend(q @ k.mT, v, hidden, self.dropa)[queries]))
        return self.norm_inter(x + self.ffn(x))

    def _padded_heads(self, rows: Tensor, occupied: Tensor) -> Tensor:
        padded = rows.new_zeros(*occupied.shape, rows.shape[1]).index_put_((occupied,), rows)
        return split_heads(padded, self.num_heads)


class SetAttentionBlock(nn.Module):
    """SAB: each set attends to itself."""

    def __init__(self, *sizes: *Sizes) -> None:
        super().__init__()
        self.mha = MultiHeadAttention(*sizes)

    def forward(self, feat: Tensor, lengths: Lengths) -> Tensor:
        check_dims("feat", feat, "nodes", self.mha.d_model)
        return self.mha(feat, feat, lengths, lengths)


class InducedSetAttentionBlock(nn.Module):
    """ISAB: ``m`` learned points attend to each set, which then attends to them."""

    def __init__(self, m: int, *sizes: *Sizes) -> None:
        super().__init__()
        self.inducing_points = nn.Parameter(torch.empty(m, sizes[0]))
        self.mha = nn.ModuleList(MultiHeadAttention(*sizes) for _ in range(2))
        nn.init.xavier_uniform_(self.inducing_points)

    def forward(self, feat: Tensor, lengths: Lengths) -> Tensor:
        check_dims("feat", feat, "nodes", self.inducing_points.shape[1])
        points, counts = _for_each_set(self.inducing_points, lengths)
        return self.mha[1](feat, self.mha[0](points, feat, counts, lengths), lengths, counts)


class PMALayer(nn.Module):
    """Pooling by attention: ``k`` learned seeds attend to each set."""

    def __init__(self, k: int, *sizes: *Sizes) -> None:
        super().__init__()
        d_model, _, _, d_ff, dropouth, _ = sizes
        self.seed_vectors = nn.Parameter(torch.empty(k, d_model))
        self.mha = MultiHeadAttention(*sizes)
        self.ffn = _feed_forward(d_model, d_ff, dropouth)
        nn.init.xavier_uniform_(self.seed_vectors)

    def forward(self, feat: Tensor, lengths: Lengths) -> Tensor:
        check_dims("feat", feat, "nodes", self.seed_vectors.shape[1])
        seeds, counts = _for_each_set(self.seed_vectors, lengths)
        return self.mha(seeds, self.ffn(feat), counts, lengths)


def _for_each_set(points: Tensor, lengths: Lengths) -> tuple[Tensor, Lengths]:
    return points.repeat(len(lengths), 1), [len(points)] * len(lengths)


def _lengths(graph: DGLGraph, feat: Tensor) -> Lengths:
    members = checked_graph(graph)._node_table(None).rows
    check_dims("feat", feat, members.total, "d_model")
    return members.lengths


class SetTransformerEncoder(nn.Module):
    """Transformer blocks in which the nodes of a graph attend to each other, whatever its edges.

    Args:
        d_model: The width of the input and of the output.
        n_heads: How many heads attend independently.
        d_head: The width of one head.
        d_ff: The width of the feed-forward network's hidden layer.
        n_layers: The number of blocks.
        block_type: With ``"sab"`` all pairs of nodes attend. With ``"isab"`` they do so through
            ``m`` inducing points, at a cost that is linear in the nodes.
        m: The number of inducing points.
        dropouth: The rate of dropout in the feed-forward network.
        dropouta: The rate of dropout on the attention.
    """

    def __init__(
        self,
        d_model: int,
        n_heads: int,
        d_head: int,
        d_ff: int,
        n_layers: int = 1,
        block_type: str = "sab",
        m: int | None = None,
        dropouth: float = 0.0,
        dropouta: float = 0.0,
    ) -> None:
        super().__init__()
        check_sizes(1, d_model=d_model, n_heads=n_heads, d_head=d_head, d_ff=d_ff)
        check_sizes(n_layers=n_layers)
        check_room_for_modules("n_layers", n_layers, 0)
        check_choice("block_type", block_type, ("sab", "isab"))
        self.n_layers, self.block_type, self.m = n_layers, block_type, m
        sizes = d_model, n_heads, d_head, d_ff, dropouth, dropouta
        if block_type == "sab":
            self.layers = nn.ModuleList(SetAttentionBlock(*sizes) for _ in range(n_layers))
        elif m is None:
            raise DGLError("the block_type 'isab' needs m, the number of inducing points")
        else:
            check_sizes(1, m=m)
            self.layers = nn.ModuleList(
                InducedSetAttentionBlock(m, *sizes) for _ in range(n_layers)
            )

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Maps ``[nodes, d_model]`` to the same shape."""
        lengths = _lengths(graph, feat)
        for layer in self.layers:
            feat = layer(feat, lengths)
        return feat


class SetTransformerDecoder(nn.Module):
    """A readout: ``k`` learned seeds attend to each graph's nodes, and then to each other.

    Args:
        d_model: The width of the input.
        num_heads: How many heads attend independently.
        d_head: The width of one head.
        d_ff: The width of the feed-forward network's hidden layer.
        n_layers: The number of blocks among the seeds.
        k: The number of seeds.
        dropouth: The rate of dropout in the feed-forward network.
        dropouta: The rate of dropout on the attention.
    """

    def __init__(
        self,
        d_model: int,
        num_heads: int,
        d_head: int,
        d_ff: int,
        n_layers: int,
        k: int,
        dropouth: float = 0.0,
        dropouta: float = 0.0,
    ) -> None:
        super().__init__()
        check_sizes(1, d_model=d_model, num_heads=num_heads, d_head=d_head, d_ff=d_ff, k=k)
        check_sizes(n_layers=n_layers)
        check_room_for_modules("n_layers", n_layers, 0)
        self.n_layers, self.k, self.d_model = n_layers, k, d_model
        sizes = d_model, num_heads, d_head, d_ff, dropouth, dropouta
        self.pma = PMALayer(k, *sizes)
        self.layers = nn.ModuleList(SetAttentionBlock(*sizes) for _ in range(n_layers))

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Maps ``[nodes, d_model]`` to ``[batch_size, k * d_model]``."""
        lengths = _lengths(graph, feat)
        seeds = self.pma(feat, lengths)
        for layer in self.layers:
            seeds = layer(seeds, [self.k] * len(lengths))
        return seeds.view(len(lengths), self.k * self.d_model)
