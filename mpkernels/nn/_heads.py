"""What the attention layers have in common: both ends' features, projected into heads."""

from typing import Any

from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._checks import check_width
from mpkernels.nn._options import check_sizes, width_pair
from mpkernels.nn._shared import (
    Features,
    NeedsInEdges,
    Transform,
    destination_rows,
    is_plain,
    split_features,
)


class AttentionLayer(NeedsInEdges):
    """Has one projection ``fc``, or the two ``fc_src`` and ``fc_dst``."""

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        num_heads: int,
        allow_zero_in_degree: bool,
    ) -> None:
        super().__init__()
        check_sizes(1, out_feats=out_feats, num_heads=num_heads)
        self._in_src_feats, self._in_dst_feats = width_pair(in_feats)
        self._num_heads, self._out_feats = num_heads, out_feats
        self._allow_zero_in_degree = allow_zero_in_degree

    def _add_projections(self, separate: bool) -> None:
        width = self._num_heads * self._out_feats
        if separate:
            self.fc_src = nn.Linear(self._in_src_feats, width, bias=False)
            self.fc_dst = nn.Linear(self._in_dst_feats, width, bias=False)
        else:
            self.fc = nn.Linear(self._in_src_feats, width, bias=False)

    def _residual(self, bias: bool) -> nn.Module:
        width = self._num_heads * self._out_feats
        if self._in_dst_feats == width:
            return nn.Identity()
        return nn.Linear(self._in_dst_feats, width, bias=bias)

    @staticmethod
    def _draw(*parts: nn.Module | Tensor | None) -> None:
        """Glorot-normal values for parameters and the weights of projections; zeros for biases."""
        for part in parts:
            if isinstance(part, nn.Linear) and part.bias is not None:
                nn.init.zeros_(part.bias)
            if isinstance(part, nn.Linear | Tensor):
                weight = part if isinstance(part, Tensor) else part.weight
                nn.init.xavier_normal_(weight, nn.init.calculate_gain("relu"))

    def _project(
        self, graph: DGLGraph, feat: Features, drop: Transform | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The destinations' input after ``drop``, and the sources' and destinations' heads."""
        src, dst = split_features(graph, feat)
        check_width(src, self._in_src_feats)
        check_width(dst, self._in_dst_feats)
        self._check_in_degrees(graph)
        if drop is not None:
            src = drop(src)
            dst = drop(dst) if isinstance(feat, tuple) else destination_rows(graph, src)
        fc_src, fc_dst = (self.fc, self.fc) if hasattr(self, "fc") else (self.fc_src, self.fc_dst)
        z_src = self._heads(fc_src(src))
        if isinstance(feat, tuple) or fc_dst is not fc_src:
            return dst, z_src, self._heads(fc_dst(dst))
        return dst, z_src, destination_rows(graph, z_src)

    def _heads(self, flat: Tensor) -> Tensor:
        return flat.unflatten(-1, (self._num_heads, self._out_feats))

    @staticmethod
    def _unflatten(
        result: Tensor | tuple[Tensor, Tensor], like: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The kernels take the dimensions between rows and heads as further heads."""
        out, attention = result if isinstance(result, tuple) else (result, None)
        heads = like.shape[1:-1]
        return out.unflatten(1, heads), None if attention is None else attention.unflatten(1, heads)


def fused_settings(activation: nn.Module, drop: nn.Module) -> dict[str, Any] | None:
    """The two modules as a fused op's keywords, unless a user has replaced or hooked one."""
    if not is_plain(activation, nn.LeakyReLU):
        return None
    if is_plain(drop, nn.Dropout):
        rate = drop.p if drop.training else 0.0
    elif is_plain(drop, nn.Identity):
        rate = 0.0
    else:
        return None
    return {"negative_slope": activation.negative_slope, "dropout": rate}


def attend_unfused(
    graph: DGLGraph, scores: Tensor, z: Tensor, drop: Transform, edge_weight: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The result and the attention, from scores of shape ``[edges, ..., heads, 1]``."""
    attention = drop(ops.edge_softmax(graph, scores))
    if edge_weight is not None:
        attention = attention * edge_weight.reshape(-1, *[1] * (attention.dim() - 1))
    # The backward pass needs the attention as it is, so the caller gets a copy.
    return ops.u_mul_e_sum(graph, z, attention), attention.clone()
