"""The deep graph convolution of Chen and others."""

import math

import torch
from torch import Tensor, nn

from mpkernels._arguments import as_real
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.nn._checks import check_dims, check_matrix, check_node_features, check_rows
from mpkernels.nn._hops import Hops
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import NeedsInEdges, Transform, finish, zero_biases


class GCN2Conv(NeedsInEdges):
    """GCNII: ``out = activation(bias + (1 - beta) h + beta h @ weight1)``.

    Here ``h = (1 - alpha) Â feat + alpha feat_0``, with ``Â = D^-½ A D^-½``, and
    ``beta = log(lambda_ / layer + 1)``.

    Args:
        in_feats: The width of the input and of the output.
        layer: This layer's place in the network, from 1.
        alpha: The weight of the initial features.
        lambda_: The larger it is, the more slowly the weights' part fades with depth.
        project_initial_features: Whether ``weight1`` multiplies all of ``h``. If not, the term of
            ``feat_0`` has its own ``weight2``.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
        bias: Whether to learn a bias.
        activation: Applied last.
    """

    def __init__(
        self,
        in_feats: int,
        layer: int,
        alpha: float = 0.1,
        lambda_: float = 1,
        project_initial_features: bool = True,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
        activation: Transform | None = None,
    ) -> None:
        super().__init__()
        check_sizes(1, in_feats=in_feats, layer=layer)
        if not as_real(lambda_, "lambda_") >= 0:
            raise DGLError(f"lambda_ must be at least 0, but got {lambda_}")
        self._in_feats, self._activation = in_feats, activation
        self._allow_zero_in_degree = allow_zero_in_degree
        self.alpha, self.beta = as_real(alpha, "alpha"), math.log1p(lambda_ / layer)
        shape = in_feats, in_feats
        self.weight1 = nn.Parameter(torch.empty(shape))
        self.weight2 = None if project_initial_features else nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(in_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws standard normal weights and zeroes the bias."""
        for weight in (self.weight1, self.weight2):
            if weight is not None:
                nn.init.normal_(weight)
        zero_biases(self)

    def forward(
        self, graph: DGLGraph, feat: Tensor, feat_0: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Maps ``[nodes, in_feats]`` to the same shape. ``A`` holds ``edge_weight``.

        ``feat_0`` is the input of the first such layer. Rows beyond the nodes' are ignored.
        """
        check_node_features(graph, feat)
        check_matrix("feat", feat, self._in_feats)
        check_dims("feat_0", feat_0, "nodes", self._in_feats)
        initial = feat_0[: feat.shape[0]]
        check_rows("feat_0", initial, feat.shape[0], "nodes")
        self._check_in_degrees(graph)
        hops, alpha, beta = Hops(graph, edge_weight), self.alpha, self.beta
        smoothed = hops.unscale(hops.hop(hops.scale(feat)))
        h = ((1 - alpha) * smoothed).add(initial, alpha=alpha)
        if self.weight2 is None:
            out = h.addmm(h, self.weight1, beta=1 - beta, alpha=beta)
        else:
            out = h.addmm(smoothed, self.weight1, beta=1 - beta, alpha=beta * (1 - alpha))
            out = out.addmm(initial, self.weight2, alpha=beta * alpha)
        return finish(out if self.bias is None else out + self.bias, self._activation)

    def extra_repr(self) -> str:
        return f"{self._in_feats}, alpha={self.alpha}, beta={self.beta}"
