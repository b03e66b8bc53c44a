"""The relational graph convolution of Schlichtkrull and others."""

import torch
from torch import Tensor, nn

from mpkernels import function as fn
from mpkernels import ops
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._dglgraph import DGLGraph
from mpkernels._passing.udf import EdgeBatch
from mpkernels._primitives.matmul import multiply_segments
from mpkernels.nn._checks import check_matrix, check_rows, sole_relation
from mpkernels.nn._old_pickles import ChangedInDGL
from mpkernels.nn._options import check_sizes, checked_dropout
from mpkernels.nn._shared import (
    Transform,
    finish,
    in_dtype_of,
    is_unmodified,
    look_up,
    overrides_message,
    reduce_neighbours,
)
from mpkernels.nn._typed_edges import split_by_type
from mpkernels.nn._typed_linear import TypedLinear
from mpkernels.ops._matmul import checked_types


class RelGraphConv(ChangedInDGL):
    """R-GCN: ``out[v] = sum over e = u→v of norm[e] * feat[u] @ weight[etypes[e]]``.

    Then come the layer norm, the bias, ``feat[v] @ loop_weight``, the activation and dropout.

    Args:
        in_feat: The width of the input.
        out_feat: The width of the output.
        num_rels: The number of edge types.
        regularizer: ``"basis"`` or ``"bdd"``, as in ``TypedLinear``.
        num_bases: The regularizer's number of bases or blocks. The default is ``num_rels``.
        bias: Whether to learn a bias.
        activation: Applied before dropout.
        self_loop: Whether to add a projection of the node's own features.
        dropout: The rate of dropout on the output.
        layer_norm: Whether to normalise the sum of the messages.
    """

    # Old pickles look these methods up before their state, which is then refused, is set.
    basis_message_func = bdd_message_func = None

    def __init__(
        self,
        in_feat: int,
        out_feat: int,
        num_rels: int,
        regularizer: str | None = None,
        num_bases: int | None = None,
        bias: bool = True,
        activation: Transform | None = None,
        self_loop: bool = True,
        dropout: float = 0.0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        check_sizes(1, in_feat=in_feat)
        check_sizes(out_feat=out_feat, num_rels=num_rels)
        if regularizer is not None and num_bases is None:
            num_bases = num_rels
        self.linear_r = TypedLinear(in_feat, out_feat, num_rels, regularizer, num_bases)
        self.bias, self.self_loop, self.layer_norm = bias, self_loop, layer_norm
        self.activation = activation
        if bias:
            self.h_bias = nn.Parameter(torch.zeros(out_feat))
        if layer_norm:
            self.layer_norm_weight = nn.LayerNorm(out_feat)
        if self_loop:
            self.loop_weight = nn.Parameter(torch.empty(in_feat, out_feat))
            nn.init.xavier_uniform_(self.loop_weight, nn.init.calculate_gain("relu"))
        self.dropout = checked_dropout(dropout, "dropout")

    def message(self, edges: EdgeBatch) -> dict[str, Tensor]:
        """Gives ``"m"`` from the sources' ``"h"``, the edges' ``"etype"`` and any ``"norm"``."""
        m = self.linear_r(edges.src["h"], edges.data["etype"])
        return {"m": m * edges.data["norm"] if "norm" in edges.data else m}

    _formula = message

    def forward(
        self,
        g: DGLGraph,
        feat: Tensor,
        etypes: Tensor,
        norm: Tensor | None = None,
        *,
        presorted: bool = False,
    ) -> Tensor:
        """Maps ``[sources, in_feat]`` to ``[destinations, out_feat]``.

        ``norm`` is ``[edges]``, ``[edges, 1]`` or ``[edges, out_feat]``. The order of the edges
        does not matter, so neither does ``presorted``.
        """
        adjacency = sole_relation(g).adjacency
        check_rows("feat", feat, adjacency.num_src, "source nodes")
        check_matrix("feat", feat)
        if norm is not None:
            check_rows("norm", norm, adjacency.num_edges, "edges")
            norm = in_dtype_of(feat, norm[:, None] if norm.dim() == 1 else norm, "norm")

        if overrides_message(self):
            g, self.presorted = g.local_var(), presorted
            g.srcdata["h"], g.edata["etype"] = feat, etypes
            if norm is not None:
                g.edata["norm"] = norm
            g.update_all(self.message, fn.sum("m", "h"))
            out = g.dstdata["h"]
        elif is_unmodified(self.linear_r, TypedLinear):
            out = self._aggregate(adjacency, feat, etypes, norm)
        else:
            messages = self.linear_r(ops.copy_u(g, feat), etypes, presorted)
            out = ops.copy_e_sum(g, messages if norm is None else messages * norm)
        if self.layer_norm:
            out = self.layer_norm_weight(out)
        if self.bias:
            out = out + self.h_bias
        if self.self_loop:
            own = feat[: adjacency.num_dst]
            check_rows("feat", own, adjacency.num_dst, "destination nodes")
            out = out.addmm(own, self.loop_weight)
        return self.dropout(finish(out, self.activation))

    def _aggregate(
        self, adjacency: Adjacency, feat: Tensor, etypes: Tensor, norm: Tensor | None
    ) -> Tensor:
        """Multiplies by a type's weight once for each node, and not once for each edge."""
        linear = self.linear_r
        check_matrix("feat", feat, linear.in_size)
        types = checked_types(etypes, linear.num_types, adjacency.src, "etypes")
        if norm is not None and norm.shape[1:] != (1,):  # It scales the output's columns.
            check_matrix("norm", norm, linear.out_size)
            _, copies, split = split_by_type(adjacency, "u", types, linear.num_types)
            sent = multiply_segments(copies.gather(feat), linear._matrices(), copies.segments)
            return reduce_neighbours(split, "sum", sent, norm, "norm")
        _, copies, split = split_by_type(adjacency, "v", types, linear.num_types)
        if linear.regularizer == "basis" and len(linear.W) * adjacency.num_dst < split.num_dst:
            return self._aggregate_by_basis(adjacency, feat, types, norm)
        received = reduce_neighbours(split, "sum", feat, norm, "norm")
        return copies.scatter_add(multiply_segments(received, linear._matrices(), copies.segments))

    def _aggregate_by_basis(
        self, adjacency: Adjacency, feat: Tensor, types: Tensor, norm: Tensor | None
    ) -> Tensor:
        """Sums once for each basis, which is cheaper if a node has more edge types than that."""
        linear = self.linear_r
        coeffs = look_up(linear.coeff, types)
        coeffs = coeffs if norm is None else coeffs * norm
        received = reduce_neighbours(adjacency, "sum", feat[:, None], coeffs[:, :, None], "norm")
        return received.flatten(1) @ linear.W.flatten(0, 1)
