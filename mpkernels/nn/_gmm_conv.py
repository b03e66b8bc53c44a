"""The Gaussian mixture convolution of Monti and others."""

import torch
from torch import Tensor, nn

from mpkernels import function
from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._checks import check_matrix, check_rows, check_width
from mpkernels.nn._features import Features, source_features, split_features
from mpkernels.nn._options import check_sizes, width_pair
from mpkernels.nn._shared import (
    NeedsInEdges,
    in_dtype_of,
    init_glorot,
    reduce_neighbours,
    zero_biases,
)


class GMMConv(NeedsInEdges):
    """MoNet: ``out[v] = bias + sum over kernels k and e = u→v of w[e, k] * fc(feat[u])[k]``.

    The weight is a Gaussian, ``w[e, k] = exp(-|(pseudo[e] - mu[k]) * inv_sigma[k]|² / 2)``.

    Args:
        in_feats: The width of the input, or the sources' and the destinations' widths.
        out_feats: The width of the output.
        dim: The number of pseudo-coordinates.
        n_kernels: The number of Gaussians.
        aggregator_type: ``"sum"``, ``"mean"`` or ``"max"``, over the edges for each kernel.
        residual: Whether to add the input, projected if its width is not ``out_feats``.
        bias: Whether to learn a bias.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        dim: int,
        n_kernels: int,
        aggregator_type: str = "sum",
        residual: bool = False,
        bias: bool = True,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        check_choice("aggregator_type", aggregator_type, ("sum", "mean", "max"))
        check_sizes(1, out_feats=out_feats, dim=dim, n_kernels=n_kernels)
        self._in_src_feats, self._in_dst_feats = src_feats, dst_feats = width_pair(in_feats)
        self._out_feats, self._dim, self._n_kernels = out_feats, dim, n_kernels
        self._allow_zero_in_degree = allow_zero_in_degree
        self._reducer = getattr(function, aggregator_type)  # as DGL's pickles hold it
        self.mu = nn.Parameter(torch.empty(n_kernels, dim))
        self.inv_sigma = nn.Parameter(torch.empty(n_kernels, dim))
        self.fc = nn.Linear(src_feats, n_kernels * out_feats, bias=False)
        self.res_fc: nn.Module | None = None
        if residual:
            projected = dst_feats != out_feats
            self.res_fc = nn.Linear(dst_feats, out_feats, False) if projected else nn.Identity()
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and Gaussians of width 1 near 0, and zeroes the bias."""
        init_glorot(self.fc, self.res_fc)
        nn.init.normal_(self.mu, std=0.1)
        nn.init.ones_(self.inv_sigma)
        zero_biases(self)

    def forward(self, graph: DGLGraph, feat: Features, pseudo: Tensor) -> Tensor:
        """Maps ``[sources, in_feats]`` to ``[destinations, out_feats]``.

        ``pseudo`` is ``[edges, dim]``.
        """
        src = source_features(graph, feat)
        check_matrix("feat", src, self._in_src_feats)
        check_rows("pseudo", pseudo, graph.num_edges(), "edges")
        pseudo = in_dtype_of(self.mu, pseudo[:, None] if pseudo.dim() == 1 else pseudo, "pseudo")
        check_matrix("pseudo", pseudo, self._dim)
        self._check_in_degrees(graph)
        # With the edges last, torch's elementwise loops run along the longest dimension.
        offsets = (pseudo.T.contiguous() - self.mu[..., None]) * self.inv_sigma[..., None]
        weights = (offsets.square().sum(1) / -2).exp().T[..., None]
        rows = self.fc(src).unflatten(1, (self._n_kernels, self._out_feats))
        out = reduce_neighbours(graph._adjacency, self._reducer.__name__, rows, weights).sum(1)
        if self.res_fc is not None:
            dst = split_features(graph, feat)[1]
            check_width(dst, self._in_dst_feats)
            out = out + self.res_fc(dst)
        return out if self.bias is None else out + self.bias
