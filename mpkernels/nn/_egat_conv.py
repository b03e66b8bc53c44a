"""The attention layer of Kamiński and others, which updates the edges' features too."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._attention import one_for_each_edge, score_terms
from mpkernels.nn._checks import check_input, check_matrix, check_shape
from mpkernels.nn._features import Features, split_features
from mpkernels.nn._options import check_sizes, width_pair
from mpkernels.nn._shared import NeedsInEdges, init_glorot, zero_biases


class EGATConv(NeedsInEdges):
    """EGAT: for each head, ``out[v] = sum over e = u→v of a[e] * fc_node_src(nfeats[u])``.

    An edge's new features are ``f[e] = leaky_relu(fc_ni(nfeats[u]) + fc_fij(efeats[e]) +
    fc_nj(nfeats[v]) + bias)``. The attention ``a`` is the softmax of ``attn · f[e]`` over the edges
    that enter ``v``.

    Args:
        in_node_feats: The width of the nodes' input, or the sources' and the destinations' widths.
        in_edge_feats: The width of the edges' input.
        out_node_feats: The width of one head's output for the nodes.
        out_edge_feats: The width of one head's output for the edges.
        num_heads: How many heads attend independently.
        bias: Whether to learn a bias.
    """

    _allow_zero_in_degree = False

    def __init__(
        self,
        in_node_feats: int | tuple[int, int],
        in_edge_feats: int,
        out_node_feats: int,
        out_edge_feats: int,
        num_heads: int,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_sizes(in_edge_feats=in_edge_feats)
        check_sizes(1, out_node_feats=out_node_feats, out_edge_feats=out_edge_feats)
        check_sizes(1, num_heads=num_heads)
        (src_feats, dst_feats), width = width_pair(in_node_feats), num_heads * out_edge_feats
        self._num_heads = num_heads
        self.fc_node_src = nn.Linear(src_feats, num_heads * out_node_feats, bias=False)
        self.fc_ni = nn.Linear(src_feats, width, bias=False)
        self.fc_nj = nn.Linear(dst_feats, width, bias=False)
        self.fc_fij = nn.Linear(in_edge_feats, width, bias=False)
        self.attn = nn.Parameter(torch.empty(1, num_heads, out_edge_feats))
        self.bias = nn.Parameter(torch.empty(width)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and zeroes the bias."""
        init_glorot(self.fc_node_src, self.fc_ni, self.fc_fij, self.fc_nj, self.attn)
        zero_biases(self)

    def forward(
        self,
        graph: DGLGraph,
        nfeats: Features,
        efeats: Tensor,
        edge_weight: Tensor | None = None,
        get_attention: bool = False,
    ) -> tuple[Tensor, ...]:
        """Gives ``[destinations, heads, out_node_feats]`` and ``[edges, heads, out_edge_feats]``.

        ``edge_weight``, one number an edge, scales the attention after the softmax.
        ``get_attention`` returns that too, shaped ``[edges, heads, 1]``.
        """
        src, dst = split_features(graph, nfeats)
        check_matrix("nfeats", src)
        check_shape("efeats", efeats, graph.num_edges(), "edges")
        check_input(src, self.fc_ni, "nfeats")
        check_input(dst, self.fc_nj, "nfeats")
        check_input(efeats, self.fc_fij, "efeats")
        self._check_in_degrees(graph)
        own, heads = self.fc_nj(dst), (self._num_heads, -1)
        own = own if self.bias is None else own + self.bias.to(own.dtype)
        edges = ops.u_add_v(graph, self.fc_ni(src), own).add_(self.fc_fij(efeats))
        edges = F.leaky_relu_(edges).unflatten(1, heads)
        attention = ops.edge_softmax(graph, score_terms(edges, self.attn)[0])
        if edge_weight is not None:
            attention = attention * one_for_each_edge(graph, edge_weight, edges).reshape(-1, 1, 1)
        nodes = ops.u_mul_e_sum(graph, self.fc_node_src(src).unflatten(1, heads), attention)
        # The backward pass needs these as they are, so the caller gets copies.
        saved = (edges, attention) if get_attention else (edges,)
        return nodes, *(rows.clone() if rows.requires_grad else rows for rows in saved)
