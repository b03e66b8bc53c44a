"""Results as text: lines for the terminal, and the page of tables."""

from collections.abc import Iterable, Iterator

from benchmarks import limit, sampling
from benchmarks.ops import OPS
from benchmarks.results import (
    MODES,
    NAMES,
    US,
    Cell,
    Footprint,
    Results,
    SamplingRow,
    Seconds,
    mean,
)
from benchmarks.sampling import SAMPLING_TASKS
from benchmarks.small import TASKS
from benchmarks.targets import Verdict, place, verdicts

_PEERS = [library for library in NAMES if library != US]
_SHARE = "Share of the limit"

_METHOD = """\
- Outputs and gradients are compared with each peer's before anything is timed.
- All run in one process, in turns, in float32. A time is the median of as many calls as fit a
  budget, so the slowest are timed once. The backward pass starts from a ready, dense gradient
  and gives one to every input.
- Graph formats are built beforehand, our [tours](performance.md#row-reordering) too, and
  each peer is credited with its fastest way. Only cnr-2000 keeps a tour: its ids are shuffled, so
  that no library finds neighbours side by side, and the tour wins part of that back.
- Our results of 16 MiB and more reuse freed pages, as in a training loop. The peers' come from
  torch's allocator, which maps those over 32 MiB afresh.
- mpkernels and DGL run the same `update_all` and `apply_edges` code, with edge data in the
  graph's own order. DGL is tried with 32-bit and 64-bit ids.
- torch and PyG get their edges and edge data already sorted by destination. torch runs
  `sparse.mm` and `sampled_addmm`, with a prepared transpose for the backward pass of sums. PyG
  runs its sparse product where it has one, and otherwise gathers and scatters.
- For attention and layers, which take no edge data, DGL is also tried on sorted edges. Its dot
  attention is `u_dot_v`, `edge_softmax` and `u_mul_e_sum`."""

ATTENTION_METHOD = """\
- Attention splits the width into 4 heads. PyG's dot attention is the message of `TransformerConv`.
- Layers run on tolokers at width 64, in training mode, with an ELU between them and no self-loops
  added. Every library gets the same weights, which get a gradient too. Dropout is on the attention,
  at a rate of 0.5, and is off while answers are compared.
- PyG's `GCNConv` gets its normalisation ready made. It and `SAGEConv` are tried on a CSR matrix and
  on the sparse product of `EdgeIndex`, which keeps a transpose."""


def cell_line(cell: Cell) -> str:
    modes = (
        f"{label} {_times(cell.seconds[mode])} limit {_percent(cell.share(mode)):>4}"
        for label, mode in zip(("fwd", "f+b"), MODES, strict=True)
    )
    return f"{place(cell):40} " + " | ".join(modes)


def small_line(key: str, seconds: Seconds) -> str:
    return f"{TASKS[key].title:44} {_times(seconds)}"


def sampling_line(row: SamplingRow) -> str:
    return f"{SAMPLING_TASKS[row.op].title + ', ' + row.graph:44} {_times(row.seconds)}"


def footprint_line(footprint: Footprint) -> str:
    peaks = ", ".join(f"{NAMES[name]} {_megabytes(size)}" for name, size in footprint.peak.items())
    results = _megabytes(footprint.results)
    return f"{OPS[footprint.op].title + ', peak MB':40} {peaks}; output and gradients {results}"


def verdict_line(verdict: Verdict) -> str:
    title, measured, target, met = verdict_row(verdict)
    return f"{measured:>7} {target:<8} {met:<7} {title}"


def page(results: Results) -> str:
    parts = [
        "# Benchmark",
        "`make bench` writes this page. `python -m benchmarks --help` shows how to run a part.",
        "![Speed beside DGL, torch.sparse and PyG](benchmark.svg)",
        "\n".join(f"- {line}" for line in results.setup),
        "## Summary",
        "How many times faster mpkernels is, and its share of the hardware's limit: forward / "
        "forward plus backward, as the geometric mean over graphs and widths.",
        table(["Op", *(NAMES[peer] for peer in _PEERS), _SHARE], _summary_rows(results)),
        "## Targets",
        table(["Figure", "Measured", "Target", ""], map(verdict_row, verdicts(results))),
        *_small_section(results),
        *_sampling_section(results),
        *memory_section(results, "resident", [US, "dgl", "pyg"]),
        "## Method",
        f"{_METHOD}\n{limit.METHOD}\n{ATTENTION_METHOD}",
        "## Every cell",
        "Milliseconds, forward / forward plus backward.",
    ]
    for name, op in OPS.items():
        if cells := [cell for cell in results.cells if cell.op == name]:
            parts += [f"### {op.title}", _cells_table(cells)]
    return "\n\n".join(parts) + "\n"


def number(value: float | None) -> str:
    """Three significant digits, and no exponent."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _summary_rows(results: Results) -> Iterator[list[str]]:
    for name, op in OPS.items():
        if any(cell.op == name for cell in results.cells):
            ratios = ([mean(results.speedups(name, m, peer)) for m in MODES] for peer in _PEERS)
            yield [
                op.title,
                *(" / ".join(map(number, pair)) if pair[0] else "-" for pair in ratios),
                _percents(results.share(name, mode) for mode in MODES),
            ]


def verdict_row(verdict: Verdict) -> list[str]:
    target = f"{'≤' if verdict.at_most else '≥'} {verdict.target:g}"
    return [verdict.title, f"{verdict.measured:.2f}", target, "met" if verdict.met else "missed"]


def _small_section(results: Results) -> Iterator[str]:
    if results.small:
        yield "## Small graphs\n\nMilliseconds."
        rows = (
            [TASKS[key].title, _milliseconds(seconds[US]), _milliseconds(seconds.get("dgl"))]
            for key, seconds in results.small.items()
        )
        yield table(["Task", NAMES[US], "DGL"], rows)


def _sampling_section(results: Results) -> Iterator[str]:
    if results.sampling:
        yield f"## Sampling\n\nMilliseconds.\n{sampling.METHOD}"
        rows = (
            [task.title, row.graph, *(_milliseconds(row.seconds.get(n)) for n in (US, "dgl"))]
            for op, task in SAMPLING_TASKS.items()
            for row in results.sampling
            if row.op == op
        )
        yield table(["Task", "Graph", NAMES[US], "DGL"], rows)


def memory_section(results: Results, kind: str, libraries: list[str]) -> Iterator[str]:
    def row(f: Footprint) -> list[str]:
        sizes = (f.messages, f.results, *map(f.peak.get, libraries))
        return [OPS[f.op].title, f.graph, str(f.width), *map(_megabytes, sizes)]

    if results.footprints:
        yield f"## Memory\n\nPeak growth of {kind} memory in MB, forward plus backward."
        header = ["Op", "Graph", "Width", "A message for each edge", "Output and gradients"]
        ordered = (f for name in OPS for f in results.footprints if f.op == name)
        yield table([*header, *(NAMES[library] for library in libraries)], map(row, ordered))


def _cells_table(cells: list[Cell]) -> str:
    libraries = [library for library in NAMES if library in cells[0].seconds[MODES[0]]]

    def row(cell: Cell) -> list[str]:
        pairs = ([_milliseconds(cell.seconds[m][library]) for m in MODES] for library in libraries)
        bare = " / ".join(map(_milliseconds, cell.limit.values())) or "-"
        shares = _percents(map(cell.share, MODES))
        return [cell.graph, str(cell.width), *map(" / ".join, pairs), bare, shares]

    header = ["Graph", "Width", *(NAMES[library] for library in libraries), "Bare loops", _SHARE]
    return table(header, map(row, cells))


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _times(seconds: Seconds) -> str:
    """Our time, and how many times longer each peer takes."""
    ratios = (f"{peer} {seconds[peer] / seconds[US]:5.2f}x" for peer in _PEERS if peer in seconds)
    return " ".join([f"{_milliseconds(seconds[US]):>6} ms", *ratios])


def _percent(share: float | None) -> str:
    return f"{share:.0%}" if share else "-"


def _percents(shares: Iterable[float | None]) -> str:
    return " / ".join(_percent(share) for share in shares if share) or "-"


def _milliseconds(seconds: float | None) -> str:
    return number(seconds and seconds * 1e3)


def _megabytes(size: int | None) -> str:
    return number(size and size / 1e6)
