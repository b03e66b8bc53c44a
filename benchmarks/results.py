"""What a run measured, as plain data that can be saved and drawn again."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

US = "ours"
NAMES = {US: "mpkernels", "dgl": "DGL", "torch": "torch.sparse", "pyg": "PyG"}
FORWARD, BOTH = MODES = ("forward", "forward + backward")

Seconds = dict[str, float]
"""The median time of each library that ran."""

Saved = dict[str, Any]
"""A run, or one of its rows, as read from JSON."""


@dataclass(frozen=True)
class Cell:
    op: str
    graph: str
    width: int
    seconds: dict[str, Seconds]  # by mode
    limit: dict[str, float] = field(default_factory=dict, kw_only=True)  # a bare loop's, by mode

    def share(self, mode: str) -> float | None:
        """How much of the hardware's limit we reach."""
        return self.limit[mode] / self.seconds[mode][US] if self.limit else None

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


@dataclass(frozen=True)
class SamplingRow:
    op: str
    graph: str
    seconds: Seconds


@dataclass
class Results:
    setup: list[str]  # hardware, versions and graphs, a line each
    cells: list[Cell] = field(default_factory=list)
    small: dict[str, Seconds] = field(default_factory=dict)
    footprints: list[Footprint] = field(default_factory=list)
    sampling: list[SamplingRow] = field(default_factory=list, kw_only=True)

    def speedups(self, op: str, mode: str, peer: str) -> list[float]:
        ratios = (cell.speedup(mode, peer) for cell in self.cells if cell.op == op)
        return [ratio for ratio in ratios if ratio is not None]

    def share(self, op: str, mode: str) -> float | None:
        return mean(filter(None, (cell.share(mode) for cell in self.cells if cell.op == op)))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @classmethod
    def joined(cls, paths: Iterable[Path]) -> Self:
        """Saved runs as one. What was measured twice counts as its last."""
        parts = [json.loads(path.read_text()) for path in paths]
        setup = dict.fromkeys(line for part in parts for line in part["setup"])
        small = {key: seconds for part in parts for key, seconds in part["small"].items()}
        footprints = [Footprint(**footprint) for footprint in latest(parts, "footprints")]
        sampling = [SamplingRow(**row) for row in latest(parts, "sampling")]
        tables = {"small": small, "footprints": footprints, "sampling": sampling}
        return cls(list(setup), **tables, **cls._cells_in(parts))

    @staticmethod
    def _cells_in(parts: list[Saved]) -> dict[str, Any]:
        return {"cells": [Cell(**cell) for cell in latest(parts, "cells")]}


def latest(parts: Iterable[Saved], key: str) -> list[Saved]:
    """The rows that saved runs hold under a key: the last for each op, graph and width."""
    rows = (row for part in parts for row in part.get(key, ()))
    return list({(row["op"], row["graph"], row.get("width")): row for row in rows}.values())


def mean(ratios: Iterable[float]) -> float | None:
    """The geometric mean, or None of nothing."""
    ratios = list(ratios)
    return statistics.geometric_mean(ratios) if ratios else None
