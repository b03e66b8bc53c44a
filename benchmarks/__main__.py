"""Checks that mpkernels agrees with DGL, torch's sparse ops and PyG, then times them all.

A full run rewrites the tables and the chart in docs/. Any other writes only where --out says.
Results are saved after each measurement: to --out, or else for a full run to build/benchmark.
To renew some rows, run them to an --out, then --redraw docs/benchmark.json and theirs --out docs.
The public graphs are read from the folder that MPKERNELS_DATA names.
With --device cuda the peers are cuSPARSE and PyG, and the files are benchmark-cuda.md and .json.
Its generated graphs, layers and models need no data folder.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks import page
from benchmarks.agreement import DisagreementError
from benchmarks.arguments import count, seconds
from benchmarks.gpu import report as gpu_report
from benchmarks.gpu import run as gpu_run
from benchmarks.gpu.card import Card
from benchmarks.gpu.graphs import GPU_GRAPHS
from benchmarks.gpu.results import GpuResults
from benchmarks.graphs import GRAPHS
from benchmarks.report import DOCS
from benchmarks.results import FORWARD, Results
from benchmarks.run import ALL_OPS, ALL_WIDTHS, WIDTHS, Plan, run

_UNFINISHED = DOCS.parent / "build" / "benchmark"
_CHOICES = {
    "cpu": {"ops": ALL_OPS, "graphs": list(GRAPHS), "peers": Plan.peers},
    "cuda": {"ops": gpu_run.FULL.ops, "graphs": GPU_GRAPHS, "peers": gpu_run.FULL.peers},
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = vars(parser.parse_args(argv))
    out, saved, device = options.pop("out"), options.pop("redraw"), options.pop("device")
    is_headline = options.pop("headline")
    warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
    if saved:
        results = _load(parser, saved)
        out = out or (saved[0].parent if len(saved) == 1 else None)
    else:
        _check_choices(parser, device, options, is_headline)
        results, out = _run(device, options, out, is_headline)
    if results.cells:
        module = gpu_report if isinstance(results, GpuResults) else page
        print(f"\n{module.summary(results, results.ops)}")
    if not out:
        print("\nThis was not the full benchmark, so it is saved only to an --out other than docs.")
    elif isinstance(results, GpuResults):
        _write_gpu(results, out)
    else:
        _write(results, out)


def _run(
    device: str, options: dict[str, Any], out: Path | None, is_headline: bool
) -> tuple[Results, Path | None]:
    """The results, and the folder for them. Only a full run may replace the manual's."""
    full = gpu_run.FULL if device == "cuda" else Plan()
    chosen = {name: value for name, value in options.items() if value is not None}
    plan = replace(gpu_run.HEADLINE if is_headline else full, **chosen)
    if out and out.resolve() == DOCS:
        out = None

    def save(results: Results) -> None:
        if out or plan == full:
            name = "benchmark-cuda.json" if device == "cuda" else "benchmark.json"
            results.save((out or _UNFINISHED) / name)

    try:
        results, done = (
            gpu_run.run(plan, Card.current(), save) if device == "cuda" else run(plan, save)
        )
    except DisagreementError as error:
        sys.exit(f"Results disagree. {error}")
    return results, out or (DOCS if done == full else None)


def _check_choices(
    parser: argparse.ArgumentParser, device: str, options: dict[str, Any], is_headline: bool
) -> None:
    for option, offered in _CHOICES[device].items():
        if others := [name for name in options[option] or () if name not in offered]:
            parser.error(f"--device {device} has no --{option} {' '.join(others)}")
    if device == "cuda":
        _check_gpu()
    elif is_headline:
        parser.error(f"--device {device} has no --headline")


def _check_gpu() -> None:
    if not torch.cuda.is_available():
        sys.exit(f"--device cuda needs an NVIDIA GPU, and torch {torch.__version__} finds none")


def _load(parser: argparse.ArgumentParser, paths: list[Path]) -> Results:
    """The files say which device they are from, so that no page gets the other's figures."""
    if all(map(GpuResults.is_in, paths)):
        return GpuResults.joined(paths)
    if any(map(GpuResults.is_in, paths)):
        parser.error("--redraw cannot join a run on a GPU with one on the CPU")
    return Results.joined(paths)


def _write_gpu(results: GpuResults, folder: Path) -> None:
    results.save(folder / "benchmark-cuda.json")
    (folder / "benchmark-cuda.md").write_text(gpu_report.page(results), encoding="utf-8")
    print(f"\nWrote {folder / 'benchmark-cuda.md'}")


def _write(results: Results, folder: Path) -> None:
    results.save(folder / "benchmark.json")
    (folder / "benchmark.md").write_text(page.page(results), encoding="utf-8")
    if any(results.speedup(op, FORWARD, "dgl") for op in results.ops):
        from benchmarks import chart  # Only this needs Matplotlib.

        chart.draw(results, folder / "benchmark.svg")
    print(f"\nWrote {folder / 'benchmark.md'}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    ops = (*ALL_OPS, gpu_run.HOST, gpu_run.MODELS)
    add("--device", choices=_CHOICES, default="cpu", help="default: %(default)s")
    add("--headline", action="store_true", help="on a GPU, only the main figures")
    add("--ops", nargs="+", choices=ops, metavar="OP", help="any of: %(choices)s")
    add("--graphs", nargs="+", choices=GPU_GRAPHS, metavar="GRAPH", help="any of: %(choices)s")
    add("--widths", nargs="+", type=count, help=f"default: {WIDTHS}, or {ALL_WIDTHS}")
    add("--peers", nargs="*", choices=Plan.peers, help="give none to time only mpkernels")
    add("--threads", type=count, help=f"default: {Plan.threads}")
    budgets = f"{Plan.budget}, or {gpu_run.FULL.budget} on a GPU"
    add("--budget", type=seconds, help=f"seconds a contender gets in a cell ({budgets})")
    add("--repeats", type=count, help="a fixed number of timed calls, in place of the budget")
    add("--out", type=Path, help="the folder for benchmark.md, .svg and .json")
    redraw = "write the page and chart of an earlier run, or join several: later rows win"
    add("--redraw", nargs="+", type=Path, metavar="JSON", help=redraw)
    return parser


if __name__ == "__main__":
    main()
