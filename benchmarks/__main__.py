"""Checks that mpkernels agrees with DGL, torch's sparse ops and PyG, then times them all.

A full run rewrites the tables and the chart in docs/. Any other writes only where --out says.
The public graphs are read from the folder that MPKERNELS_DATA names.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from benchmarks import chart, report
from benchmarks.agreement import DisagreementError
from benchmarks.graphs import GRAPHS
from benchmarks.results import FORWARD, Results
from benchmarks.run import Plan, run
from benchmarks.targets import verdicts

_DOCS = Path(__file__).resolve().parents[1] / "docs"


def main(argv: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(argv))
    out, saved = options.pop("out"), options.pop("redraw")
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    if saved:
        results = Results.load(saved)
        out = out or saved.parent
    else:
        try:
            results, done = run(Plan(**{k: v for k, v in options.items() if v is not None}))
        except DisagreementError as error:
            sys.exit(f"Results disagree. {error}")
        if done == Plan():
            out = out or _DOCS
        elif out and out.resolve() == _DOCS:
            out = None
    print("\nMeasured Target", *map(report.verdict_line, verdicts(results)), sep="\n")
    if out:
        _write(results, out)
    else:
        print("\nThis was not the full benchmark, so it is saved only to an --out other than docs.")


def _write(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results.save(folder / "benchmark.json")
    (folder / "benchmark.md").write_text(report.page(results), encoding="utf-8")
    if any(cell.speedup(FORWARD, "dgl") for cell in results.cells):
        chart.draw(results, folder / "benchmark.svg")
    print(f"\nWrote {folder / 'benchmark.md'}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--ops", nargs="+", choices=Plan.ops, metavar="OP", help="any of: %(choices)s")
    add("--graphs", nargs="+", choices=GRAPHS, metavar="GRAPH", help="any of: %(choices)s")
    add("--widths", nargs="+", type=_count, help=f"default: {Plan.widths}")
    add("--peers", nargs="*", choices=Plan.peers, help="give none to time only mpkernels")
    add("--threads", type=_count, help=f"default: {Plan.threads}")
    add("--budget", type=_seconds, help=f"seconds a contender gets in a cell ({Plan.budget})")
    add("--repeats", type=_count, help="a fixed number of timed calls, in place of the budget")
    add("--out", type=Path, help="the folder for benchmark.md, .svg and .json")
    add("--redraw", type=Path, metavar="JSON", help="write the page and chart of an earlier run")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


if __name__ == "__main__":
    main()
