"""What a run on a GPU measured."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.results import US, Cell, Results, Saved, latest

GPU_NAMES = {US: "mpkernels", "torch": "cuSPARSE", "pyg": "PyG"}
WAYS = {"plain": "Nothing fused", "default": "As written", "fused": "With `fuse`"}  # of a model


@dataclass(frozen=True)
class GpuCell(Cell):
    out_of_memory: list[str]  # the libraries that have no time for that reason


@dataclass(frozen=True)
class ModelRow:
    """A training step, by way. A way that ran out of memory is missing, with those after it."""

    op: str  # the model's name
    graph: str  # its size
    seconds: dict[str, float]
    peak: dict[str, int]  # bytes


@dataclass
class GpuResults(Results):
    cells: list[GpuCell] = field(default_factory=list)  # type: ignore[assignment]
    host: list[GpuCell] = field(default_factory=list)  # on the host's clock
    models: list[ModelRow] = field(default_factory=list)

    @staticmethod
    def is_in(path: Path) -> bool:
        return "host" in json.loads(path.read_text())

    @staticmethod
    def _cells_in(parts: list[Saved]) -> dict[str, Any]:
        kinds = {"cells": GpuCell, "host": GpuCell, "models": ModelRow}
        return {key: [kind(**row) for row in latest(parts, key)] for key, kind in kinds.items()}
