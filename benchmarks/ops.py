"""The ops that are timed, their inputs, and the speed that each should reach."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from benchmarks.graphs import Edges
from benchmarks.layers import DEPTH, GAT, GATV2, GCN, HEADS, SAGE, WIDTH, Layer

Field = Literal["u", "v", "values", "e", "node_scalar", "edge_scalar"]

_LAYER_GRAPHS = ("tolokers", "tiny")
_DROPOUT = 0.5


@dataclass(frozen=True)
class Op:
    title: str
    kernel: str  # the method that computes it, on each contender that can
    inputs: tuple[Field, ...]
    output: Field
    target: float  # times DGL's speed
    widths: tuple[int, ...] | None = None  # if not those of the run
    heads: int | None = None  # if it attends, how many share the width
    layer: Layer | None = None  # if it is a stack of these

    @property
    def is_builtin(self) -> bool:
        return not (self.heads or self.layer)

    @property
    def repeatable(self) -> "Op":
        """The op without its dropout, which no two libraries draw alike."""
        return replace(self, layer=self.layer and replace(self.layer, dropout=0))

    def widths_on(self, graph: str, asked: Sequence[int]) -> Sequence[int]:
        """The widths to measure on a graph, which may be none."""
        if self.layer and graph not in _LAYER_GRAPHS:
            return ()
        return self.widths or [width for width in asked if width % (self.heads or 1) == 0]


def _layers(layer: Layer, target: float, dropout: float = 0) -> Op:
    heads = layer.options.get("num_heads")
    title = f"two {layer.name}{', dropout' if dropout else ''}"
    kernel = "attention_layers" if heads else "convolutions"
    return Op(title, kernel, ("u",), "v", target, (WIDTH,), heads, replace(layer, dropout=dropout))


OPS = {
    "copy_u_sum": Op("copy_u sum", "copy_u_sum", ("u",), "v", 2),
    "copy_u_max": Op("copy_u max", "copy_u_max", ("u",), "v", 1.5),
    "u_mul_e_sum": Op("u_mul_e sum", "u_mul_e_sum", ("u", "edge_scalar"), "v", 8),
    "e_add_u_sum": Op("e_add_u sum", "e_add_u_sum", ("e", "u"), "v", 4),
    "u_dot_v_sum": Op("u_dot_v sum", "u_dot_v_sum", ("u", "v"), "node_scalar", 8),
    "u_dot_v": Op("u_dot_v", "u_dot_v", ("u", "v"), "edge_scalar", 8),
    "u_add_v": Op("u_add_v", "u_add_v", ("u", "v"), "e", 2),
    "edge_softmax": Op("edge_softmax", "edge_softmax", ("e",), "e", 3),
    "edge_softmax_heads": Op("edge_softmax, heads", "edge_softmax", ("e",), "e", 3, (1, 4, 8)),
    "dot_attention": Op(
        f"dot attention, {HEADS} heads", "dot_attention", ("v", "u", "values"), "v", 10, heads=HEADS
    ),
    "gat": _layers(GAT, 6),
    "gat_dropout": _layers(GAT, 6, _DROPOUT),
    "gatv2": _layers(GATV2, 10),
    "gatv2_dropout": _layers(GATV2, 10, _DROPOUT),
    "gcn": _layers(GCN, 1.25),
    "sage": _layers(SAGE, 1.25),
}


class Workload:
    """The random tensors for one graph and width, drawn on first use and shared by all."""

    def __init__(self, edges: Edges, width: int) -> None:
        self.edges, self.width, self._device = edges, width, edges.src.device
        self._drawn: dict[tuple[Field, bool], Tensor] = {}
        self._weights: dict[str, Tensor] = {}

    def inputs(self, op: Op) -> list[Tensor]:
        fields = [self._tensor(field, upstream=False) for field in op.inputs]
        return [*fields, self._weights_of(op.layer)] if op.layer else fields

    def upstream(self, op: Op) -> Tensor:
        """The dense gradient that the backward pass starts from."""
        return self._tensor(op.output, upstream=True)

    def _tensor(self, field: Field, upstream: bool) -> Tensor:
        if (field, upstream) not in self._drawn:
            rows = len(self.edges) if field in ("e", "edge_scalar") else self.edges.num_nodes
            width = 1 if field.endswith("scalar") else self.width
            values = self._without_ties() if field == "u" else self._uniform(rows, width)
            self._drawn[field, upstream] = values
        return self._drawn[field, upstream]

    def _weights_of(self, layer: Layer) -> Tensor:
        if layer.name not in self._weights:
            self._weights[layer.name] = self._uniform(DEPTH, sum(layer.sizes))
        return self._weights[layer.name]

    def _uniform(self, rows: int, width: int) -> Tensor:
        return torch.rand(rows, width, device=self._device).sub_(0.5)

    def _without_ties(self) -> Tensor:
        """No column holds a zero or a value twice: libraries differ on who wins a tied max."""
        count = self.edges.num_nodes
        values = (torch.randperm(count, device=self._device) + 0.25) / count - 0.5
        return torch.stack([values.roll(s) for s in torch.randint(count, [self.width]).tolist()], 1)
