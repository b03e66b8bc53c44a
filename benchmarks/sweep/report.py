"""A sweep's cells as tables, for the terminal and for sweep.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmarks.report import bullets, number, table
from benchmarks.results import MODES, mean
from benchmarks.sweep.cases import TORCH_FROM, Case
from benchmarks.sweep.cliffs import LANES, STEEP, find_cliffs
from benchmarks.sweep.measure import ROUNDS, Cell

_CLIFFS_SHOWN, _SLOWER_SHOWN = 5, 10

_METHOD = f"""\
| Group | What varies |
|---|---|
| operators, scalars | Every operator, reducer and type, at width 32 and on 1-D fields |
| targets | Each pair of `u`, `v` and `e` |
| widths | 1 to 512, odd ones too |
| broadcasts | Weights for each head or edge, inner and outer products |
| graphs | A star both ways, a chain, mostly empty rows, a batch of 2,500 molecules |
| sizes | 30 to 300,000 edges |
| half | float16 and bfloat16 against our float32, on fields that exceed the cache |
| hub | One node with 2 million edges from, or to, 200,000 others: all threads against one |

- A case is named by its message, reducer, row shapes, type, graph and number of edges. With no
  reducer it is `apply_edges`. It gives a cell for each instruction set, forward and, for floats,
  forward plus backward.
- Outputs and gradients are compared before timing, half precision within a few roundings. Where
  the argmax of a `max` or `min` is a near tie, no gradient is sent.
- mpkernels and DGL run the same `update_all` or `apply_edges` code, fields set under the clock. DGL
  gets the faster of 32-bit and 64-bit ids. It has no shifts, integers or float16.
- From {TORCH_FROM:,} edges up, torch runs `index_select`, the operator (in place where it can), and
  `scatter_reduce_` or the faster of `index_add_` and `scatter_add_`.
- Only mpkernels is held to an instruction set. The peers always use the processor's best.
- Every cell is timed in {ROUNDS} rounds, whoever wins. In a round, each way gets the median of
  the calls that fit a short budget, back to back, and its best round counts."""


def page(setup: Sequence[str], cells: Sequence[Cell]) -> list[str]:
    return ["# Sweep", bullets(setup), findings(cells), "## Method", _METHOD]


def findings(cells: Sequence[Cell]) -> str:
    isas = list(dict.fromkeys(cell.isa for cell in cells))
    slower, cliffs = list(_slower_rows(cells, isas)), list(_cliff_rows(cells))
    columns = ["Group", "Peer", "Cells", "Below 1", *isas, "Worst", "At"]
    parts = [
        "## Groups",
        "How many times faster mpkernels is than each peer: the geometric mean for each "
        "instruction set, and the worst cell of any.",
        table(columns, _group_rows(cells, isas)),
        "## Cells below 1",
        f"{len(slower)} cases have one. The worst, forward / forward plus backward:"
        if slower
        else "None.",
        slower and table(["Case", "Peer", *isas], slower[:_SLOWER_SHOWN]),
        "## Cliffs",
        f"{len(cliffs)} cases cost us {STEEP} or more times the median of those that differ on one "
        f"axis, for each edge and {LANES} elements.{' The steepest:' if cliffs else ''}",
        cliffs and table(["Cell", "Axis", "Times"], cliffs[:_CLIFFS_SHOWN]),
    ]
    return "\n\n".join(filter(None, parts))


def cell_line(cell: Cell) -> str:
    ratios = (f"{peer} {ratio:5.2f}x" for peer, ratio in cell.speedups().items())
    return f"{_place(cell):88} {number(cell.seconds * 1e3):>7} ms {' '.join(ratios)}"


def _group_rows(cells: Sequence[Cell], isas: list[str]) -> Iterator[list[str]]:
    groups: dict[tuple[str, str], list[tuple[float, Cell]]] = defaultdict(list)
    for cell in cells:
        for peer, ratio in cell.speedups().items():
            groups[cell.group, peer].append((ratio, cell))
    for key, found in groups.items():
        means = (mean(ratio for ratio, cell in found if cell.isa == isa) for isa in isas)
        worst, cell = min(found, key=lambda pair: pair[0])
        counts = len(found), sum(ratio < 1 for ratio, _ in found)
        yield [*key, *map(str, counts), *map(number, means), number(worst), _place(cell)]


def _slower_rows(cells: Sequence[Cell], isas: list[str]) -> Iterator[list[str]]:
    """One row for each case and peer, slowest first."""
    rows: dict[tuple[Case, str], dict[tuple[str, str], float]] = defaultdict(dict)
    for cell in cells:
        for peer, ratio in cell.speedups().items():
            rows[cell.case, peer][cell.isa, cell.mode] = ratio
    for (case, peer), ratios in sorted(rows.items(), key=lambda row: min(row[1].values())):
        if min(ratios.values()) < 1:
            pairs = ([number(ratios.get((isa, mode))) for mode in MODES] for isa in isas)
            yield [f"`{case}`", peer, *map(" / ".join, pairs)]


def _cliff_rows(cells: Sequence[Cell]) -> Iterator[list[str]]:
    for cell, axis, height in find_cliffs(cells):
        yield [_place(cell), axis, number(height)]


def _place(cell: Cell) -> str:
    return f"`{cell.case}`, {cell.mode}, {cell.isa}"
