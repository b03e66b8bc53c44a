"""The graph attention layer of Veličković and others."""

from typing import Any

import torch
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._backends.attention import Inputs
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._attention import AttentionLayer, one_for_each_edge, score_terms
from mpkernels.nn._features import Features
from mpkernels.nn._shared import Transform, finish, init_glorot, zero_biases


class GATConv(AttentionLayer):
    """GAT: for each head, ``out[v] = sum over u→v of a(u, v) * z[u]``, with ``z = fc(feat)``.

    The attention ``a`` is the softmax of ``leaky_relu(attn_l · z[u] + attn_r · z[v])`` over the
    edges that enter ``v``.

    Args:
        in_feats: The width of the input. A pair of widths gives the sources and the destinations
            a projection each, ``fc_src`` and ``fc_dst``.
        out_feats: The width of one head's output.
        num_heads: How many heads attend independently.
        feat_drop: The rate of dropout on the input.
        attn_drop: The rate of dropout on the attention.
        negative_slope: The slope of ``leaky_relu`` below zero.
        residual: Whether to add the input, projected if its width is not that of all heads.
        activation: Applied last.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
        bias: Whether to learn a bias.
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
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(separate=isinstance(in_feats, tuple))
        self.attn_l = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.attn_r = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_gat_modules(feat_drop, attn_drop, negative_slope, residual, bias)
        # As in DGL, a residual projection holds the layer's bias.
        has_bias = bias and not isinstance(self.res_fc, nn.Linear)
        self.bias = nn.Parameter(torch.empty(num_heads * out_feats)) if has_bias else None
        vars(self).update(_flags(self))
        self.reset_parameters()
        self.activation = activation

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        vars(self).update(_flags(self) | vars(self))  # Older pickles lack them.

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and zeroes the bias."""
        projections = [self.fc] if hasattr(self, "fc") else [self.fc_src, self.fc_dst]
        init_glorot(*projections, self.attn_l, self.attn_r, self.res_fc)
        zero_biases(self)

    def forward(
        self,
        graph: DGLGraph,
        feat: Features,
        edge_weight: Tensor | None = None,
        get_attention: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Maps ``[sources, ..., in_feats]`` to ``[destinations, ..., num_heads, out_feats]``.

        ``edge_weight``, one number an edge, scales the attention after the softmax.
        ``get_attention`` returns that too, shaped ``[edges, ..., num_heads, 1]``.
        """
        dst, z_src, z_dst = self._project(graph, feat, self.feat_drop)
        if edge_weight is not None:
            edge_weight = one_for_each_edge(graph, edge_weight, z_src)
        # A score is the sum of a term from each end, so these are computed once for each node.
        if z_dst is z_src:
            q, k = score_terms(z_src, self.attn_r, self.attn_l)
        else:
            (q,), (k,) = score_terms(z_dst, self.attn_r), score_terms(z_src, self.attn_l)
        inputs = Inputs(q, k, z_src, None, None, edge_weight)
        out, attention = self._attend(ops.gat_attention, graph, inputs, get_attention)
        if self.res_fc is not None:
            out = out + self._heads(self.res_fc(dst))
        if self.bias is not None:
            out = out + self._heads(self.bias)
        elif self.res_fc is None:
            out = out.clone()  # The op saved its result for backward, and the caller may edit this.
        out = finish(out, self.activation)
        return out if attention is None else (out, attention)


def _flags(layer: GATConv) -> dict[str, bool]:
    """Where the bias is, for subclasses with a ``forward`` of their own. Some set neither part."""
    return {
        "has_linear_res": isinstance(getattr(layer, "res_fc", None), nn.Linear),
        "has_explicit_bias": getattr(layer, "bias", None) is not None,
    }
