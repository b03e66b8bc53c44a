"""Cells that cost us far more than their neighbours, however the peers do on them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from benchmarks.sweep.cases import AGAINST_OURSELVES, TORCH_FROM
from benchmarks.sweep.measure import Cell

STEEP = 4  # times the median cost of the neighbours
LANES = 16  # Fewer elements than fill a vector cost no less.
_AXES = ("op", "sides", "reducer", "shapes", "dtype", "graph", "num_edges")


class Cliff(NamedTuple):
    cell: Cell
    axis: str  # the one field in which its neighbours' cases differ
    height: float


def find_cliffs(cells: Iterable[Cell]) -> list[Cliff]:
    """The steepest for each case, steepest first."""
    lines: dict[tuple[str, Hashable], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.case.num_edges >= TORCH_FROM and cell.group not in AGAINST_OURSELVES:
            for axis in _AXES:
                others = replace(cell.case, **{axis: None})
                lines[axis, (cell.group, cell.mode, cell.isa, others)].append(cell)
    cliffs = [
        Cliff(cell, axis, _cost(cell) / statistics.median(_cost(c) for c in line if c is not cell))
        for (axis, _), line in lines.items()
        if len(line) > 2
        for cell in line
    ]
    steepest = {}
    for cliff in sorted(cliffs, key=lambda cliff: -cliff.height):
        if cliff.height >= STEEP:
            steepest.setdefault(cliff.cell.case, cliff)
    return list(steepest.values())


def _cost(cell: Cell) -> float:
    return cell.seconds / (cell.case.num_edges * math.ceil(cell.case.terms.numel() / LANES))
