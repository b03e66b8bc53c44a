"""What a run measured, as plain data that can be saved and drawn again."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from benchmarks.ops import OPS

US = "ours"
NAMES = {US: "mpkernels", "dgl": "DGL", "torch": "torch.sparse", "pyg": "PyG"}
PEERS = tuple(library for library in NAMES if library != US)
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
    bare_loop: float | None = field(default=None, kw_only=True)  # its seconds, forward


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

    @property
    def ops(self) -> list[str]:
        """The ops that were timed, in the order of the tables."""
        return [op for op in OPS if self.cells_of(op)]

    def cells_of(self, op: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.op == op]

    def speedup(self, op: str, mode: str, peer: str) -> float | None:
        """The peer's time over ours, as the geometric mean of the cells in which it ran."""
        times = (cell.seconds[mode] for cell in self.cells_of(op))
        return mean(seconds[peer] / seconds[US] for seconds in times if peer in seconds)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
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
    rows = (_upgraded(row) for part in parts for row in part.get(key, ()))
    return list({(row["op"], row["graph"], row.get("width")): row for row in rows}.values())


def _upgraded(row: Saved) -> Saved:
    """Older files hold the bare loop's times by mode, under the name "limit"."""
    if "limit" in row:
        row["bare_loop"] = row.pop("limit").get(FORWARD)
    return row


def fastest(times: Mapping[tuple[str, Any], float]) -> Seconds:
    """Each library's best time, from those of (library, way) pairs."""
    best: Seconds = {}
    for (library, _), seconds in times.items():
        best[library] = min(seconds, best.get(library, seconds))
    return best


def mean(ratios: Iterable[float]) -> float | None:
    """The geometric mean, or None of nothing."""
    ratios = list(ratios)
    return statistics.geometric_mean(ratios) if ratios else None
