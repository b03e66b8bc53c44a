"""The continuous-filter convolution of SchNet, by Schütt and others."""

import math

from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._checks import check_input, check_rows
from mpkernels.nn._features import Features, source_features
from mpkernels.nn._options import check_sizes


class ShiftedSoftplus(nn.Module):
    """``softplus(x) - log(shift)``, which by default passes through the origin."""

    def __init__(self, beta: float = 1, shift: float = 2, threshold: float = 20) -> None:
        super().__init__()
        self.shift = shift
        self.softplus = nn.Softplus(beta, threshold)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.softplus(inputs).sub_(math.log(self.shift))


class CFConv(nn.Module):
    """SchNet: ``out[v] = project_out(sum over e = u→v of project_node(u) * project_edge(e))``.

    Args:
        node_in_feats: The width of the nodes' input.
        edge_in_feats: The width of the edges' input.
        hidden_feats: The width of the filters and the messages.
        out_feats: The width of the output.
    """

    def __init__(
        self, node_in_feats: int, edge_in_feats: int, hidden_feats: int, out_feats: int
    ) -> None:
        super().__init__()
        check_sizes(node_in_feats=node_in_feats, edge_in_feats=edge_in_feats)
        check_sizes(hidden_feats=hidden_feats, out_feats=out_feats)
        self.project_edge = nn.Sequential(
            nn.Linear(edge_in_feats, hidden_feats),
            ShiftedSoftplus(),
            nn.Linear(hidden_feats, hidden_feats),
            ShiftedSoftplus(),
        )
        self.project_node = nn.Linear(node_in_feats, hidden_feats)
        self.project_out = nn.Sequential(nn.Linear(hidden_feats, out_feats), ShiftedSoftplus())

    def forward(self, g: DGLGraph, node_feats: Features, edge_feats: Tensor) -> Tensor:
        """Gives ``[destinations, out_feats]``.

        ``node_feats`` is ``[sources, node_in_feats]``, and ``edge_feats`` is
        ``[edges, edge_in_feats]``.
        """
        src = source_features(g, node_feats)
        check_input(src, self.project_node, "node_feats")
        check_rows("edge_feats", edge_feats, g.num_edges(), "edges")
        check_input(edge_feats, self.project_edge, "edge_feats")
        filters = self.project_edge(edge_feats)
        return self.project_out(ops.u_mul_e_sum(g, self.project_node(src), filters))
