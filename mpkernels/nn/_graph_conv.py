"""The graph convolution of Kipf and Welling."""

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.nn._checks import check_dense_or_sparse, check_width
from mpkernels.nn._features import Features, source_features
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import (
    NeedsInEdges,
    Transform,
    degree_scale,
    finish,
    reduce_neighbours,
    zero_biases,
)

# For each norm, the powers of the source's out-degree and of the destination's in-degree.
_POWERS = {"both": (-0.5, -0.5), "left": (-1.0, 0.0), "right": (0.0, -1.0), "none": (0.0, 0.0)}


class GraphConv(NeedsInEdges):
    """GCN: ``out[v] = activation(bias + sum over u→v of feat[u] @ weight / c(u, v))``.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        norm: Chooses ``c``. It is the out-degree of ``u`` for ``"left"``, the in-degree of ``v``
            for ``"right"``, the root of their product for ``"both"``, and 1 for ``"none"``.
        weight: Whether the layer owns a weight. If not, each call may bring one.
        bias: Whether to learn a bias.
        activation: Applied last.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        norm: str = "both",
        weight: bool = True,
        bias: bool = True,
        activation: Transform | None = None,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        check_choice("norm", norm, tuple(_POWERS))
        if weight or bias:
            check_sizes(in_feats=in_feats, out_feats=out_feats)
        self._in_feats, self._out_feats, self._norm = in_feats, out_feats, norm
        self._allow_zero_in_degree = allow_zero_in_degree
        self._activation = activation
        self.weight = nn.Parameter(torch.empty(in_feats, out_feats)) if weight else None
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a Glorot-uniform weight and zeroes the bias."""
        if self.weight is not None:
            nn.init.xavier_uniform_(self.weight)
        zero_biases(self)

    def forward(
        self,
        graph: DGLGraph,
        feat: Features,
        weight: Tensor | None = None,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        """Maps ``[sources, ..., in_feats]`` to ``[destinations, ..., out_feats]``.

        ``edge_weight`` scales each message. The degrees in ``c`` still count edges.
        """
        src = source_features(graph, feat)
        if weight is None:
            weight = self.weight
        elif self.weight is not None:
            raise DGLError(
                "a weight was passed to a layer that owns one: build it with weight=False"
            )
        if weight is not None:
            check_dense_or_sparse("weight", weight)
            if not weight.dim():
                raise DGLError("weight must be a matrix, but is a single number")
            check_width(src, weight.shape[-2] if weight.dim() > 1 else weight.shape[0])
        self._check_in_degrees(graph)

        # The weight is applied before or after the sum, whichever makes the summed rows narrower.
        project_first = self._in_feats > self._out_feats
        src_power, dst_power = _POWERS[self._norm]
        if weight is not None and project_first:
            src = src @ weight
        if src_power:
            src = src * degree_scale(graph.out_degrees(), src_power, src)
        out = reduce_neighbours(graph._adjacency, "sum", src, edge_weight)
        if dst_power:
            scale = degree_scale(graph.in_degrees(), dst_power, out)
            out = out.mul_(scale) if out.is_floating_point() else out * scale
        bias: Tensor | None = self.bias
        if weight is not None and not project_first:
            if weight.dim() == 2:  # Adding the bias inside the product saves a pass over memory.
                out, bias = nn.functional.linear(out, weight.T, bias), None
            else:
                out = out @ weight
        if bias is not None:
            out = out + bias
        return finish(out, self._activation)

    def extra_repr(self) -> str:
        return f"{self._in_feats}, {self._out_feats}, norm={self._norm!r}"
