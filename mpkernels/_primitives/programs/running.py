"""Runs an edge program."""

from collections.abc import Sequence

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._backends.program import Output
from mpkernels._primitives.programs.composition import composed


def lookup(index: Tensor, num_rows: int) -> Adjacency:
    """Each edge's row in a table, checked. It keeps its CSR, so it is worth keeping too."""
    ids, _ = checked_ids(index, num_rows, "An index")
    return Adjacency(ids, ids, num_rows, num_rows)


def run(
    adjacency: Adjacency,
    outputs: Sequence[Output],
    tensors: Sequence[Tensor],
    constants: Sequence[float] = (),
    lookups: Sequence[Adjacency] = (),
) -> list[Tensor]:
    """The outputs, computed in float32, or in float64 if any tensor or output has that type."""
    return composed(adjacency, outputs, tensors, constants, lookups)
