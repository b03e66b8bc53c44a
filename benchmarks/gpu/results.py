"""What a run on a GPU measured."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.results import US, Cell, Results

GPU_NAMES = {US: "mpkernels", "torch": "cuSPARSE", "pyg": "PyG"}


@dataclass(frozen=True)
class GpuCell(Cell):
    out_of_memory: list[str]  # the libraries that have no time for that reason


@dataclass
class GpuResults(Results):
    cells: list[GpuCell] = field(default_factory=list)  # type: ignore[assignment]
    host: list[GpuCell] = field(default_factory=list)  # on the host's clock

    @staticmethod
    def is_in(path: Path) -> bool:
        return "host" in json.loads(path.read_text())

    @staticmethod
    def joined(paths: Iterable[Path]) -> GpuResults:
        """The saved parts of a run as one. A cell that was measured twice counts as its last."""
        parts = [json.loads(path.read_text()) for path in paths]

        def cells(key: str) -> list[GpuCell]:
            found = (GpuCell(**cell) for part in parts for cell in part[key])
            return list({(cell.op, cell.graph, cell.width): cell for cell in found}.values())

        setup = dict.fromkeys(line for part in parts for line in part["setup"])
        return GpuResults(list(setup), cells("cells"), host=cells("host"))
