"""Powers of the normalised adjacency matrix, and the dense layer that mixes them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._edge_weight_norm import normalised
from mpkernels.nn._shared import (
    degree_scale,
    is_unmodified,
    reduce_neighbours,
)


class Hops:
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


def narrows(linear: nn.Module, terms: int) -> bool:
    """Whether to project first, so that the edges carry the narrower side."""
    return is_unmodified(linear, nn.Linear) and linear.in_features > terms * linear.out_features


def project_terms(linear: nn.Linear, feat: Tensor, hops: Hops) -> Sequence[Tensor]:
    """``feat`` times each term's part of the weight, in one product, and ready to hop."""
    weight = torch.cat(linear.weight.split(feat.shape[-1], 1))
    return hops.enter(F.linear(feat, weight)).split(int(linear.out_features), -1)


def project_joined(linear: nn.Module, terms: list[Tensor], hops: Hops) -> Tensor:
    """``linear`` of the terms side by side. Its result is the cheaper one to rescale."""
    if is_unmodified(linear, nn.Linear):
        return add_bias(linear, hops.leave(F.linear(torch.cat(terms, -1), linear.weight)))
    return linear(hops.leave(torch.cat(terms, -1)))


def add_bias(linear: nn.Linear, out: Tensor) -> Tensor:
    return out if linear.bias is None else out + linear.bias
