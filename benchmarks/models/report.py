"""What a run measured, and its tables in the manual."""

import json
import re
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.models.catalogue import ALL
from benchmarks.models.chart import svg
from benchmarks.models.ways import COMPILED, DGL, FUSED, PYG
from benchmarks.report import milliseconds, number, table
from benchmarks.results import US, Seconds, mean

_HEADER = [
    *("Model", "DGL, ms", "Ours, ms", "Fused, ms", "Speed-up", "Fused speed-up", "Bound"),
    *("DGL, MB", "Fused, MB", "Memory"),
]
_PYG_HEADER = ["Model", "PyG, ms", "Compiled, ms", "Compiling, s", "Ours, fused, ms"]


@dataclass(frozen=True)
class Row:
    """Each dictionary is by contender."""

    seconds: Seconds
    first: Seconds  # the first step of its process
    resized: Seconds  # a step on a graph of a new size, where the program can make one
    peak: dict[str, int]  # bytes
    products: float  # the seconds of the fused step that go to torch's matrix products

    def ratios(self) -> tuple[float, float, float]:
        """The speed-ups over DGL without and with ``fuse``, and the fused step's part of its MB."""
        theirs = self.seconds[DGL]
        return (
            theirs / self.seconds[US],
            theirs / self.seconds[FUSED],
            self.peak[FUSED] / self.peak[DGL],
        )

    def start_up(self, way: str, beside: str) -> float:
        """How much more one contender's first step takes beyond its median than another's does."""
        return (self.first[way] - self.seconds[way]) - (self.first[beside] - self.seconds[beside])


@dataclass
class Run:
    method: str
    caption: str
    rows: dict[str, Row] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self)) + "\n")

    @classmethod
    def joined(cls, paths: Iterable[Path]) -> Self:
        """Saved runs as one. What was measured twice counts as its last."""
        parts = [json.loads(path.read_text()) for path in paths]
        rows = {name: Row(**row) for part in parts for name, row in part["rows"].items()}
        return cls(**parts[-1] | {"rows": {name: rows[name] for name in ALL if name in rows}})

    def means(self) -> list[float]:
        return [*map(mean, zip(*map(Row.ratios, self.rows.values()), strict=True))]

    def markdown(self) -> str:
        plain, fused, memory = (f"**{ratio:.2f}**" for ratio in self.means())
        rows = [[name, *_figures(row)] for name, row in self.rows.items()]
        rows.append(["**Geometric mean**", *[""] * 3, plain, fused, *[""] * 3, memory])
        about = (
            [name, ALL[name].code, ALL[name].size, *_first_steps(row)]
            for name, row in self.rows.items()
        )
        details = table(["Model", "Code", "Size", "First step, s", "New size"], about, 3)
        return "\n\n".join([table(_HEADER, rows), textwrap.fill(self.method, 100), details])

    def chart(self) -> str:
        pairs = {name: row.ratios()[:2] for name, row in self.rows.items()}
        ranked = dict(sorted(pairs.items(), key=lambda item: -item[1][1]))
        return svg(ranked | {"Geometric mean": tuple(self.means()[:2])}, self.caption)


def pyg_markdown(rows: dict[str, Row], method: str) -> str:
    def cells(name: str, row: Row) -> list[str]:
        eager, compiled, fused = (milliseconds(row.seconds[way]) for way in (PYG, COMPILED, FUSED))
        return [name, eager, compiled, number(row.start_up(COMPILED, beside=PYG)), fused]

    return f"{table(_PYG_HEADER, map(cells, rows, rows.values()))}\n\n{textwrap.fill(method, 100)}"


def write_into(page: Path, command: str, markdown: str) -> None:
    """Replaces what stands between a comment that names the command, and the next end mark."""
    place = rf"(?s)(?<=<!-- {command} -->\n).*?(?=<!-- end -->)"
    text, found = re.subn(place, lambda _: f"\n{markdown}\n\n", page.read_text("utf-8"), count=1)
    if not found:
        raise ValueError(f"{page} has lost its comments <!-- {command} --> and <!-- end -->")
    page.write_text(text, "utf-8")


def line(name: str, row: Row) -> str:
    """For the terminal, as the run goes."""
    form = (
        "{:20} DGL {:>5}, ours {:>5}, fused {:>5} ms | {:>5}x, fused {:>5}x, bound {:>4}"
        " | DGL {:>5}, fused {:>5} MB, {} | first step {} s, new size {}"
    )
    return form.format(name, *_figures(row), *_first_steps(row))


def _figures(row: Row) -> list[str]:
    plain, fused, memory = (f"{ratio:.2f}" for ratio in row.ratios())
    times = [milliseconds(row.seconds[way]) for way in (DGL, US, FUSED)]
    peaks = [number(row.peak[way] / 1e6) for way in (DGL, FUSED)]
    return [*times, plain, fused, f"{row.seconds[DGL] / row.products:.1f}", *peaks, memory]


def _first_steps(row: Row) -> list[str]:
    resized = [f"{seconds / row.seconds[way]:.2f}" for way, seconds in row.resized.items()]
    return [f"{row.start_up(FUSED, beside=US):+.2f}", " / ".join(resized) or "-"]
