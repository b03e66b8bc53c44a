"""The ops that are timed, and their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from benchmarks.graphs import Edges
from benchmarks.layers import DEPTH, GAT, GATV2, GCN, HEADS, SAGE, WIDTH, Layer

_LAYER_GRAPHS = ("tolokers", "skewed-1m", "tiny")
_TOO_SLOW_FOR_SHAPES = ("cnr-2000", "cnr-2000-ordered", "skewed")  # PyG would take many minutes.
_DROPOUT = 0.5
# Heads, and the width of each: as in GAT, the Graph Transformer, GraphGPS and TGN.
PUBLISHED_HEADS = ((8, 8), (8, 10), (4, 24), (2, 50))


class Family(Enum):
    SPMM = "Generalised SpMM"
    SDDMM = "Generalised SDDMM"
    ATTENTION = "Softmax and attention"
    LAYERS = "Layers"


class Field(NamedTuple):
    name: str
    side: Literal["u", "v", "e"]
    is_scalar: bool = False  # one column, whatever the width


U, V, E, VALUES = Field("u", "u"), Field("v", "v"), Field("e", "e"), Field("values", "u")
V_SCALAR, E_SCALAR = Field("v", "v", is_scalar=True), Field("e", "e", is_scalar=True)


@dataclass(frozen=True)
class Op:
    title: str
    family: Family
    kernel: str  # the method that computes it, on each contender that can
    inputs: tuple[Field, ...]
    output: Field
    widths: tuple[int, ...] | None = None  # if not those of the run
    heads: int | None = None  # if it attends, how many share the width
    layer: Layer | None = None  # if it is a stack of these
    head_shapes: tuple[tuple[int, int], ...] = ()  # if its heads differ from width to width

    @property
    def is_builtin(self) -> bool:
        return not (self.heads or self.layer)

    @property
    def without_dropout(self) -> "Op":
        """For comparing answers, since no two libraries draw the same mask."""
        return replace(self, layer=self.layer and replace(self.layer, dropout=0))

    def heads_at(self, width: int) -> int | None:
        return {heads * each: heads for heads, each in self.head_shapes}.get(width, self.heads)

    def widths_on(self, graph: str, asked: Sequence[int]) -> Sequence[int]:
        """The widths to measure on a graph, which may be none."""
        if self.layer and graph not in _LAYER_GRAPHS:
            return ()
        if self.head_shapes and graph in _TOO_SLOW_FOR_SHAPES:
            return ()
        return self.widths or [width for width in asked if width % (self.heads or 1) == 0]


def _layers(layer: Layer, dropout: float = 0) -> Op:
    heads = layer.options.get("num_heads")
    title = f"two {layer.name}{' with dropout' if dropout else ''}"
    kernel = "attention_layers" if heads else "convolutions"
    layer = replace(layer, dropout=dropout)
    return Op(title, Family.LAYERS, kernel, (U,), V, (WIDTH,), heads, layer)


OPS = {
    "copy_u_sum": Op("copy_u sum", Family.SPMM, "copy_u_sum", (U,), V),
    "copy_u_max": Op("copy_u max", Family.SPMM, "copy_u_max", (U,), V),
    "u_mul_e_sum": Op("u_mul_e sum", Family.SPMM, "u_mul_e_sum", (U, E_SCALAR), V),
    "e_add_u_sum": Op("e_add_u sum", Family.SPMM, "e_add_u_sum", (E, U), V),
    "u_dot_v_sum": Op("u_dot_v sum", Family.SPMM, "u_dot_v_sum", (U, V), V_SCALAR),
    "u_dot_v": Op("u_dot_v", Family.SDDMM, "u_dot_v", (U, V), E_SCALAR),
    "u_add_v": Op("u_add_v", Family.SDDMM, "u_add_v", (U, V), E),
    "edge_softmax_heads": Op(
        "edge_softmax (1 to 8 heads)", Family.ATTENTION, "edge_softmax", (E,), E, (1, 4, 8)
    ),
    "edge_softmax": Op("edge_softmax (wide)", Family.ATTENTION, "edge_softmax", (E,), E),
    "dot_attention": Op(
        "dot attention", Family.ATTENTION, "dot_attention", (V, U, VALUES), V, heads=HEADS
    ),
    "dot_attention_shapes": Op(
        "dot attention (published shapes)",
        Family.ATTENTION,
        "dot_attention",
        (V, U, VALUES),
        V,
        widths=tuple(heads * each for heads, each in PUBLISHED_HEADS),
        heads=HEADS,
        head_shapes=PUBLISHED_HEADS,
    ),
    "gat": _layers(GAT),
    "gat_dropout": _layers(GAT, _DROPOUT),
    "gatv2": _layers(GATV2),
    "gatv2_dropout": _layers(GATV2, _DROPOUT),
    "gcn": _layers(GCN),
    "sage": _layers(SAGE),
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
            rows = len(self.edges) if field.side == "e" else self.edges.num_nodes
            width = 1 if field.is_scalar else self.width
            values = self._without_ties() if field == U else self._uniform(rows, width)
            self._drawn[field, upstream] = values
        return self._drawn[field, upstream]

    def _weights_of(self, layer: Layer) -> Tensor:
        if layer.name not in self._weights:
            self._weights[layer.name] = self._uniform(DEPTH, sum(layer.sizes))
        return self._weights[layer.name]

    def _uniform(self, rows: int, width: int) -> Tensor:
        return torch.rand(rows, width, device=self._device).sub_(0.5)

    def _without_ties(self) -> Tensor:
        """No column holds a zero or a value twice: libraries differ on the argmax of a tie."""
        count = self.edges.num_nodes
        values = (torch.randperm(count, device=self._device) + 0.25) / count - 0.5
        return torch.stack([values.roll(s) for s in torch.randint(count, [self.width]).tolist()], 1)
