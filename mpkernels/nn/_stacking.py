"""Ways to combine several layers."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels.nn._checks import check_dense_or_sparse, check_matrix
from mpkernels.nn._options import check_sizes


class Sequential(nn.Sequential):
    """Calls each layer with a graph and with the outputs of the layer before it."""

    def forward(self, graph: DGLGraph | Sequence[DGLGraph], *feats: Any) -> Any:
        """``graph`` is one for all layers, or a list with one for each."""
        is_list = isinstance(graph, list | tuple)
        graphs: Any = graph if is_list else [checked_graph(cast(DGLGraph, graph))] * len(self)
        if len(graphs) != len(self):
            raise DGLError(f"there are {len(self)} layers, but a list of {len(graphs)} graphs")
        out = feats
        for layer, own_graph in zip(self, graphs, strict=True):
            out = layer(own_graph, *out) if isinstance(out, tuple) else layer(own_graph, out)
        return out


class JumpingKnowledge(nn.Module):
    """Combines the outputs of a network's layers, as Xu and others do.

    Args:
        mode: ``"cat"`` joins them, ``"max"`` takes their maximum, and ``"lstm"`` their mean,
            weighted by the attention of a two-way LSTM.
        in_feats: For ``"lstm"``, the width of each output.
        num_layers: For ``"lstm"``, the number of outputs.
    """

    def __init__(
        self, mode: str = "cat", in_feats: int | None = None, num_layers: int | None = None
    ) -> None:
        super().__init__()
        check_choice("mode", mode, ("cat", "max", "lstm"))
        self.mode = mode
        if mode == "lstm":
            if in_feats is None or num_layers is None:
                raise DGLError("the mode 'lstm' needs in_feats and num_layers")
            check_sizes(1, in_feats=in_feats, num_layers=num_layers)
            hidden = max(int(num_layers) * int(in_feats) // 2, 1)
            self.lstm = nn.LSTM(int(in_feats), hidden, batch_first=True, bidirectional=True)
            self.att = nn.Linear(2 * hidden, 1)

    def reset_parameters(self) -> None:
        """Draws torch's default weights."""
        if self.mode == "lstm":
            self.lstm.reset_parameters()
            self.att.reset_parameters()

    def forward(self, feat_list: list[Tensor]) -> Tensor:
        """Maps a ``[nodes, width]`` for each layer to one tensor."""
        self._check(feat_list)
        if self.mode == "cat":
            return torch.cat(feat_list, -1)
        if self.mode == "max":
            return torch.stack(feat_list).max(0).values
        stacked = torch.stack(feat_list, 1)
        return (stacked * self.att(self.lstm(stacked)[0]).softmax(1)).sum(1)

    def _check(self, feats: list[Tensor]) -> None:
        if not (isinstance(feats, list | tuple) and feats):
            raise DGLError("feat_list must be a list of one or more tensors")
        for feat in feats:
            check_dense_or_sparse("each of feat_list", feat)
        shapes = [feat.shape[: -1 if self.mode == "cat" else None] for feat in feats]
        if any(shape != shapes[0] for shape in shapes):
            found = [tuple(feat.shape) for feat in feats]
            raise DGLError(f"the mode {self.mode!r} cannot combine the shapes {found}")
        if self.mode == "lstm":
            check_matrix("each of feat_list", feats[0], self.lstm.input_size)

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}"
