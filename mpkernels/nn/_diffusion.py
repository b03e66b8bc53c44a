"""Layers that are polynomials in the normalised adjacency matrix: SGC, TAGCN, ChebNet, APPNP."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._arguments import as_real
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels.nn._checks import (
    check_input,
    check_matrix,
    check_node_features,
    check_rows,
    check_width,
)
from mpkernels.nn._edge_weight_norm import normalised
from mpkernels.nn._hops import Hops, add_bias, project_concatenated, project_terms, projects_first
from mpkernels.nn._old_pickles import ChangedInDGL
from mpkernels.nn._options import check_sizes, checked_dropout
from mpkernels.nn._shared import (
    NeedsInEdges,
    Transform,
    degree_scale,
    finish,
    in_dtype_of,
    is_unmodified,
    reduce_neighbours,
    zero_biases,
)


class SGConv(NeedsInEdges):
    """SGC: ``out = fc(norm(Â^k feat))``, where ``Â = D^-½ A D^-½``.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        k: The number of hops.
        cached: Whether to keep the input of ``fc`` from the first call, for all later ones.
        bias: Whether to learn a bias.
        norm: Applied after the hops.
        allow_zero_in_degree: Whether to accept nodes that no edge enters.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int = 1,
        cached: bool = False,
        bias: bool = True,
        norm: Transform | None = None,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        check_sizes(in_feats=in_feats, out_feats=out_feats, k=k)
        self.fc = nn.Linear(in_feats, out_feats, bias)
        self._k, self._cached, self.norm = k, cached, norm
        self._cached_h: Tensor | None = None
        self._allow_zero_in_degree = allow_zero_in_degree
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a Glorot-uniform weight and zeroes the bias."""
        nn.init.xavier_uniform_(self.fc.weight)
        zero_biases(self.fc)

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``. ``A`` holds ``edge_weight``."""
        check_node_features(graph, feat)
        check_input(feat, self.fc)
        self._check_in_degrees(graph)
        if self._cached_h is not None:
            check_rows("the cached input", self._cached_h, len(feat), "nodes")
            return self.fc(self._cached_h)
        hops = Hops(graph, edge_weight)
        if not self._cached and self.norm is None and projects_first(self.fc, 1):
            return add_bias(self.fc, self._diffuse(hops, F.linear(feat, self.fc.weight)))
        feat = self._diffuse(hops, feat)
        if self.norm is not None:
            feat = self.norm(feat)
        if self._cached:
            self._cached_h = feat
        return self.fc(feat)

    def _diffuse(self, hops: Hops, rows: Tensor) -> Tensor:
        rows = hops.scale(rows)
        for _ in range(self._k):
            rows = hops.hop(rows)
        return hops.unscale(rows)


class TAGConv(nn.Module):
    """TAGCN: ``out = activation(lin([feat, Â feat, ..., Â^k feat]))``, where ``Â = D^-½ A D^-½``.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        k: The number of hops.
        bias: Whether to learn a bias.
        activation: Applied last.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int = 2,
        bias: bool = True,
        activation: Transform | None = None,
    ) -> None:
        super().__init__()
        check_sizes(in_feats=in_feats, out_feats=out_feats, k=k)
        self._in_feats, self._out_feats, self._k = in_feats, out_feats, k
        self._activation = activation
        self.lin = nn.Linear((k + 1) * in_feats, out_feats, bias)
        self._is_new = True
        self.reset_parameters()
        del self._is_new

    def reset_parameters(self) -> None:
        """Draws a Glorot-normal weight and zeroes the bias. A new layer has torch's random bias."""
        nn.init.xavier_normal_(self.lin.weight, nn.init.calculate_gain("relu"))
        if not hasattr(self, "_is_new"):
            zero_biases(self.lin)

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``. ``A`` holds ``edge_weight``."""
        check_node_features(graph, feat)
        check_width(feat, self._in_feats)
        hops = Hops(graph, edge_weight)
        if projects_first(self.lin, self._k + 1):
            *terms, total = project_terms(self.lin, feat, hops)
            for term in reversed(terms):  # Horner's rule
                total = term + hops.hop(total)
            out = add_bias(self.lin, hops.unscale(total))
        else:
            terms = [hops.scale(feat)]
            for _ in range(self._k):
                terms.append(hops.hop(terms[-1]))
            out = project_concatenated(self.lin, terms, hops)
        return finish(out, self._activation)


class ChebConv(ChangedInDGL):
    """ChebNet: ``out = activation(linear([T_0(L) feat, ..., T_(k-1)(L) feat]))``.

    ``T_i`` is a Chebyshev polynomial, and ``L = 2 (I - D^-½ A D^-½) / lambda_max - I``.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        k: The number of polynomials.
        activation: Applied last.
        bias: Whether to learn a bias.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int,
        activation: Transform | None = F.relu,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_sizes(in_feats=in_feats, out_feats=out_feats)
        check_sizes(1, k=k)
        self._in_feats, self._out_feats, self._k = in_feats, out_feats, k
        self.activation = activation
        self.linear = nn.Linear(k * in_feats, out_feats, bias)

    def forward(
        self, graph: DGLGraph, feat: Tensor, lambda_max: Tensor | Sequence[float] | None = None
    ) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``.

        ``lambda_max`` is the Laplacian's largest eigenvalue for each graph of the batch, or else 2.
        """
        check_node_features(graph, feat)
        check_matrix("feat", feat, self._in_feats)
        hops = Hops(graph)
        laplacian = _laplacian(hops, feat, lambda_max)
        if self._k > 1 and projects_first(self.linear, self._k):
            first, *terms, total = project_terms(self.linear, feat, hops)
            previous: Tensor | float = 0.0
            for term in reversed(terms):  # Clenshaw's rule
                total, previous = term.add(laplacian(total), alpha=2) - previous, total
            out = add_bias(self.linear, hops.unscale(first + laplacian(total) - previous))
        else:
            terms = [hops.scale(feat)]
            for i in range(1, self._k):
                step = laplacian(terms[-1])
                terms.append(step if i == 1 else 2 * step - terms[-2])
            out = project_concatenated(self.linear, terms, hops)
        return finish(out, self.activation)


def _laplacian(
    hops: Hops, feat: Tensor, lambda_max: Tensor | Sequence[float] | None
) -> Callable[[Tensor], Tensor]:
    if lambda_max is None:
        return lambda rows: hops.hop(rows).neg_()
    members = hops.graph._node_table(None).rows
    try:
        largest = torch.as_tensor(lambda_max, dtype=feat.dtype, device=feat.device).reshape(-1, 1)
    except (TypeError, ValueError) as error:
        raise DGLError(f"lambda_max must be numbers, but got {shown(lambda_max)}") from error
    if len(largest) != members.count:
        raise DGLError(
            f"lambda_max needs a number for each of the {members.count} graphs, "
            f"but has {len(largest)}"
        )
    scale = members.spread(2 / largest)
    return lambda rows: (rows * (scale - 1)).addcmul(hops.hop(rows), scale, value=-1)


class APPNPConv(ChangedInDGL):
    """Personalised PageRank: ``k`` times ``h = (1 - alpha) Â h + alpha feat``, from ``h = feat``.

    ``Â`` divides each edge by the root of its source's out-degree and destination's in-degree.

    Args:
        k: The number of steps.
        alpha: The teleport probability, which is the weight of the input in each step.
        edge_drop: The rate of dropout on the edges, drawn anew for each step.
    """

    def __init__(self, k: int, alpha: float, edge_drop: float = 0.0) -> None:
        super().__init__()
        check_sizes(k=k)
        self._k, self._alpha = k, alpha if isinstance(alpha, Tensor) else as_real(alpha, "alpha")
        self.edge_drop = checked_dropout(edge_drop, "edge_drop")

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, ...]`` to the same shape. ``A`` holds ``edge_weight``."""
        check_node_features(graph, feat)
        if edge_weight is None:
            # Rows stay divided by the root of their out-degree until the end.
            src = degree_scale(graph.out_degrees(), -0.5, feat)
            dst = degree_scale(graph.in_degrees(), -0.5, feat)
            drop = self.edge_drop
            keeps_all = is_unmodified(drop, nn.Dropout) and not (drop.training and drop.p)
            weight = None if keeps_all else src.new_ones(graph.num_edges())
        else:
            weight = in_dtype_of(feat, normalised(graph, edge_weight), "edge_weight")
            src = dst = weight.new_ones(())
        rows = feat * src
        teleport, scale = self._alpha * rows, (1 - self._alpha) * src * dst
        for _ in range(self._k):
            kept = None if weight is None else self.edge_drop(weight)
            rows = teleport.addcmul(reduce_neighbours(graph._adjacency, "sum", rows, kept), scale)
        return rows / src

    def extra_repr(self) -> str:
        return f"k={self._k}, alpha={self._alpha}"
