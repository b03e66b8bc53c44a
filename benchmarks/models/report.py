"""What a run measured, and its table in the manual."""

import json
import re
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.models.catalogue import ALL
from benchmarks.report import milliseconds, number, table
from benchmarks.results import US, Seconds, mean

DGL = "dgl"
_HEADER = [
    *("Model", "Code", "Size", "DGL, ms", "Ours, ms", "Times as fast"),
    *("DGL, MB", "Ours, MB", "Products"),
]
_WRITTEN = re.compile(r"(?s)(?<=<!-- make bench-models -->\n).*?(?=<!-- end -->)")


@dataclass(frozen=True)
class Row:
    seconds: Seconds
    peak: dict[str, int]  # bytes, by library
    products: float  # the seconds of our step that go to torch's matrix products

    @property
    def speedup(self) -> float:
        return self.seconds[DGL] / self.seconds[US]


@dataclass
class Run:
    method: str
    rows: dict[str, Row] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self)) + "\n")

    @classmethod
    def joined(cls, paths: Iterable[Path]) -> Self:
        """Saved runs as one. What was measured twice counts as its last."""
        parts = [json.loads(path.read_text()) for path in paths]
        rows = {name: Row(**row) for part in parts for name, row in part["rows"].items()}
        return cls(parts[-1]["method"], {name: rows[name] for name in ALL if name in rows})

    def markdown(self) -> str:
        average = mean(row.speedup for row in self.rows.values())
        last = ["**Geometric mean**", *[""] * 4, f"**{average:.2f}**", *[""] * 3]
        rows = [*map(_cells, self.rows, self.rows.values()), last]
        return f"{table(_HEADER, rows, text_columns=3)}\n\n{textwrap.fill(self.method, 100)}\n"

    def write_into(self, page: Path) -> None:
        """Replaces what stands between the page's two markers."""
        text, found = _WRITTEN.subn(lambda _: f"\n{self.markdown()}\n", page.read_text("utf-8"))
        if not found:
            raise ValueError(f"{page} has lost the comments that mark the table's place")
        page.write_text(text, "utf-8")


def line(name: str, row: Row) -> str:
    """For the terminal, as the run goes."""
    theirs, ours, speedup, their_peak, peak, products = _figures(row)
    times = f"DGL {theirs:>6} ms, ours {ours:>6} ms, {speedup:>5}x"
    return f"{name:20} {times} | DGL {their_peak:>5} MB, ours {peak:>5} MB | products {products}"


def _cells(name: str, row: Row) -> list[str]:
    return [name, ALL[name].code, ALL[name].size, *_figures(row)]


def _figures(row: Row) -> list[str]:
    times = [milliseconds(row.seconds[library]) for library in (DGL, US)]
    peaks = [number(row.peak[library] / 1e6) for library in (DGL, US)]
    return [*times, f"{row.speedup:.2f}", *peaks, f"{row.products / row.seconds[US]:.0%}"]
