"""Powers of the normalised adjacency matrix, and the dense layer that mixes them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels._dglgraph import DGLGraph
from mpkernels.nn._edge_weight_norm import normalised
from mpkernels.nn._shared import degree_scale, is_unmodified, reduce_neighbours


class Hops:
    """Products with ``D^-½ A D^-½``, where ``D`` holds the in-degrees.

    On rows that are multiplied by ``D^-½``, that product is a plain mean over neighbours. So a
    layer calls ``scale`` once, then ``hop`` (one kernel) any number of times, then ``unscale``.
    """

    def __init__(self, graph: DGLGraph, edge_weight: Tensor | None = None) -> None:
        self.graph = graph
        self.weight = None if edge_weight is None else normalised(graph, edge_weight)

    def scale(self, rows: Tensor) -> Tensor:
        return self._scaled(rows, -0.5)

    def hop(self, rows: Tensor) -> Tensor:
        reducer = "mean" if self.weight is None else "sum"
        return reduce_neighbours(self.graph._adjacency, reducer, rows, self.weight)

    def unscale(self, rows: Tensor) -> Tensor:
        return self._scaled(rows, 0.5)

    def _scaled(self, rows: Tensor, power: float) -> Tensor:
        if self.weight is not None:
            return rows
        return rows * degree_scale(self.graph.in_degrees(), power, rows)


def projects_first(linear: nn.Module, terms: int) -> bool:
    """Whether applying ``linear`` before the hops makes the summed rows narrower."""
    return is_unmodified(linear, nn.Linear) and linear.in_features > terms * linear.out_features


def project_terms(linear: nn.Linear, feat: Tensor, hops: Hops) -> Sequence[Tensor]:
    """``feat`` times each term's columns of the weight, scaled for ``hops``."""
    weight = torch.cat(linear.weight.split(feat.shape[-1], 1))
    return hops.scale(F.linear(feat, weight)).split(int(linear.out_features), -1)


def project_concatenated(linear: nn.Module, terms: list[Tensor], hops: Hops) -> Tensor:
    """``linear`` of the concatenated terms. Unscaling its output is cheaper than its input."""
    if is_unmodified(linear, nn.Linear):
        return add_bias(linear, hops.unscale(F.linear(torch.cat(terms, -1), linear.weight)))
    return linear(hops.unscale(torch.cat(terms, -1)))


def add_bias(linear: nn.Linear, out: Tensor) -> Tensor:
    return out if linear.bias is None else out + linear.bias
