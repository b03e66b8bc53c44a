"""The base class of the attention layers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mpkernels._arguments import as_real
from mpkernels._backends.attention import Inputs
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._primitives.unfused_attention import unfused_attention
from mpkernels.nn._checks import check_rows, check_width
from mpkernels.nn._features import Features, destination_rows, split_features
from mpkernels.nn._options import check_sizes, checked_dropout, width_pair
from mpkernels.nn._shared import NeedsInEdges, Transform, in_dtype_of, is_unmodified


class AttentionLayer(NeedsInEdges):
    """Projects both ends of the edges into heads, by ``fc`` or by ``fc_src`` and ``fc_dst``."""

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

    def _add_gat_modules(
        self, feat_drop: float, attn_drop: float, negative_slope: float, residual: bool, bias: bool
    ) -> None:
        self.feat_drop = checked_dropout(feat_drop, "feat_drop")
        self.attn_drop = checked_dropout(attn_drop, "attn_drop")
        self.leaky_relu = nn.LeakyReLU(as_real(negative_slope, "negative_slope"))
        given, width = self._in_dst_feats, self._num_heads * self._out_feats
        self.res_fc: nn.Module | None = None
        if residual:
            self.res_fc = nn.Identity() if given == width else nn.Linear(given, width, bias=bias)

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
        # In a layer that DGL 0.5 pickled, the residual may be one head wide and broadcast.
        return flat.unflatten(-1, (-1, self._out_feats))

    def _attend(
        self, op: Callable[..., Any], graph: DGLGraph, inputs: Inputs, get_attention: bool
    ) -> tuple[Tensor, Tensor | None]:
        """GAT's or GATv2's fused ``op``, unless a user has replaced or hooked a submodule."""
        activation, drop = self.leaky_relu, self.attn_drop
        has_rate = is_unmodified(drop, nn.Dropout)
        can_fuse_dropout = has_rate or is_unmodified(drop, nn.Identity)
        if can_fuse_dropout and is_unmodified(activation, nn.LeakyReLU):
            rate = drop.p if has_rate and drop.training else 0.0
            options = {"negative_slope": activation.negative_slope, "dropout": rate}
            return fused(op, graph, inputs, get_attention, **options)
        if inputs.weight is not None:
            inputs = inputs._replace(weight=inputs.weight.reshape(-1, *[1] * (inputs.v.dim() - 2)))
        out, attention = unfused_attention(graph._adjacency, "add", inputs, activation, drop)
        # The backward pass needs the attention as it is, so the caller gets a copy.
        return out, attention.clone() if get_attention else None


def fused(
    op: Callable[..., Any], graph: DGLGraph, inputs: Inputs, get_attention: bool, **options: Any
) -> tuple[Tensor, Tensor | None]:
    """Calls a fused op, for which the dimensions between the rows and the heads are more heads."""
    q, k, v, vector, _, weight = inputs
    heads, values = v.shape[1:-1], v.flatten(1, -2)
    if vector is not None:
        options["attn"] = vector.expand(v.shape[1:]).flatten(0, -2)
    if weight is not None:
        options["edge_weight"] = weight.flatten()
    keys = values if k is v else k.flatten(1, -2)
    result = op(graph, q.flatten(1, -2), keys, values, get_attention=get_attention, **options)
    if get_attention:
        return result[0].unflatten(1, heads), result[1].unflatten(1, heads)
    return result.unflatten(1, heads), None


def score_terms(z: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """``(z * vector).sum(-1, keepdim=True)`` for each vector, with no temporary as large as z."""
    diagonal = torch.eye(z.shape[-2], dtype=vectors[0].dtype, device=z.device).unsqueeze(2)
    matrix = torch.cat([diagonal * vector for vector in vectors]).flatten(1)
    products = nn.functional.linear(z.flatten(-2), matrix)
    return products.unflatten(-1, (len(vectors), -1, 1)).unbind(-3)


def one_for_each_edge(graph: DGLGraph, edge_weight: Tensor, like: Tensor) -> Tensor:
    check_rows("edge_weight", edge_weight, graph.num_edges(), "edges")
    if any(size != 1 for size in edge_weight.shape[1:]):
        raise DGLError(
            f"edge_weight needs one number an edge, but has shape {tuple(edge_weight.shape)}"
        )
    return in_dtype_of(like, edge_weight, "edge_weight")
