"""The order in which a kernel visits the edges, and how it then finds each operand's rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from mpkernels._backends.contraction import Contraction, End

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency

Operand = tuple[int, int, int, int]
"""An address, the address of an index or 0, and the strides by edge and by row."""


class Walk:
    """Edges by the node at one end, or else as they are stored."""

    __slots__ = ("end", "indices", "rows")

    def __init__(self, adjacency: Adjacency, end: End | None) -> None:
        self.end = end
        self.rows: tuple[int, ...] = (0, 0, adjacency.num_edges)
        if end is None:
            self.indices = {"u": adjacency.src.data_ptr(), "v": adjacency.dst.data_ptr(), "e": 0}
        else:
            self.follow(*adjacency.csr(end))

    def follow(self, offsets: Tensor, neighbours: Tensor, edge_ids: Tensor) -> None:
        self.rows = (offsets.data_ptr(), offsets.numel() - 1, self.rows[2])
        nodes = neighbours.data_ptr()
        self.indices = {"u": nodes, "v": nodes, "e": edge_ids.data_ptr()}

    def address(self, side: str, tensor: Tensor) -> Operand:
        stride = tensor.stride(0)
        by_edge, by_row = (0, stride) if side == self.end else (stride, 0)
        return tensor.data_ptr(), self.indices[side], by_edge, by_row


def edgewise_order(spec: Contraction, adjacency: Adjacency) -> End | None:
    """Node by node, a dot product gathers one row for each edge instead of two."""
    gathers_twice = {spec.lhs.side, spec.rhs.side} == {"u", "v"}
    return adjacency.pairing_order() if gathers_twice and spec.out.shape != spec.terms else None
