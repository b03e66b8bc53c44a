"""Results as text: lines for the terminal, and the tables that the pages share."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmarks.ops import OPS
from benchmarks.results import (
    MODES,
    NAMES,
    PEERS,
    US,
    Cell,
    Footprint,
    Results,
    SamplingRow,
    Seconds,
)
from benchmarks.sampling import SAMPLING_TASKS
from benchmarks.small import TASKS

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEGEND = "Each line: our time, then how many times longer each peer takes."


def cell_line(cell: Cell) -> str:
    forward, both = (_times(cell.seconds[mode]) for mode in MODES)
    bare = f" | bare loop {milliseconds(cell.bare_loop)} ms" if cell.bare_loop else ""
    return f"{place(cell):56} fwd {forward} | f+b {both}{bare}"


def small_line(key: str, seconds: Seconds) -> str:
    return f"{TASKS[key].title:56} {_times(seconds)}"


def sampling_line(row: SamplingRow) -> str:
    return f"{SAMPLING_TASKS[row.op].title + ', ' + row.graph:56} {_times(row.seconds)}"


def footprint_line(footprint: Footprint) -> str:
    peaks = ", ".join(f"{NAMES[name]} {_megabytes(size)}" for name, size in footprint.peak.items())
    results = _megabytes(footprint.results)
    return f"{OPS[footprint.op].title + ', peak MB':56} {peaks}; output and gradients {results}"


def place(cell: Cell | Footprint) -> str:
    return f"{OPS[cell.op].title}, {cell.graph}, width {cell.width}"


def memory_table(results: Results, names: Mapping[str, str]) -> str:
    footprints = [f for name in OPS for f in results.footprints if f.op == name]
    libraries = [name for name in names if any(name in f.peak for f in footprints)]
    rows = (
        [place(f), *map(_megabytes, [f.results, *map(f.peak.get, libraries)])] for f in footprints
    )
    return table(["Op", "Output and gradients", *map(names.get, libraries)], rows)


def table(header: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> str:
    head, *body = (f"| {' | '.join(line)} |" for line in [header, *rows])
    rule = "|" + "---|" * text_columns + "--:|" * (len(header) - text_columns)
    return "\n".join([head, rule, *body])


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def number(value: float | None) -> str:
    """Three significant digits, and no exponent."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def pair(values: Iterable[float | None]) -> str:
    """A figure for each mode."""
    return " / ".join(number(value) for value in values if value is not None) or "-"


def milliseconds(seconds: float | None) -> str:
    return number(seconds and seconds * 1e3)


def write_report(path: Path, parts: Iterable[str]) -> None:
    """Saves the findings of a sweep or a check of scaling, which are not pages of the manual."""
    if path.parent.resolve() == DOCS:
        print(f"\n{path.name} is not a page of the manual, so give an --out other than docs.")
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    print(f"\nWrote {path}")


def _times(seconds: Seconds) -> str:
    ratios = (f"{peer} {seconds[peer] / seconds[US]:5.2f}x" for peer in PEERS if peer in seconds)
    return " ".join([f"{milliseconds(seconds[US]):>6} ms", *ratios])


def _megabytes(size: int | None) -> str:
    return number(size and size / 1e6)
