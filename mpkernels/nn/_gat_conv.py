"""The graph attention layer of Veličković and others."""

import torch
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import DGLGraph
from mpkernels.nn._checks import check_in_degrees, check_rows, check_width
from mpkernels.nn._shared import Features, Transform, destination_rows, finish, split_features


class GATConv(nn.Module):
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
        super().__init__()
        src_feats, dst_feats = in_feats if isinstance(in_feats, tuple) else (in_feats, in_feats)
        self._in_src_feats, self._in_dst_feats = src_feats, dst_feats
        self._num_heads, self._out_feats = num_heads, out_feats
        self._allow_zero_in_degree = allow_zero_in_degree
        width = num_heads * out_feats
        if isinstance(in_feats, tuple):
            self.fc_src = nn.Linear(src_feats, width, bias=False)
            self.fc_dst = nn.Linear(dst_feats, width, bias=False)
        else:
            self.fc = nn.Linear(src_feats, width, bias=False)
        self.attn_l = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.attn_r = nn.Parameter(torch.empty(1, num_heads, out_feats))
        self.feat_drop, self.attn_drop = nn.Dropout(feat_drop), nn.Dropout(attn_drop)
        self.leaky_relu = nn.LeakyReLU(negative_slope)

        # A projected residual brings the bias with it.
        projected = residual and dst_feats != width
        self.res_fc: nn.Module | None = None
        if residual:
            self.res_fc = nn.Linear(dst_feats, width, bias=bias) if projected else nn.Identity()
        self.bias = nn.Parameter(torch.empty(width)) if bias and not projected else None
        self.reset_parameters()
        self.activation = activation

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and zeroes the bias."""
        projections = [self.fc] if hasattr(self, "fc") else [self.fc_src, self.fc_dst]
        weights = [*(fc.weight for fc in projections), self.attn_l, self.attn_r]
        bias = self.bias
        if isinstance(self.res_fc, nn.Linear):
            weights.append(self.res_fc.weight)
            bias = self.res_fc.bias
        for weight in weights:
            nn.init.xavier_normal_(weight, nn.init.calculate_gain("relu"))
        if bias is not None:
            nn.init.zeros_(bias)

    def set_allow_zero_in_degree(self, set_value: bool) -> None:
        """Changes the constructor's ``allow_zero_in_degree``."""
        self._allow_zero_in_degree = set_value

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
        src, dst = split_features(graph, feat)
        check_width(src, self._in_src_feats)
        check_width(dst, self._in_dst_feats)
        if not self._allow_zero_in_degree:
            check_in_degrees(graph)

        fc_src, fc_dst = (self.fc, self.fc) if hasattr(self, "fc") else (self.fc_src, self.fc_dst)
        src = self.feat_drop(src)
        dst = self.feat_drop(dst) if isinstance(feat, tuple) else destination_rows(graph, src)
        z_src = self._heads(fc_src(src))
        if isinstance(feat, tuple) or fc_dst is not fc_src:
            z_dst = self._heads(fc_dst(dst))
        else:
            z_dst = destination_rows(graph, z_src)

        attention = self._attention(graph, z_src, z_dst, edge_weight)
        out = ops.u_mul_e_sum(graph, z_src, attention)
        if self.res_fc is not None:
            out = out + self._heads(self.res_fc(dst))
        if self.bias is not None:
            out = out + self._heads(self.bias)
        out = finish(out, self.activation)
        # The backward pass needs the attention as it is, so the caller gets a copy.
        return (out, attention.clone()) if get_attention else out

    def _heads(self, flat: Tensor) -> Tensor:
        return flat.unflatten(-1, (self._num_heads, self._out_feats))

    def _attention(
        self, graph: DGLGraph, z_src: Tensor, z_dst: Tensor, edge_weight: Tensor | None
    ) -> Tensor:
        # Each half of a score depends on one node, so the edges only add two numbers a head.
        left = (z_src * self.attn_l).sum(-1, keepdim=True)
        right = (z_dst * self.attn_r).sum(-1, keepdim=True)
        scores = self.leaky_relu(ops.u_add_v(graph, left, right))
        attention = self.attn_drop(ops.edge_softmax(graph, scores))
        if edge_weight is None:
            return attention
        check_rows("edge_weight", edge_weight, graph.num_edges(), "edges")
        if edge_weight.shape[1:].numel() != 1:
            raise DGLError(
                f"edge_weight needs one number an edge, but has shape {tuple(edge_weight.shape)}"
            )
        return attention * edge_weight.reshape(-1, *[1] * (attention.dim() - 1))
