"""Times mpkernels beside DGL and plain torch on every kind of op, type, shape and graph.

It prints each group's mean, the cells in which we lose most, and our own steepest cliffs.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import torch

from benchmarks import contenders
from benchmarks.agreement import DisagreementError
from benchmarks.report import write_report
from benchmarks.run import Plan, is_installed, processor, software
from benchmarks.sweep import report
from benchmarks.sweep.cases import AGAINST_OURSELVES, GROUPS, Case
from benchmarks.sweep.measure import Cell, SweepGraph
from benchmarks.timing import Schedule
from mpkernels._backends.cpu.runtime import instruction_sets

_BUDGET = 0.005
_LARGE = 20  # times the budget, for the few cases with millions of edges


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(argv)
    torch.set_num_threads(options.threads)
    peers = ("dgl",) if is_installed("dgl") else ()
    cells = []
    try:
        for cell in _sweep(options, contenders.load("dgl") if peers else None):
            cells.append(cell)
            if options.verbose:
                print(report.cell_line(cell), flush=True)
    except DisagreementError as error:
        sys.exit(f"Results disagree. {error}")
    if not cells:
        parser.error(f"no case matches {options.match.pattern!r}")
    print(f"\n{report.findings(cells)}")
    if options.out:
        setup = [f"{processor()}, threads: {options.threads}", software(Plan(peers=peers))]
        write_report(options.out / "sweep.md", report.page(setup, cells))


def _sweep(options: argparse.Namespace, dgl: ModuleType | None) -> Iterator[Cell]:
    for group in options.groups:
        peer, factor = (None, _LARGE) if group in AGAINST_OURSELVES else (dgl, 1)
        schedule = Schedule(factor * options.budget, options.repeats)
        by_graph: dict[tuple[str, int], list[Case]] = defaultdict(list)
        for case in GROUPS[group]():
            if options.match.search(str(case)):
                by_graph[case.graph, options.edges or case.num_edges].append(case)
        for (graph, size), cases in by_graph.items():
            print(f"{group}: {len(cases)} cases on {graph}, {size:,} edges", flush=True)
            prepared = SweepGraph(graph, size, options.isas, options.threads, peer)
            for case in cases:
                yield from prepared.measure(group, replace(case, num_edges=size), schedule)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    offered = instruction_sets()
    usual = [isa for isa in offered if isa in (offered[0], "avx2")]
    add("--groups", nargs="+", choices=GROUPS, default=list(GROUPS), help="default: all")
    match = "a regular expression for the cases' names, such as 'u_div_e (max|min) .* float32'"
    add("--match", type=re.compile, default="", help=match)
    add("--isas", nargs="+", choices=offered, default=usual, help="default: %(default)s")
    add("--edges", type=int, help="a number of edges in place of each case's own")
    add("--threads", type=int, default=Plan.threads, help="default: %(default)s")
    add(
        "--budget",
        type=float,
        default=_BUDGET,
        help="seconds for a way in a round (%(default)s)",
    )
    add("--repeats", type=int, help="a fixed number of timed calls, in place of the budget")
    add("--verbose", action="store_true", help="print every cell")
    add("--out", type=Path, help="the folder for sweep.md")
    return parser


if __name__ == "__main__":
    main()
