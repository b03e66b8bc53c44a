"""What a back end is told of an edge program: one pass over the edges at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._backends.contraction import Shape
from mpkernels._backends.edges import Topology
from mpkernels._backends.expression import Expr, Place


class Output(NamedTuple):
    """``value`` for each edge if ``place`` is ``"e"``, and otherwise its reduction there.

    The place ``"shared"`` takes only sums. The type defaults to that of the operands, promoted.
    """

    value: Expr
    place: Place
    reducer: str = "sum"
    dtype: torch.dtype | None = None

    @property
    def has_argmax(self) -> bool:
        return self.reducer in ("max", "min")


class Pass(NamedTuple):
    """Outputs that one visit of each edge can give. Each has its type.

    They are stored for each edge, shared, or reduced at ``end``: an end or a lookup, whose CSR
    orders the visits. Without one, the edges may come as they are stored. If they have diagonal
    blocks, such a pass can also sum at both ends, in the computed type.
    """

    end: Place | None
    outputs: tuple[Output, ...]
    dtypes: tuple[torch.dtype, ...]  # of the tensors
    computed: torch.dtype  # If float64, so are all operands and outputs. If float32, none is.


class Edges(NamedTuple):
    """A graph, and for each lookup one whose destinations are the rows that the edges find."""

    graph: Topology
    lookups: Sequence[Topology]
    blocks: object = None  # on the CPU: see csrc/cpu/diagonal_blocks.h

    def shape(self, place: Place, row: Shape) -> Shape:
        """That of a tensor which has such rows in this place."""
        if isinstance(place, int):
            return self.lookups[place].count("v"), *row
        return row if place == "shared" else (self.graph.count(place), *row)


PassKernel = Callable[
    [Edges, Sequence[Tensor], Sequence[float]], list[tuple[Tensor, Tensor | None]]
]
"""From tensors and constants, each output with its argmax, if it has one: edge ids, or -1.

There is an edge, and no row is empty. Shared tensors are contiguous, and others have dense rows.
"""
