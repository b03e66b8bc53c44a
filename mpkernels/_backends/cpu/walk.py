"""Walks on the CPU. A graph that is used again and again earns a tour: see csrc/cpu/tour.h."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import OTHER_END, Contraction, End
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.walk import Walk
from mpkernels._errors import DGLError

if TYPE_CHECKING:
    from mpkernels._adjacency.adjacency import Adjacency

# An address, the address of an index, the strides by edge and by row, and a size: see operand.h.
Operand = tuple[int, int, int, int, int]
ABSENT: Operand = (0, 0, 0, 0, 0)

# A tour costs about as much as one wide gather, and saves up to a third of each later one. So it is
# planned only for a graph that has had this many, in the same direction.
_GATHERS_BEFORE_TOUR = 8


class _Tour(NamedTuple):
    offsets: Tensor
    neighbours: Tensor
    edge_ids: Tensor
    nodes: Tensor


class HostWalk(Walk):
    __slots__ = ()

    def __init__(self, adjacency: Adjacency, end: End | None, gathered: int = 0) -> None:
        """With the bytes ``gathered`` from each neighbour, the rows may come in any order."""
        super().__init__(adjacency, end)
        nodes = 0
        if end and gathered > 0 and (tour := _earned_tour(adjacency, end, gathered)):
            self.follow(tour.offsets, tour.neighbours, tour.edge_ids)
            nodes = tour.nodes.data_ptr()
        self.rows += (nodes,)

    def operand(self, side: str, tensor: Tensor) -> Operand:
        return *self.address(side, tensor), tensor.nbytes

    def operands(self, spec: Contraction, lhs: Tensor, rhs: Tensor) -> tuple[Operand, Operand]:
        return self.operand(spec.lhs.side, lhs), self.operand(spec.rhs.side, rhs)


def _earned_tour(adjacency: Adjacency, end: End, gathered: int) -> _Tour | None:
    if gathered * adjacency.count(OTHER_END[end]) <= native.CACHED_BYTES:
        return None
    gathers = adjacency.facts["gathers", end] = adjacency.facts.get(("gathers", end), 0) + 1
    return adjacency.cached(_PLANS[end]) if gathers > _GATHERS_BEFORE_TOUR else None


def _plan_tour(adjacency: Adjacency, end: End) -> _Tour | None:
    csr, rows, neighbours = (
        adjacency.csr(end),
        adjacency.count(end),
        adjacency.count(OTHER_END[end]),
    )
    if adjacency.num_edges <= rows + neighbours:  # too few for rows to share much
        return None
    with suppress(DGLError, MemoryError, RuntimeError):  # Without the memory, the CSR serves.
        nodes = empty((rows + native.ROWS_AHEAD,), torch.int32)
        copy = [empty(ids.shape, ids.dtype) for ids in csr]
        source, target = ([ids.data_ptr() for ids in each] for each in (csr, copy))
        if native.plan_tour(source, rows, neighbours, target, nodes.data_ptr(), threads()):
            return _Tour._make([*copy, nodes])
    return None


_PLANS = {end: partial(_plan_tour, end=end) for end in OTHER_END}
