"""The layers that are timed, two deep. Weights are an input, so every library gets the same."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

import mpkernels.nn

WIDTH, HEADS, DEPTH = 64, 4, 2

Weights = dict[str, Tensor]  # one layer's, by DGL's names


@dataclass(frozen=True)
class Layer:
    name: str  # in DGL
    options: Mapping[str, Any]
    dropout: float = 0  # on the attention

    def build(self, library: ModuleType) -> nn.Module:
        """The layer of mpkernels or DGL, in training mode."""
        dropout = {"attn_drop": self.dropout} if self.dropout else {}
        return getattr(library.nn, self.name)(WIDTH, **self.options, **dropout)

    @cached_property
    def shapes(self) -> dict[str, torch.Size]:
        return {name: weight.shape for name, weight in self.build(mpkernels).named_parameters()}

    @cached_property
    def sizes(self) -> list[int]:
        return [shape.numel() for shape in self.shapes.values()]

    def stack(self, apply: Callable[[Weights, Tensor], Tensor]) -> Callable[..., Tensor]:
        """A function of the features and of a row of weights for each layer."""

        def layers(x: Tensor, weights: Tensor) -> Tensor:
            first, second = map(self._unpack, weights)
            return apply(second, nn.functional.elu(apply(first, x)))

        return layers

    def _unpack(self, row: Tensor) -> Weights:
        parts = zip(self.shapes.items(), row.split(self.sizes), strict=True)
        return {name: part.view(shape) for (name, shape), part in parts}


_ATTENTION = {"out_feats": WIDTH // HEADS, "num_heads": HEADS, "allow_zero_in_degree": True}
GAT = Layer("GATConv", _ATTENTION)
GATV2 = Layer("GATv2Conv", _ATTENTION)
GCN = Layer("GraphConv", {"out_feats": WIDTH, "allow_zero_in_degree": True})
SAGE = Layer("SAGEConv", {"out_feats": WIDTH, "aggregator_type": "mean"})
