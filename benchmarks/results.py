"""What a run measured, as plain data that can be saved and drawn again."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

US = "ours"
NAMES = {US: "mpkernels", "dgl": "DGL", "torch": "torch.sparse", "pyg": "PyG"}
FORWARD, BOTH = MODES = ("forward", "forward + backward")

Seconds = dict[str, float]
"""The median time of each library that ran."""


@dataclass(frozen=True)
class Cell:
    op: str
    graph: str
    width: int
    seconds: dict[str, Seconds]  # by mode

    def speedup(self, mode: str, peer: str) -> float | None:
        seconds = self.seconds[mode]
        return seconds[peer] / seconds[US] if peer in seconds else None


@dataclass(frozen=True)
class Footprint:
    """The memory of one forward and backward pass, in bytes."""

    op: str
    graph: str
    width: int
    results: int  # the output and the gradients
    messages: int  # what one tensor of edges by width takes
    peak: dict[str, int]  # by library


@dataclass
class Results:
    setup: list[str]  # hardware, versions and graphs, a line each
    cells: list[Cell] = field(default_factory=list)
    small: dict[str, Seconds] = field(default_factory=dict)
    footprints: list[Footprint] = field(default_factory=list)

    def speedups(self, op: str, mode: str, peer: str) -> list[float]:
        ratios = (cell.speedup(mode, peer) for cell in self.cells if cell.op == op)
        return [ratio for ratio in ratios if ratio is not None]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @staticmethod
    def load(path: Path) -> Results:
        data = json.loads(path.read_text())
        cells = [Cell(**cell) for cell in data["cells"]]
        footprints = [Footprint(**footprint) for footprint in data["footprints"]]
        return Results(data["setup"], cells, data["small"], footprints)


def mean(ratios: Iterable[float]) -> float | None:
    """The geometric mean, or None of nothing."""
    ratios = list(ratios)
    return statistics.geometric_mean(ratios) if ratios else None
