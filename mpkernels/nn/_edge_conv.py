"""The convolution of dynamic graph CNNs, by Wang and others."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._backends.contraction import computed_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.nn._checks import check_input
from mpkernels.nn._features import Features, split_features
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import NeedsInEdges, is_unmodified


class EdgeConv(NeedsInEdges):
    """``out[v] = max over u→v of bn(theta(feat[v] - feat[u]) + phi(feat[v]))``.

    Args:
        in_feat: The width of the input.
        out_feat: The width of the output.
        batch_norm: Whether to normalise the messages, over all edges.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
    """

    def __init__(
        self,
        in_feat: int,
        out_feat: int,
        batch_norm: bool = False,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        check_sizes(in_feat=in_feat, out_feat=out_feat)
        self.batch_norm = batch_norm
        self._allow_zero_in_degree = allow_zero_in_degree
        self.theta = nn.Linear(in_feat, out_feat)
        self.phi = nn.Linear(in_feat, out_feat)
        if batch_norm:
            self.bn = nn.BatchNorm1d(out_feat)

    def forward(self, g: DGLGraph, feat: Features) -> Tensor:
        """Maps ``[sources, in_feat]`` to ``[destinations, out_feat]``.

        A pair has the sources' features and the destinations', of one width.
        """
        src, dst = split_features(g, feat)
        check_input(src, self.theta)
        check_input(dst, self.phi)
        self._check_in_degrees(g)
        if not self._is_affine(src):
            messages = ops.e_add_v(g, self.theta(ops.v_sub_u(g, dst, src)), self.phi(dst))
            return ops.copy_e_max(g, self.bn(messages) if self.batch_norm else messages)

        # A message is sent[u] + own[v], so own[v] can be added after the maximum.
        sent = F.linear(src, -self.theta.weight)
        own = self.phi(dst) + (self.theta(dst) if dst is not src else self.theta.bias - sent)
        if self.batch_norm:
            sent, own = self._normalised(g, sent, own)
        if self._allow_zero_in_degree:
            own = own.masked_fill((g.in_degrees() == 0).view(-1, *[1] * (own.dim() - 1)), 0)
        return ops.copy_u_max(g, sent) + own

    def _is_affine(self, src: Tensor) -> bool:
        """Whether ``theta`` and ``bn`` are known to be affine, so that a message splits in two."""
        if not is_unmodified(self.theta, nn.Linear) or self.theta.bias is None:
            return False
        return not self.batch_norm or (
            is_unmodified(self.bn, nn.BatchNorm1d) and self.bn.affine and src.dim() == 2
        )

    def _normalised(self, g: DGLGraph, sent: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """Two terms that add up to ``bn(sent[u] + own[v])``."""
        bn, mean, variance = self.bn, self.bn.running_mean, self.bn.running_var
        if g.num_edges() == 0:
            return sent, own
        if bn.training or mean is None or variance is None:
            mean, variance = _moments(g, sent, own)
            if bn.training and bn.track_running_stats:
                _update_running_stats(bn, mean, variance, g.num_edges())
        scale = bn.weight * (variance + bn.eps).rsqrt()
        scale, shift = scale.to(own.dtype), (bn.bias - mean * scale).to(own.dtype)
        return sent * scale, shift.addcmul(own, scale)


def _moments(g: DGLGraph, sent: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of ``sent[u] + own[v]`` over the edges, from sums over nodes."""
    edges, dtype = g.num_edges(), computed_type(sent.dtype)
    if edges == 1:
        raise DGLError("batch_norm needs more than one edge to take its statistics from")
    degrees = g._adjacency.degrees("u"), g._adjacency.degrees("v")
    src_weight, dst_weight = (d.to(dtype)[:, None] / edges for d in degrees)
    sent_mean, own_mean = (src_weight * sent).sum(0), (dst_weight * own).sum(0)
    sent, own = sent - sent_mean, own - own_mean
    crossed = own * (dst_weight * own).add(ops.copy_u_sum(g, sent), alpha=2 / edges)
    variance = (src_weight * sent.square()).sum(0) + crossed.sum(0)
    return sent_mean + own_mean, variance.clamp(min=0)


@torch.no_grad()
def _update_running_stats(bn: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int) -> None:
    """Updates the running statistics as a call of ``bn`` on ``count`` rows would."""
    batches = bn.get_buffer("num_batches_tracked").add_(1)
    rate = 1 / int(batches) if bn.momentum is None else bn.momentum
    for name, value in (("running_mean", mean), ("running_var", variance * (count / (count - 1)))):
        running = bn.get_buffer(name)
        running.lerp_(value.to(running.dtype), rate)
