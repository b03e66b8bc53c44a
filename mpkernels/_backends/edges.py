"""What a back end knows of a graph: how many rows each side has, and orders to visit edges in."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from _mpkernels import Held
from torch import Tensor

from mpkernels._backends.contraction import End, Side

Operand = tuple[Tensor | None, Held | None, int, int, int]
"""A tensor, an index, the strides by edge and by row, and its bytes: see csrc/cpu/operand.h."""


class Csr(NamedTuple):
    """Edges grouped by the node at one end. Within a row they stand in edge-id order."""

    offsets: Tensor  # int64, one more than there are rows
    neighbours: Tensor  # int32, the node at each edge's other end
    edge_ids: Tensor  # int32


class EdgeOrder:
    """The edges grouped by the node at one ``end``, or for ``None`` as they are stored.

    ``ids`` is a ``Csr`` in the first case, and the sources and destinations in the second.
    ``nodes`` gives each row's node, where the rows have been reordered. A back end may keep in
    ``cache`` what it derives from these edges.
    """

    __slots__ = ("cache", "end", "indices", "offsets", "rows")

    indices: dict[str, Held | None]
    rows: tuple[Held | None, int, int, Held | None]

    def __init__(
        self, end: End | None, ids: tuple[Tensor, ...], nodes: Tensor | None = None
    ) -> None:
        self.end, self.offsets = end, None if end is None else ids[0]
        self.cache: dict[object, Any] = {}
        if end is None:
            src, dst = ids
            self.rows = None, 0, src.shape[0], None
            self.indices = {"u": Held(src), "v": Held(dst), "e": None}
        else:
            offsets, neighbours, edge_ids = ids
            row_nodes, other = None if nodes is None else Held(nodes), Held(neighbours)
            self.rows = Held(offsets), offsets.numel() - 1, edge_ids.numel(), row_nodes
            self.indices = {"u": other, "v": other, "e": Held(edge_ids)}

    def operand(self, side: str, tensor: Tensor | None) -> Operand:
        if tensor is None:
            return None, None, 0, 0, 0
        if side == self.end:
            return tensor, self.indices[side], 0, tensor.stride()[0], tensor.nbytes
        return tensor, self.indices[side], tensor.stride()[0], 0, tensor.nbytes


class Topology(Protocol):
    """The part of an adjacency that a back end may ask about."""

    num_edges: int

    @property
    def device(self) -> torch.device: ...

    def count(self, side: Side) -> int: ...

    def order(self, end: End | None, gathered: int = 0) -> EdgeOrder: ...

    def pairing_end(self) -> End | None: ...


Kernel = Callable[[Topology, Tensor, Tensor], tuple[Tensor, Tensor | None]]
"""From two operands, the result and perhaps its argmax, which only the same back end can read."""
