"""Convolutions on a dense adjacency matrix, which has a row for each destination."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mpkernels._arguments import as_real, check_choice
from mpkernels._errors import DGLError
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_broadcast, check_dims, check_width
from mpkernels.nn._features import Features
from mpkernels.nn._options import check_sizes, checked_dropout
from mpkernels.nn._shared import Transform, finish, init_glorot, zero_biases


def _checked_matrix(adj: Tensor, feat: Tensor, width: int) -> Tensor:
    """``adj`` in the dtype and on the device of the sources' ``feat``."""
    check_dense(adj, "adj")
    check_dense(feat, "feat")
    check_width(feat, width)
    if adj.dim() < 2 or adj.shape[-1] != feat.shape[-2]:
        raise DGLError(
            f"adj must be [destinations, {feat.shape[-2]}], with a column for each row of feat, "
            f"but has shape {tuple(adj.shape)}"
        )
    check_broadcast(adj=adj.shape[:-2], feat=feat.shape[:-2])
    return adj.to(feat)


class DenseGraphConv(nn.Module):
    """``GraphConv`` on a dense matrix. Degrees are its sums, and count as 1 at least.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        norm: ``"right"`` divides each edge by its destination's degree, and ``"both"`` by the root
            of both ends' degrees. ``"none"`` does not divide.
        bias: Whether to learn a bias.
        activation: Applied last.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        norm: str = "both",
        bias: bool = True,
        activation: Transform | None = None,
    ) -> None:
        super().__init__()
        check_choice("norm", norm, ("both", "right", "none"))
        check_sizes(1, in_feats=in_feats, out_feats=out_feats)
        self._in_feats, self._out_feats, self._norm = in_feats, out_feats, norm
        self._activation = activation
        self.weight = nn.Parameter(torch.empty(in_feats, out_feats))
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws a Glorot-uniform weight and zeroes the bias."""
        nn.init.xavier_uniform_(self.weight)
        zero_biases(self)

    def forward(self, adj: Tensor, feat: Tensor) -> Tensor:
        """Maps ``[..., sources, in_feats]`` to ``[..., destinations, out_feats]``.

        ``adj`` is ``[..., destinations, sources]``.
        """
        adj = _checked_matrix(adj, feat, self._in_feats)
        if self._norm == "both":
            feat = feat * adj.sum(-2).clamp(min=1).rsqrt()[..., None]
        narrows = self._in_feats > self._out_feats
        out = adj @ (feat @ self.weight) if narrows else adj @ feat @ self.weight
        if self._norm != "none":
            degrees = adj.sum(-1, keepdim=True).clamp(min=1)
            out = out / (degrees.sqrt() if self._norm == "both" else degrees)
        return finish(out if self.bias is None else out + self.bias, self._activation)


class DenseSAGEConv(nn.Module):
    """``SAGEConv`` with ``"gcn"`` on a dense matrix: ``fc`` of the mean of a node and its sources.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        feat_drop: The rate of dropout on the input.
        bias: Whether to learn a bias.
        norm: Applied last.
        activation: Applied before ``norm``.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        feat_drop: float = 0.0,
        bias: bool = True,
        norm: Transform | None = None,
        activation: Transform | None = None,
    ) -> None:
        super().__init__()
        check_sizes(1, in_feats=in_feats, out_feats=out_feats)
        self._in_feats, self._out_feats, self._norm = in_feats, out_feats, norm
        self.feat_drop = checked_dropout(feat_drop, "feat_drop")
        self.activation = activation
        self.fc = nn.Linear(in_feats, out_feats, bias)
        self._draw_weight()

    def reset_parameters(self) -> None:
        """Draws a Glorot-uniform weight and zeroes the bias, which starts as torch's random one."""
        self._draw_weight()
        zero_biases(self.fc)

    def _draw_weight(self) -> None:
        nn.init.xavier_uniform_(self.fc.weight, nn.init.calculate_gain("relu"))

    def forward(self, adj: Tensor, feat: Features) -> Tensor:
        """Maps ``[..., sources, in_feats]`` to ``[..., destinations, out_feats]``.

        ``adj`` is ``[..., destinations, sources]``. A pair has the sources' features and the
        destinations'.
        """
        src, dst = feat if isinstance(feat, tuple) and len(feat) == 2 else (feat, feat)
        adj = _checked_matrix(adj, src, self._in_feats)
        check_dims("the destinations' feat", dst, *src.shape[:-2], adj.shape[-2], self._in_feats)
        src = self.feat_drop(src)
        dst = self.feat_drop(dst) if isinstance(feat, tuple) else src
        mean = (adj @ src + dst) / (adj.sum(-1, keepdim=True) + 1)
        return finish(self.fc(mean), self.activation, self._norm)


class DenseChebConv(nn.Module):
    """``ChebConv`` on a dense matrix: ``out = bias + sum over i < k of T_i(L) feat @ W[i]``.

    Args:
        in_feats: The width of the input.
        out_feats: The width of the output.
        k: The number of polynomials.
        bias: Whether to learn a bias.
    """

    def __init__(self, in_feats: int, out_feats: int, k: int, bias: bool = True) -> None:
        super().__init__()
        check_sizes(1, in_feats=in_feats, out_feats=out_feats, k=k)
        self._in_feats, self._out_feats, self._k = in_feats, out_feats, k
        self.W = nn.Parameter(torch.empty(k, in_feats, out_feats))
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws Glorot-normal weights and zeroes the bias."""
        init_glorot(*self.W.detach())
        zero_biases(self)

    def forward(
        self, adj: Tensor, feat: Tensor, lambda_max: float | Tensor | Sequence[float] | None = None
    ) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``. ``adj`` is ``[nodes, nodes]``.

        ``lambda_max`` is the Laplacian's largest eigenvalue, which is otherwise computed.
        """
        check_dims("feat", feat, "nodes", self._in_feats)
        check_dims("adj", adj, feat.shape[0], feat.shape[0])
        adj = adj.to(feat)
        scale = adj.sum(1, keepdim=True).clamp(min=1).rsqrt()
        factor = 2 / _largest_eigenvalue(adj, scale, lambda_max)
        terms = [feat]
        for i in range(1, self._k):
            step = (factor - 1) * terms[-1] - factor * scale * (adj @ (scale * terms[-1]))
            terms.append(step if i == 1 else 2 * step - terms[-2])
        return nn.functional.linear(torch.cat(terms, 1), self.W.flatten(0, 1).T, self.bias)


def _largest_eigenvalue(adj: Tensor, scale: Tensor, given: object) -> Tensor | float:
    if given is None:
        values = 1 - torch.linalg.eigvals((scale * adj * scale.T).double()).real
        largest = values.max().to(adj.dtype) if len(values) else scale.new_ones(())
        return largest.where(largest > 1e-6, 2)  # Self-loops alone have a Laplacian of 0.
    if isinstance(given, list | tuple) and len(given) == 1:  # from laplacian_lambda_max
        given = given[0]
    if not (value := as_real(given, "lambda_max")) > 0:
        raise DGLError(f"lambda_max must be positive, but got {value}")
    return given.reshape(()).to(adj) if isinstance(given, Tensor) else value
