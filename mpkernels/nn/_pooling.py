"""Readouts as layers: one row for each graph of a batch."""

import torch
from torch import Tensor, nn

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._passing.readout import topk_nodes
from mpkernels._primitives.compute import compute
from mpkernels._primitives.softmax import softmax
from mpkernels.nn._checks import check_input, check_rows, check_shape, check_width
from mpkernels.nn._options import check_room_for_modules, check_sizes
from mpkernels.nn._shared import Transform


def _members(graph: DGLGraph, feat: Tensor) -> Adjacency:
    """An edge from each node to its member of the batch. ``feat`` is a field on those edges."""
    rows = checked_graph(graph)._node_table(None).rows
    check_rows("feat", feat, rows.total, "nodes")
    return rows.adjacency


def _weighted_sum(members: Adjacency, feat: Tensor, weights: Tensor) -> Tensor:
    return compute(members, "mul", "sum", ("e", feat, "feat"), ("e", weights, "weights"))


class _Pooling(nn.Module):
    _reducer: str

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Maps ``[nodes, ...]`` to ``[batch_size, ...]``. A graph with no nodes gives 0."""
        return compute(_members(graph, feat), "copy", self._reducer, ("e", feat, "feat"))


class SumPooling(_Pooling):
    """The sum of each graph's node features."""

    _reducer = "sum"


class AvgPooling(_Pooling):
    """The mean of each graph's node features."""

    _reducer = "mean"


class MaxPooling(_Pooling):
    """The elementwise maximum of each graph's node features."""

    _reducer = "max"


class SortPooling(nn.Module):
    """Sorts each node's features, and concatenates each graph's top ``k`` rows by last column."""

    def __init__(self, k: int) -> None:
        super().__init__()
        check_sizes(k=k)
        self.k = k

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Maps ``[nodes, width]`` to ``[batch_size, k * width]``. Zeros pad a small graph."""
        rows = checked_graph(graph)._node_table(None).rows
        check_shape("feat", feat, rows.total, "nodes")
        if not feat.shape[1]:
            raise DGLError(f"feat needs a column to sort by, but has shape {tuple(feat.shape)}")
        graph = graph.local_var()  # local_scope would show the field to other threads
        # A sorted row ends in its maximum, so only the chosen rows need sorting.
        graph.ndata["last"] = feat.detach().amax(-1, keepdim=True)
        top = topk_nodes(graph, "last", self.k, sortby=0)[1]
        chosen = rows.offsets[:-1, None] + top
        padded = nn.functional.pad(feat, (0, 0, 0, 1))
        return padded[chosen.where(chosen < rows.offsets[1:, None], -1)].sort()[0].flatten(1)


class WeightAndSum(nn.Module):
    """The sum of each graph's node features, each row times a learned gate between 0 and 1."""

    def __init__(self, in_feats: int) -> None:
        super().__init__()
        check_sizes(in_feats=in_feats)
        self.in_feats = in_feats
        self.atom_weighting = nn.Sequential(nn.Linear(in_feats, 1), nn.Sigmoid())

    def forward(self, g: DGLGraph, feats: Tensor) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[batch_size, in_feats]``."""
        members = _members(g, feats)
        check_width(feats, self.in_feats, "feats")
        return _weighted_sum(members, feats, self.atom_weighting(feats))


class GlobalAttentionPooling(nn.Module):
    """The sum of ``feat_nn(feat)`` over each graph, weighted by a softmax of ``gate_nn(feat)``.

    Args:
        gate_nn: Gives one score for each node.
        feat_nn: Gives the rows to sum. Without it they are the features themselves.
    """

    def __init__(self, gate_nn: Transform, feat_nn: Transform | None = None) -> None:
        super().__init__()
        self.gate_nn, self.feat_nn = gate_nn, feat_nn

    def forward(
        self, graph: DGLGraph, feat: Tensor, get_attention: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Gives a row for each graph, and with ``get_attention`` the weights, ``[nodes, 1]``."""
        members = _members(graph, feat)
        check_input(feat, self.gate_nn)
        check_input(feat, self.feat_nn)
        scores = self.gate_nn(feat)
        if scores.shape[-1] != 1:
            raise DGLError(f"gate_nn must give one score a node, but gave {tuple(scores.shape)}")
        attention = softmax(members, scores)
        values = feat if self.feat_nn is None else self.feat_nn(feat)
        out = _weighted_sum(members, values, attention)
        # The backward pass needs the attention as it is, so the caller gets a copy.
        return (out, attention.clone()) if get_attention else out


class Set2Set(nn.Module):
    """The readout of Vinyals and others: an LSTM attends to each graph's nodes several times.

    Args:
        input_dim: The width of the input. The output is twice as wide.
        n_iters: How often it attends.
        n_layers: The depth of the LSTM.
    """

    def __init__(self, input_dim: int, n_iters: int, n_layers: int) -> None:
        super().__init__()
        check_sizes(n_iters=n_iters)
        check_sizes(1, input_dim=input_dim, n_layers=n_layers)
        check_room_for_modules("n_layers", n_layers, 8 * int(input_dim) ** 2)  # 2 matrices a gate
        self.input_dim, self.output_dim = input_dim, 2 * input_dim
        self.n_iters, self.n_layers = n_iters, n_layers
        self.lstm = nn.LSTM(int(self.output_dim), int(input_dim), int(n_layers))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Gives the LSTM torch's default weights."""
        self.lstm.reset_parameters()

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Gives each graph's last query, concatenated with the attention's result for it."""
        members = _members(graph, feat)
        check_shape("feat", feat, members.num_edges, "nodes", self.input_dim)
        out, state = feat.new_zeros(members.num_dst, self.output_dim), None
        for _ in range(self.n_iters):
            (query,), state = self.lstm(out[None], state)
            scores = compute(members, "dot", None, ("e", feat, "feat"), ("v", query, "query"))
            out = torch.cat([query, _weighted_sum(members, feat, softmax(members, scores))], 1)
        return out

    def extra_repr(self) -> str:
        return f"n_iters={self.n_iters}"
