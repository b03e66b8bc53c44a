"""What a back end knows of a graph: how many rows each side has, and orders to visit edges in."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from torch import Tensor

from mpkernels._backends.contraction import End, Side

Address = tuple[int, int, int, int, int]
"""How a kernel finds a tensor's rows: see ``Operand`` in csrc/cpu/operand.h.

The tensor's address, the address of an index or 0, the strides by edge and by row, and its bytes.
"""

NOWHERE: Address = (0, 0, 0, 0, 0)


class Csr(NamedTuple):
    """Edges grouped by the node at one end. Within a row they stand in edge-id order."""

    offsets: Tensor  # int64, one more than there are rows
    neighbours: Tensor  # int32, the node at each edge's other end
    edge_ids: Tensor  # int32


class EdgeOrder:
    """The edges grouped by the node at one ``end``, or for ``None`` as they are stored.

    ``ids`` is a ``Csr`` in the first case, and the sources and destinations in the second.
    ``nodes`` gives each row's node, where the rows have been reordered.
    """

    __slots__ = ("_kept_alive", "end", "indices", "rows")

    def __init__(
        self, end: End | None, ids: tuple[Tensor, ...], nodes: Tensor | None = None
    ) -> None:
        self.end, self._kept_alive = end, (ids, nodes)
        if end is None:
            src, dst = ids
            self.rows = 0, 0, src.shape[0], 0
            self.indices = {"u": src.data_ptr(), "v": dst.data_ptr(), "e": 0}
        else:
            offsets, neighbours, edge_ids = ids
            row_nodes, other = 0 if nodes is None else nodes.data_ptr(), neighbours.data_ptr()
            self.rows = offsets.data_ptr(), offsets.numel() - 1, edge_ids.numel(), row_nodes
            self.indices = {"u": other, "v": other, "e": edge_ids.data_ptr()}

    def address(self, side: str, tensor: Tensor) -> Address:
        if side == self.end:
            return tensor.data_ptr(), self.indices[side], 0, tensor.stride()[0], tensor.nbytes
        return tensor.data_ptr(), self.indices[side], tensor.stride()[0], 0, tensor.nbytes


class Topology(Protocol):
    """The part of an adjacency that a back end may ask about."""

    num_edges: int

    def count(self, side: Side) -> int: ...

    def order(self, end: End | None, gathered: int = 0) -> EdgeOrder: ...

    def pairing_end(self) -> End | None: ...


Kernel = Callable[[Topology, Tensor, Tensor], tuple[Tensor, Tensor | None]]
"""From two operands, the result and perhaps its argmax, which only the same back end can read."""
