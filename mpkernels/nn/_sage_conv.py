"""The GraphSAGE layer of Hamilton, Ying and Leskovec."""

import torch
from torch import Tensor, nn

from mpkernels import function as fn
from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._passing.udf import NodeBatch
from mpkernels.nn._checks import check_edge_rank, check_rows, check_width
from mpkernels.nn._features import Features, destination_rows, split_features
from mpkernels.nn._old_pickles import ChangedInDGL
from mpkernels.nn._options import check_sizes, checked_dropout, width_pair
from mpkernels.nn._shared import (
    Transform,
    degree_scale,
    finish,
    in_dtype_of,
    reduce_neighbours,
    zero_biases,
)


class SAGEConv(ChangedInDGL):
    """GraphSAGE: ``out[v] = fc_self(feat[v]) + fc_neigh(aggregate of feat[u] over u→v)``.

    Args:
        in_feats: The width of the input, or the sources' and the destinations' widths.
        out_feats: The width of the output.
        aggregator_type: How to aggregate. ``"mean"`` averages; ``"pool"`` takes the maximum after
            a dense layer; ``"lstm"`` reads the neighbours in edge-id order; ``"gcn"`` averages
            them together with the node itself, and so has no ``fc_self``.
        feat_drop: The rate of dropout on the input.
        bias: Whether to learn a bias.
        norm: Applied last, after ``activation``.
        activation: Applied to the sum.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        aggregator_type: str,
        feat_drop: float = 0.0,
        bias: bool = True,
        norm: Transform | None = None,
        activation: Transform | None = None,
    ) -> None:
        super().__init__()
        check_choice("aggregator_type", aggregator_type, ("mean", "gcn", "pool", "lstm"))
        src_feats, dst_feats = width_pair(in_feats)
        check_sizes(out_feats=out_feats)
        if aggregator_type == "gcn" and src_feats != dst_feats:
            raise DGLError(f"the 'gcn' aggregator needs equal in_feats, but got {in_feats}")
        self._in_src_feats, self._in_dst_feats, self._out_feats = src_feats, dst_feats, out_feats
        self._aggre_type = aggregator_type
        self.norm = norm
        self.feat_drop = checked_dropout(feat_drop, "feat_drop")
        self.activation = activation
        if aggregator_type == "pool":
            self.fc_pool = nn.Linear(src_feats, src_feats)
        elif aggregator_type == "lstm":
            self.lstm = nn.LSTM(src_feats, src_feats, batch_first=True)
        self.fc_neigh = nn.Linear(src_feats, out_feats, bias=False)
        if aggregator_type == "gcn":
            self.bias = nn.Parameter(torch.zeros(out_feats)) if bias else None
        else:
            self.fc_self = nn.Linear(dst_feats, out_feats, bias=bias)
        self._is_new = True
        self.reset_parameters()
        del self._is_new

    def reset_parameters(self) -> None:
        """Draws Glorot-uniform dense weights, and gives the LSTM torch's default ones.

        It zeroes the other biases, which in a new layer are torch's random ones.
        """
        if self._aggre_type == "lstm":
            self.lstm.reset_parameters()
        dense = [getattr(self, n) for n in ("fc_pool", "fc_self", "fc_neigh") if hasattr(self, n)]
        for linear in dense:
            nn.init.xavier_uniform_(linear.weight, nn.init.calculate_gain("relu"))
        if not hasattr(self, "_is_new"):
            zero_biases(self, *dense)

    def forward(self, graph: DGLGraph, feat: Features, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[sources, in_feats]`` to ``[destinations, out_feats]``.

        ``edge_weight`` scales each message before it is aggregated.
        """
        src, dst = split_features(graph, feat)
        check_width(src, self._in_src_feats)
        check_width(dst, self._in_dst_feats)
        check_edge_rank("edge_weight", edge_weight, src)
        src = self.feat_drop(src)
        dst = self.feat_drop(dst) if isinstance(feat, tuple) else destination_rows(graph, src)

        # fc_neigh is applied before or after a mean, whichever makes the averaged rows narrower.
        project_first = self._aggre_type in ("mean", "gcn") and self._in_src_feats > self._out_feats
        sent, adjacency = self.fc_neigh(src) if project_first else src, graph._adjacency
        match self._aggre_type:
            case "mean":
                out = reduce_neighbours(adjacency, "mean", sent, edge_weight)
            case "pool":
                out = reduce_neighbours(adjacency, "max", self.fc_pool(sent).relu(), edge_weight)
            case "lstm":
                out = self._lstm_aggregate(graph, sent, edge_weight)
            case _:
                if isinstance(feat, tuple):
                    own = self.fc_neigh(dst) if project_first else dst
                else:
                    own = destination_rows(graph, sent)
                out = own + reduce_neighbours(adjacency, "sum", sent, edge_weight)
                out = out * degree_scale(graph.in_degrees() + 1, -1.0, out)
        if not project_first:
            out = self.fc_neigh(out)

        if self._aggre_type != "gcn":
            out = out + self.fc_self(dst)
        elif self.bias is not None:
            out = out + self.bias
        return finish(out, self.activation, self.norm)

    def _lstm_aggregate(self, graph: DGLGraph, src: Tensor, edge_weight: Tensor | None) -> Tensor:
        """The LSTM's last state after each node's messages, or 0 if none come."""
        if edge_weight is not None:
            check_rows("edge_weight", edge_weight, graph.num_edges(), "edges")
        if graph.num_edges() == 0:
            return src.new_zeros(graph.num_dst_nodes(), self._in_src_feats)
        graph = graph.local_var()
        graph.srcdata["h"] = src
        message = fn.copy_u("h", "m")
        if edge_weight is not None:
            graph.edata["w"] = in_dtype_of(src, edge_weight, "edge_weight")
            message = fn.u_mul_e("h", "w", "m")
        graph.update_all(message, self._lstm_reducer)
        return graph.dstdata["neigh"]

    def _lstm_reducer(self, nodes: NodeBatch) -> dict[str, Tensor]:
        """Subclasses that were written for DGL override it by this name."""
        return {"neigh": self.lstm(nodes.mailbox["m"])[0][:, -1]}

    def extra_repr(self) -> str:
        return f"aggregator_type={self._aggre_type!r}"
