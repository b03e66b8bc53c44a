"""Layers that are polynomials in the normalised adjacency matrix: SGC, TAGCN, ChebNet, APPNP."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._errors import DGLError
from mpkernels._graphs.graph import DGLGraph
from mpkernels.nn._checks import check_fits, check_node_features, check_shape, check_width
from mpkernels.nn._edge_weight_norm import normalised
from mpkernels.nn._shared import (
    NeedsInEdges,
    Transform,
    degree_scale,
    finish,
    is_plain,
    reduce_neighbours,
)


class _Hops:
    """Products with ``D^-½ A D^-½``, where ``D`` holds the in-degrees.

    On rows scaled by ``D^-½`` that product is a plain mean. So rows ``enter`` that scale once and
    ``leave`` it once, and each ``hop`` between is one kernel.
    """

    def __init__(self, graph: DGLGraph, edge_weight: Tensor | None = None) -> None:
        self.graph = graph
        self.weight = None if edge_weight is None else normalised(graph, edge_weight)

    def enter(self, rows: Tensor) -> Tensor:
        return self._scaled(rows, -0.5)

    def hop(self, rows: Tensor) -> Tensor:
        reducer = "mean" if self.weight is None else "sum"
        return reduce_neighbours(self.graph, reducer, rows, self.weight)

    def leave(self, rows: Tensor) -> Tensor:
        return self._scaled(rows, 0.5)

    def _scaled(self, rows: Tensor, power: float) -> Tensor:
        if self.weight is not None:
            return rows
        return rows * degree_scale(self.graph.in_degrees(), power, rows)


def _narrows(linear: nn.Module, terms: int) -> bool:
    """Whether to project first, so that the edges carry the narrower side."""
    return is_plain(linear, nn.Linear) and linear.in_features > terms * linear.out_features


def _project_terms(linear: nn.Linear, feat: Tensor, hops: _Hops) -> Sequence[Tensor]:
    """``feat`` times each term's part of the weight, in one product, and ready to hop."""
    weight = torch.cat(linear.weight.split(feat.shape[-1], 1))
    return hops.enter(F.linear(feat, weight)).split(linear.out_features, -1)


def _project_joined(linear: nn.Module, terms: list[Tensor], hops: _Hops) -> Tensor:
    """``linear`` of the terms side by side. Its result is the cheaper one to rescale."""
    if is_plain(linear, nn.Linear):
        return _add_bias(linear, hops.leave(F.linear(torch.cat(terms, -1), linear.weight)))
    return linear(hops.leave(torch.cat(terms, -1)))


def _add_bias(linear: nn.Linear, out: Tensor) -> Tensor:
    return out if linear.bias is None else out + linear.bias


def _check_count(k: int, least: int) -> None:
    if k < least:
        raise DGLError(f"k must be at least {least}, but got {k}")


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
        _check_count(k, 0)
        self.fc = nn.Linear(in_feats, out_feats, bias)
        self._k, self._cached, self.norm = k, cached, norm
        self._cached_h: Tensor | None = None
        self._allow_zero_in_degree = allow_zero_in_degree
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a Glorot-uniform weight and zeroes the bias."""
        nn.init.xavier_uniform_(self.fc.weight)
        if self.fc.bias is not None:
            nn.init.zeros_(self.fc.bias)

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``. ``edge_weight`` fills ``A``."""
        check_node_features(graph, feat)
        check_fits(feat, self.fc)
        self._check_in_degrees(graph)
        if self._cached_h is not None:
            return self.fc(self._cached_h)
        hops = _Hops(graph, edge_weight)
        if not self._cached and self.norm is None and _narrows(self.fc, 1):
            return _add_bias(self.fc, self._diffuse(hops, F.linear(feat, self.fc.weight)))
        feat = self._diffuse(hops, feat)
        if self.norm is not None:
            feat = self.norm(feat)
        if self._cached:
            self._cached_h = feat
        return self.fc(feat)

    def _diffuse(self, hops: _Hops, rows: Tensor) -> Tensor:
        rows = hops.enter(rows)
        for _ in range(self._k):
            rows = hops.hop(rows)
        return hops.leave(rows)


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
        _check_count(k, 0)
        self._in_feats, self._out_feats, self._k = in_feats, out_feats, k
        self._activation = activation
        self.lin = nn.Linear((k + 1) * in_feats, out_feats, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a Glorot-normal weight."""
        nn.init.xavier_normal_(self.lin.weight, nn.init.calculate_gain("relu"))

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``. ``edge_weight`` fills ``A``."""
        check_node_features(graph, feat)
        check_width(feat, self._in_feats)
        hops = _Hops(graph, edge_weight)
        if _narrows(self.lin, self._k + 1):
            *terms, total = _project_terms(self.lin, feat, hops)
            for term in reversed(terms):  # Horner's rule
                total = term + hops.hop(total)
            out = _add_bias(self.lin, hops.leave(total))
        else:
            terms = [hops.enter(feat)]
            for _ in range(self._k):
                terms.append(hops.hop(terms[-1]))
            out = _project_joined(self.lin, terms, hops)
        return finish(out, self._activation)


class ChebConv(nn.Module):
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
        _check_count(k, 1)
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
        check_shape("feat", feat, len(feat), "nodes", self._in_feats)
        hops = _Hops(graph)
        laplacian = _laplacian(hops, feat, lambda_max)
        if self._k > 1 and _narrows(self.linear, self._k):
            first, *terms, total = _project_terms(self.linear, feat, hops)
            previous: Tensor | float = 0.0
            for term in reversed(terms):  # Clenshaw's rule
                total, previous = term.add(laplacian(total), alpha=2) - previous, total
            out = _add_bias(self.linear, hops.leave(first + laplacian(total) - previous))
        else:
            terms = [hops.enter(feat)]
            for i in range(1, self._k):
                step = laplacian(terms[-1])
                terms.append(step if i == 1 else 2 * step - terms[-2])
            out = _project_joined(self.linear, terms, hops)
        return finish(out, self.activation)


def _laplacian(
    hops: _Hops, feat: Tensor, lambda_max: Tensor | Sequence[float] | None
) -> Callable[[Tensor], Tensor]:
    if lambda_max is None:
        return lambda rows: hops.hop(rows).neg_()
    members = hops.graph._node_table(None).rows
    largest = torch.as_tensor(lambda_max, dtype=feat.dtype, device=feat.device).reshape(-1, 1)
    if len(largest) != members.count:
        raise DGLError(
            f"lambda_max needs a number for each of the {members.count} graphs, "
            f"but has {len(largest)}"
        )
    scale = members.spread(2 / largest)
    return lambda rows: (rows * (scale - 1)).addcmul(hops.hop(rows), scale, value=-1)


class APPNPConv(nn.Module):
    """Personalised PageRank: ``k`` times ``h = (1 - alpha) Â h + alpha feat``, from ``h = feat``.

    ``Â`` divides each edge by the root of its source's out-degree and destination's in-degree.

    Args:
        k: The number of steps.
        alpha: The share of the input in each step.
        edge_drop: The rate of dropout on the edges, drawn anew for each step.
    """

    def __init__(self, k: int, alpha: float, edge_drop: float = 0.0) -> None:
        super().__init__()
        _check_count(k, 0)
        self._k, self._alpha = k, alpha
        self.edge_drop = nn.Dropout(edge_drop)

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, ...]`` to the same shape. ``edge_weight`` fills ``A``."""
        check_node_features(graph, feat)
        if edge_weight is None:
            # Rows stay divided by the root of their out-degree until the end.
            src = degree_scale(graph.out_degrees(), -0.5, feat)
            dst = degree_scale(graph.in_degrees(), -0.5, feat)
            drop = self.edge_drop
            keeps_all = is_plain(drop, nn.Dropout) and not (drop.training and drop.p)
            weight = None if keeps_all else src.new_ones(graph.num_edges())
        else:
            weight = normalised(graph, edge_weight)
            src = dst = weight.new_ones(())
        rows = feat * src
        teleport, scale = self._alpha * rows, (1 - self._alpha) * src * dst
        for _ in range(self._k):
            kept = None if weight is None else self.edge_drop(weight)
            rows = teleport.addcmul(reduce_neighbours(graph, "sum", rows, kept), scale)
        return rows / src

    def extra_repr(self) -> str:
        return f"k={self._k}, alpha={self._alpha}"
