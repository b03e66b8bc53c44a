"""The attention layer of SCENE, by Monninger and others, which reads the edges' features."""

import torch
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels._primitives.compute import compute
from mpkernels.nn._attention import AttentionLayer, score_terms
from mpkernels.nn._checks import check_inner_shapes, check_rows, check_width
from mpkernels.nn._features import Features
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import Transform, finish, init_glorot, zero_biases


class EdgeGATConv(AttentionLayer):
    """GAT with edge features: ``out[v] = sum over e = u→v of a[e] * (z[u] + y[e])`` for each head.

    Here ``z = fc(feat)`` and ``y = fc_edge(edge_feat)``. The attention ``a`` is the softmax of
    ``leaky_relu(attn_l · z[u] + attn_r · z[v] + attn_edge · y[e])`` over the edges into ``v``.

    Args:
        in_feats: The width of the nodes' input. A pair of widths gives the sources and the
            destinations a projection each, ``fc_src`` and ``fc_dst``.
        edge_feats: The width of the edges' input.
        out_feats: The width of one head's output.
        num_heads: How many heads attend independently.
        feat_drop: The rate of dropout on the nodes' input.
        attn_drop: The rate of dropout on the attention.
        negative_slope: The slope of ``leaky_relu`` below zero.
        residual: Whether to add a projection of the input.
        activation: Applied last.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
        bias: Whether to learn a bias.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        edge_feats: int,
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = True,
        activation: Transform | None = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        check_sizes(edge_feats=edge_feats)
        self._edge_feats, width = edge_feats, num_heads * out_feats
        self._add_projections(separate=isinstance(in_feats, tuple))
        self.attn_l = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.attn_r = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self._add_gat_modules(feat_drop, attn_drop, negative_slope, residual=False, bias=False)
        self.bias = nn.Parameter(torch.empty(width)) if bias else None
        if residual:  # Unlike GAT's, it is a projection even where the widths agree.
            self.res_fc = nn.Linear(self._in_dst_feats, width, bias=False)
        self.fc_edge = nn.Linear(edge_feats, width, bias=False)
        self.attn_edge = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.reset_parameters()
        self.activation = activation

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and zeroes the bias."""
        init_glorot(*[self.fc] if hasattr(self, "fc") else [self.fc_src, self.fc_dst])
        init_glorot(self.attn_l, self.attn_r, self.fc_edge, self.attn_edge, self.res_fc)
        zero_biases(self)

    def forward(
        self, graph: DGLGraph, feat: Features, edge_feat: Tensor, get_attention: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Maps ``[sources, ..., in_feats]`` to ``[destinations, ..., num_heads, out_feats]``.

        ``edge_feat`` is ``[edges, ..., edge_feats]``. ``get_attention`` returns the attention too,
        shaped ``[edges, ..., num_heads, 1]``.
        """
        dst, z_src, z_dst = self._project(graph, feat, self.feat_drop)
        check_rows("edge_feat", edge_feat, graph.num_edges(), "edges")
        check_width(edge_feat, self._edge_feats, "edge_feat")
        check_inner_shapes("feat and edge_feat", dst, edge_feat)
        y = self._heads(self.fc_edge(edge_feat))
        (k,), (q,) = score_terms(z_src, self.attn_l), score_terms(z_dst, self.attn_r)
        scores = ops.u_add_v(graph, k, q) + score_terms(y, self.attn_edge)[0]
        attention = self.attn_drop(ops.edge_softmax(graph, self.leaky_relu(scores)))
        out = compute(graph._adjacency, "mul", "sum", ("e", y, "y"), ("e", attention, "attention"))
        out = out + ops.u_mul_e_sum(graph, z_src, attention)
        if self.res_fc is not None:
            out = out + self._heads(self.res_fc(dst))
        out = finish(out if self.bias is None else out + self._heads(self.bias), self.activation)
        # The backward pass needs the attention as it is, so the caller gets a copy.
        return (out, attention.clone()) if get_attention else out
