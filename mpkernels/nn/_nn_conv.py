"""The edge-conditioned convolution of Gilmer and others."""

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.nn._checks import check_input, check_matrix, check_rows, check_width
from mpkernels.nn._features import Features, source_features, split_features
from mpkernels.nn._options import check_sizes, width_pair
from mpkernels.nn._shared import Transform, is_unmodified, reduce_neighbours, zero_biases


class NNConv(nn.Module):
    """MPNN: ``out[v] = bias + mean over e = u→v of feat[u] @ edge_func(efeat[e])``.

    Args:
        in_feats: The width of the input, or the sources' and the destinations' widths.
        out_feats: The width of the output.
        edge_func: Gives each edge's matrix, as ``in_feats * out_feats`` numbers.
        aggregator_type: ``"mean"``, or ``"sum"`` or ``"max"`` in its place. The maximum is of
            each term of the product, before the terms are added.
        residual: Whether to add the input, projected if its width is not ``out_feats``.
        bias: Whether to learn a bias.
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        edge_func: Transform,
        aggregator_type: str = "mean",
        residual: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_choice("aggregator_type", aggregator_type, ("sum", "mean", "max"))
        check_sizes(out_feats=out_feats)
        src_feats, dst_feats = width_pair(in_feats)
        self._in_src_feats, self._in_dst_feats = src_feats, dst_feats
        self._out_feats = int(out_feats)
        self._aggre_type = aggregator_type
        self.edge_func = edge_func
        self.res_fc: nn.Module | None = None
        if residual:
            projected = dst_feats != out_feats
            self.res_fc = nn.Linear(dst_feats, out_feats, False) if projected else nn.Identity()
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a Glorot-normal residual and zeroes the bias. ``edge_func`` stays as it is."""
        zero_biases(self)
        if isinstance(self.res_fc, nn.Linear):
            nn.init.xavier_normal_(self.res_fc.weight, nn.init.calculate_gain("relu"))

    def forward(self, graph: DGLGraph, feat: Features, efeat: Tensor) -> Tensor:
        """Maps ``[sources, in_feats]`` to ``[destinations, out_feats]``.

        ``efeat`` has a row for each edge, as ``edge_func`` takes it.
        """
        src = source_features(graph, feat)
        check_matrix("feat", src, self._in_src_feats)
        check_rows("efeat", efeat, graph.num_edges(), "edges")
        out = self._aggregate(graph, src, efeat)
        if self.res_fc is not None:
            dst = split_features(graph, feat)[1]
            check_width(dst, self._in_dst_feats)
            out = out + self.res_fc(dst)
        return out if self.bias is None else out + self.bias

    def _aggregate(self, graph: DGLGraph, src: Tensor, efeat: Tensor) -> Tensor:
        shape, edges = (self._in_src_feats, self._out_feats), graph.num_edges()
        func = self.edge_func
        *first, last = func if is_unmodified(func, nn.Sequential) and len(func) else [func]
        check_input(efeat, func, "efeat")
        for step in first:
            efeat = step(efeat)
        if is_unmodified(last, nn.Linear) and self._projects_last(graph, last, efeat):
            return self._project_last(graph, src, efeat, last)
        matrices = last(efeat)
        if matrices.numel() != edges * shape[0] * shape[1]:
            raise DGLError(
                f"edge_func must give {shape[0]} * {shape[1]} numbers for each of the {edges} "
                f"edges, but gave shape {tuple(matrices.shape)}"
            )
        return self._reduce(graph, src[:, :, None], matrices.reshape(edges, *shape)).sum(1)

    def _projects_last(self, graph: DGLGraph, last: nn.Linear, hidden: Tensor) -> bool:
        """Whether ``last`` can be applied after the sum over edges, and is cheaper there."""
        nodes, edges = graph.num_dst_nodes(), graph.num_edges()
        return (
            self._aggre_type != "max"
            and last.weight.shape == (self._in_src_feats * self._out_feats, *hidden.shape[1:])
            and nodes < edges
            and nodes * last.in_features <= 2 * edges * self._out_feats
        )

    def _project_last(
        self, graph: DGLGraph, src: Tensor, hidden: Tensor, last: nn.Linear
    ) -> Tensor:
        """A message is linear in ``src[u] ⊗ hidden[e]``, so no edge's matrix need be formed."""
        shape = (self._in_src_feats, self._out_feats)
        weight = last.weight.unflatten(0, shape).permute(2, 0, 1).flatten(0, 1)
        out = self._reduce(graph, src[:, None], hidden[:, :, None]).flatten(1) @ weight
        if last.bias is None:
            return out
        return out + self._reduce(graph, src, None) @ last.bias.view(shape)

    def _reduce(self, graph: DGLGraph, src: Tensor, factors: Tensor | None) -> Tensor:
        return reduce_neighbours(graph._adjacency, self._aggre_type, src, factors, "efeat")

    def extra_repr(self) -> str:
        return f"aggregator_type={self._aggre_type!r}"
