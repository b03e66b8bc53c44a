"""Readouts as layers: one row for each graph of a batch."""

from torch import Tensor, nn

from mpkernels._graphs.graph import DGLGraph, checked_graph
from mpkernels._graphs.readout import readout_nodes
from mpkernels.nn._checks import check_rows


class _Pooling(nn.Module):
    _reducer: str

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        """Maps ``[nodes, ...]`` to ``[batch_size, ...]``. A graph with no nodes gives 0."""
        check_rows("feat", feat, checked_graph(graph).num_nodes(), "nodes")
        graph = graph.local_var()  # local_scope would show the field to other threads
        graph.ndata["feat"] = feat
        return readout_nodes(graph, "feat", op=self._reducer)


class SumPooling(_Pooling):
    """The sum of each graph's node features."""

    _reducer = "sum"


class AvgPooling(_Pooling):
    """The mean of each graph's node features."""

    _reducer = "mean"


class MaxPooling(_Pooling):
    """The elementwise maximum of each graph's node features."""

    _reducer = "max"
