"""The residual gated graph convolution of Bresson and Laurent."""

import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._checks import check_inner_shapes, check_input, check_node_features, check_rows
from mpkernels.nn._options import check_sizes, checked_dropout
from mpkernels.nn._shared import Transform, finish


class GatedGCNConv(nn.Module):
    """Updates edges and nodes: ``e = C(e) + D(h[u]) + E(h[v])``, and ``h[v] = A(h[v]) + m[v]``.

    ``m[v]`` is the mean of ``B(h[u])`` over ``e = u→v``, weighted by ``sigmoid(e)``. Both results
    then pass the batch norm, the activation, the residual and dropout.

    Args:
        input_feats: The width of the nodes' input.
        edge_feats: The width of the edges' input.
        output_feats: The width of both outputs.
        dropout: The rate of dropout.
        batch_norm: Whether to normalise.
        residual: Whether to add the inputs. It has an effect only if the three widths are equal.
        activation: Applied after the batch norm.
    """

    def __init__(
        self,
        input_feats: int,
        edge_feats: int,
        output_feats: int,
        dropout: float = 0,
        batch_norm: bool = True,
        residual: bool = True,
        activation: Transform | None = F.relu,
    ) -> None:
        super().__init__()
        check_sizes(input_feats=input_feats, edge_feats=edge_feats)
        check_sizes(1, output_feats=output_feats)
        self.dropout = checked_dropout(dropout, "dropout")
        self.batch_norm = batch_norm
        self.residual = residual and input_feats == edge_feats == output_feats
        self.A, self.B, self.D, self.E = (nn.Linear(input_feats, output_feats) for _ in range(4))
        self.C = nn.Linear(edge_feats, output_feats)
        self.bn_node, self.bn_edge = nn.BatchNorm1d(output_feats), nn.BatchNorm1d(output_feats)
        self.activation = activation

    def forward(self, graph: DGLGraph, feat: Tensor, edge_feat: Tensor) -> tuple[Tensor, Tensor]:
        """Gives ``[nodes, output_feats]`` and ``[edges, output_feats]``.

        ``feat`` is ``[nodes, input_feats]``, and ``edge_feat`` is ``[edges, edge_feats]``.
        """
        check_node_features(graph, feat)
        check_input(feat, self.A)
        check_rows("edge_feat", edge_feat, graph.num_edges(), "edges")
        check_input(edge_feat, self.C, "edge_feat")
        check_inner_shapes("feat and edge_feat", feat, edge_feat)
        edges = ops.u_add_v(graph, self.D(feat), self.E(feat)).add_(self.C(edge_feat))
        gates = edges.sigmoid()
        mean = ops.u_mul_e_sum(graph, self.B(feat), gates) / (ops.copy_e_sum(graph, gates) + 1e-6)
        nodes = self._finish(self.A(feat) + mean, self.bn_node, feat)
        return nodes, self._finish(edges, self.bn_edge, edge_feat)

    def _finish(self, out: Tensor, norm: nn.Module, given: Tensor) -> Tensor:
        if self.batch_norm:
            out = norm(out)
        if not self.residual:
            return self.dropout(finish(out, self.activation))
        return self.dropout(given + (out if self.activation is None else self.activation(out)))
