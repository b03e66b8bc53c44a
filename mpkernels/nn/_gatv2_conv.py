"""The graph attention layer of Brody, Alon and Yahav."""

import torch
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._backends.attention import Inputs
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._attention import AttentionLayer
from mpkernels.nn._features import Features
from mpkernels.nn._shared import Transform, finish, init_glorot


class GATv2Conv(AttentionLayer):
    """GATv2: for each head, ``out[v] = sum over u→v of a(u, v) * fc_src(feat[u])``.

    The attention ``a`` is the softmax of ``attn · leaky_relu(fc_src(feat[u]) + fc_dst(feat[v]))``
    over the edges that enter ``v``.

    Args:
        in_feats: The width of the input, or a pair for the sources and the destinations.
        out_feats: The width of one head's output.
        num_heads: How many heads attend independently.
        feat_drop: The rate of dropout on the input.
        attn_drop: The rate of dropout on the attention.
        negative_slope: The slope of ``leaky_relu`` below zero.
        residual: Whether to add the input, projected if its width is not that of all heads.
        activation: Applied last.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
        bias: Whether the projections learn a bias.
        share_weights: Whether ``fc_dst`` is ``fc_src``. A pair of widths keeps them apart.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = False,
        activation: Transform | None = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
        share_weights: bool = False,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        width = num_heads * out_feats
        self.fc_src = nn.Linear(self._in_src_feats, width, bias=bias)
        tied = share_weights and not isinstance(in_feats, tuple)
        self.fc_dst = self.fc_src if tied else nn.Linear(self._in_dst_feats, width, bias=bias)
        self.attn = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_gat_modules(feat_drop, attn_drop, negative_slope, residual, bias)
        self.activation, self.share_weights, self.bias = activation, share_weights, bias
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and zeroes the biases."""
        init_glorot(self.fc_src, None if self.fc_dst is self.fc_src else self.fc_dst)
        init_glorot(self.attn, self.res_fc)

    def forward(
        self, graph: DGLGraph, feat: Features, get_attention: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Maps ``[sources, ..., in_feats]`` to ``[destinations, ..., num_heads, out_feats]``.

        ``get_attention`` returns the attention too, shaped ``[edges, ..., num_heads, 1]``.
        """
        dst, z_src, z_dst = self._project(graph, feat, self.feat_drop)
        # Under autocast, a float32 vector would promote both ends' heads to float32.
        inputs = Inputs(z_dst, z_src, z_src, self.attn[0].to(z_src.dtype), None, None)
        out, attention = self._attend(ops.gatv2_attention, graph, inputs, get_attention)
        # The op saved its result for backward, and the caller may edit this one.
        out = out.clone() if self.res_fc is None else out + self._heads(self.res_fc(dst))
        out = finish(out, self.activation)
        return out if attention is None else (out, attention)
