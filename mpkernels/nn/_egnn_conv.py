"""The E(n)-equivariant layer of Satorras, Hoogeboom and Welling."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._passing.udf import EdgeBatch
from mpkernels.nn._checks import check_matrix, check_node_features, check_shape
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import is_unmodified, overrides_message


class EGNNConv(nn.Module):
    """Updates features ``h`` and coordinates ``x``, equivariant to rotations and shifts of ``x``.

    The message along ``u→v`` is ``m = edge_mlp([h[u], h[v], |x[u] - x[v]|², edge_feat])``. Then
    ``h[v] = node_mlp([h[v], sum of m])``, and ``x[v]`` moves by the mean of ``coord_mlp(m)`` times
    the unit vector towards ``x[u]``.

    Args:
        in_size: The width of the nodes' input.
        hidden_size: The width of the messages, and of each MLP's hidden layer.
        out_size: The width of the nodes' output.
        edge_feat_size: The width of the edges' input.
    """

    def __init__(
        self, in_size: int, hidden_size: int, out_size: int, edge_feat_size: int = 0
    ) -> None:
        super().__init__()
        check_sizes(in_size=in_size, hidden_size=hidden_size)
        check_sizes(out_size=out_size, edge_feat_size=edge_feat_size)
        self.in_size, self.hidden_size = in_size, hidden_size
        self.out_size, self.edge_feat_size = out_size, edge_feat_size

        def mlp(inputs: int, outputs: int, bias: bool = True) -> nn.Sequential:
            first = nn.Linear(inputs, hidden_size)
            return nn.Sequential(first, nn.SiLU(), nn.Linear(hidden_size, outputs, bias))

        self.edge_mlp = mlp(2 * in_size + 1 + edge_feat_size, hidden_size).append(nn.SiLU())
        self.node_mlp = mlp(in_size + hidden_size, out_size)
        self.coord_mlp = mlp(hidden_size, 1, bias=False)

    def message(self, edges: EdgeBatch) -> dict[str, Tensor]:
        """Gives ``"msg_h"`` to sum, and ``"msg_x"``, a multiple of ``"x_diff"``, to average."""
        parts = [edges.src["h"], edges.dst["h"], edges.data["radial"]]
        m = self.edge_mlp(torch.cat([*parts, edges.data["a"]] if self.edge_feat_size else parts, 1))
        return {"msg_h": m, "msg_x": self.coord_mlp(m) * edges.data["x_diff"]}

    _formula = message

    def forward(
        self,
        graph: DGLGraph,
        node_feat: Tensor,
        coord_feat: Tensor,
        edge_feat: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Gives ``[nodes, out_size]``, and new coordinates in the shape of ``coord_feat``.

        ``node_feat`` is ``[nodes, in_size]``, ``coord_feat`` is ``[nodes, dimensions]``, and
        ``edge_feat`` is ``[edges, edge_feat_size]``.
        """
        check_node_features(graph, coord_feat, "coord_feat")
        check_matrix("coord_feat", coord_feat)
        check_shape("node_feat", node_feat, len(coord_feat), "nodes", self.in_size)
        offsets = ops.u_sub_v(graph, coord_feat, coord_feat)
        squares = on_edges = offsets.square().sum(1, keepdim=True)
        if self.edge_feat_size:
            if edge_feat is None:
                raise DGLError(f"a layer with edge_feat_size={self.edge_feat_size} needs edge_feat")
            check_shape("edge_feat", edge_feat, len(offsets), "edges", self.edge_feat_size)
            on_edges = torch.cat([squares, edge_feat], 1)

        # A self-loop has no direction, and the root has no derivative at 0.
        inverse_lengths = squares.masked_fill(squares == 0, 1).rsqrt()
        if overrides_message(self):
            graph = graph.local_var()
            graph.ndata.update(h=node_feat, x=coord_feat)
            graph.edata.update(radial=squares, x_diff=offsets * inverse_lengths)
            if self.edge_feat_size:
                graph.edata["a"] = edge_feat
            graph.apply_edges(self.message)
            messages, moves = graph.edata["msg_h"], graph.edata["msg_x"]
        else:
            messages = self._messages(graph, node_feat, on_edges)
            moves = self.coord_mlp(messages) * inverse_lengths * offsets
        features = self.node_mlp(torch.cat([node_feat, ops.copy_e_sum(graph, messages)], 1))
        return features, coord_feat + ops.copy_e_mean(graph, moves)

    def _messages(self, graph: DGLGraph, h: Tensor, on_edges: Tensor) -> Tensor:
        mlp = self.edge_mlp
        if not (is_unmodified(mlp, nn.Sequential) and is_unmodified(first := mlp[0], nn.Linear)):
            return mlp(torch.cat([ops.copy_u(graph, h), ops.copy_v(graph, h), on_edges], 1))
        # The first layer is linear, so its terms for h[u] and h[v] are computed once for each node.
        src, dst, edge = first.weight.split([self.in_size, self.in_size, on_edges.shape[1]], 1)
        out = ops.u_add_v(graph, F.linear(h, src), F.linear(h, dst, first.bias))
        out = out.addmm_(on_edges.to(out.dtype), edge.T.to(out.dtype))
        for step in list(mlp)[1:]:
            out = step(out)
        return out
