"""What a run on a GPU measured."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.results import US, Cell, Results, Saved, latest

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
    def _cells_in(parts: list[Saved]) -> dict[str, Any]:
        return {key: [GpuCell(**cell) for cell in latest(parts, key)] for key in ("cells", "host")}
