"""Graph attention with a scaled dot product as its score."""

from torch import Tensor

from mpkernels._backends.attention import Inputs
from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._attention import AttentionLayer, fused
from mpkernels.nn._features import Features
from mpkernels.ops._attention import dot_attention


class DotGatConv(AttentionLayer):
    """For each head, ``out[v] = sum over u→v of a(u, v) * z[u]``, with ``z = fc(feat)``.

    The attention ``a`` is the softmax of ``z[u] · z[v] / sqrt(out_feats)`` over the edges that
    enter ``v``.

    Args:
        in_feats: The width of the input. A pair of widths gives the sources and the destinations
            a projection each, ``fc_src`` and ``fc_dst``.
        out_feats: The width of one head's output.
        num_heads: How many heads attend independently.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        num_heads: int,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        self._add_projections(separate=isinstance(in_feats, tuple))

    def forward(
        self, graph: DGLGraph, feat: Features, get_attention: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Maps ``[sources, ..., in_feats]`` to ``[destinations, ..., num_heads, out_feats]``.

        ``get_attention`` returns the attention too, shaped ``[edges, ..., num_heads, 1]``.
        """
        _, z_src, z_dst = self._project(graph, feat)
        inputs = Inputs(z_dst, z_src, z_src, None, None, None)
        out, attention = fused(dot_attention, graph, inputs, get_attention)
        out = out.clone()  # The op saved its result for backward, and the caller may edit this.
        return out if attention is None else (out, attention)
