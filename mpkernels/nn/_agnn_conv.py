"""The attention layer of Thekumparampil and others."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._arguments import as_real
from mpkernels._backends.attention import Inputs
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._tensors import check_dense
from mpkernels.nn._attention import fused
from mpkernels.nn._checks import check_width
from mpkernels.nn._features import Features, destination_rows, split_features
from mpkernels.nn._shared import NeedsInEdges


class AGNNConv(NeedsInEdges):
    """AGNN: ``out[v] = sum over u→v of a(u, v) * feat[u]``.

    The attention ``a`` is the softmax of ``beta * cos(feat[u], feat[v])`` over the edges that
    enter ``v``.

    Args:
        init_beta: The first value of ``beta``.
        learn_beta: Whether ``beta`` is a parameter, or a buffer.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
    """

    def __init__(
        self, init_beta: float = 1.0, learn_beta: bool = True, allow_zero_in_degree: bool = False
    ) -> None:
        super().__init__()
        self._allow_zero_in_degree = allow_zero_in_degree
        beta = torch.tensor([as_real(init_beta, "init_beta")])
        self.beta = nn.Parameter(beta) if learn_beta else nn.Buffer(beta)

    def forward(self, graph: DGLGraph, feat: Features) -> Tensor:
        """Maps ``[sources, ..., width]`` to ``[destinations, ..., width]``."""
        src, dst = split_features(graph, feat)
        for rows in (src, dst):
            check_dense(rows, "feat")
            if rows.dim() < 2 or not rows.is_floating_point():
                raise DGLError(
                    f"feat needs rows of floats, but is {rows.dtype} of shape {tuple(rows.shape)}"
                )
        check_width(dst, src.shape[-1])
        self._check_in_degrees(graph)
        k = F.normalize(src, dim=-1)
        q = F.normalize(dst, dim=-1) if isinstance(feat, tuple) else destination_rows(graph, k)
        q, k, v = (rows.unsqueeze(-2) for rows in (q * self.beta, k, src))
        out = fused(ops.dot_attention, graph, Inputs(q, k, v, None, None, None), False, scale=1)[0]
        # The op saved its result for backward, and the caller may edit this one.
        return out.squeeze(-2).clone()
