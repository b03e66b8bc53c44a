"""The page docs/benchmark.md. It summarises a run, whose every cell is in benchmark.json."""

from collections.abc import Iterator

from benchmarks.kernels import WARM_UP_STEPS
from benchmarks.layers import HEADS
from benchmarks.ops import OPS, Family
from benchmarks.report import bullets, memory_table, milliseconds, number, pair, place, table
from benchmarks.results import BOTH, FORWARD, MODES, NAMES, PEERS, US, Cell, Results, Seconds, mean
from benchmarks.sampling import SAMPLING_TASKS, SEEDS, STEPS, WALKS
from benchmarks.small import TASKS, WIDTH
from benchmarks.timing import MIN_CALLS

_CLOSEST = 5  # the comparisons that are listed even if we win them

_INTRODUCTION = """\
# Benchmark

This page times single ops and layers on the CPU, beside DGL, `torch.sparse` and PyG. Whole programs
gain less, because much of their time goes elsewhere: see [Performance](performance.md).
`make bench` writes the page, and saves every measurement in [benchmark.json](benchmark.json).

![Speed beside DGL, torch.sparse and PyG](benchmark.svg)"""

_SPEEDUPS = """\
## Speedups

Each entry says how many times as fast mpkernels is, forward / forward plus backward, as the
geometric mean over graphs and widths. Below 1, mpkernels is slower. The last column compares our
forward pass with a [bare loop](#method) that only moves the data."""

_FAMILIES = {
    Family.SPMM: "These are `update_all` with a builtin message and reducer.",
    Family.SDDMM: "These are `apply_edges` with a builtin message.",
    Family.ATTENTION: f"""\
Models run the softmax with one column for each head, as the first row does. The wide row has 16
columns or more, which few models need. Dot attention has {HEADS} heads and calls our fused
`ops.dot_attention`, so a DGL program must be edited to get that figure. DGL runs `u_dot_v`,
`edge_softmax` and `u_mul_e_sum`, and PyG runs the message of `TransformerConv`.
The published shapes are 8×8, 8×10, 4×24 and 2×50.""",  # noqa: RUF001
    Family.LAYERS: f"""\
Two layers of width 64 run on tolokers in training mode, with an ELU between them and the same
weights in every library. Attention has {HEADS} heads, and dropout has a rate of 0.5.""",
}

_SAMPLING = f"""\
## Sampling

A minibatch is three blocks around {SEEDS:,} random nodes, with no fields. `random_walk` makes
{WALKS:,} walks of {STEPS} steps. DGL gets the faster of its fused and plain samplers. Samples are
checked against the graph before and after timing, and only correct ones count: with 32-bit ids on
several threads, DGL 2.1's fused sampler loses nodes after its first call."""

_METHOD = f"""\
## Method

- **The same rule times every library.** A cell is an op on a graph at a width, and a library may
  have several ways to compute it. Each way warms up with one untimed forward and backward pass,
  whose output and gradients must match ours, with dropout off. The ways then take turns in one
  process until each has made at least {MIN_CALLS} calls and spent its time budget. A library gets
  the median of its fastest way. No cell is measured again because of its result.
- **Graphs are prepared beforehand.** Formats are built off the clock, and every sparse product
  gets {WARM_UP_STEPS} warm-up steps, in which mpkernels may
  [reorder rows](performance.md#row-reordering). Data is float32. The backward pass starts from a
  dense gradient and computes one for every input.
- **mpkernels pools memory pages, and the peers do not.** Our results of 16 MiB or more reuse
  freed pages, and those of 4 MiB or more ask for huge pages. The peers use torch's default
  allocator, which maps large tensors afresh and pays for the page faults. That is part of our
  lead, most of all where an op writes a wide row for each edge.
- **DGL** runs the same code as mpkernels, with edge data in the graph's own order. It gets the
  faster of 32-bit and 64-bit ids, and may use sorted edges for attention and layers.
- **torch and PyG** get their edges and edge data already sorted by destination. torch runs
  `sparse.mm` and `sampled_addmm`, with a prepared transpose for the backward pass of sums. PyG
  runs its sparse product where it has one, and otherwise gathers and scatters. Its `GCNConv`
  gets its normalisation ready made.
- **The bare loop**, `benchmarks/bare_loop.cpp`, loads and stores the rows of an op's forward
  pass and does no arithmetic. It is compiled for the processor and the width, and gets the
  fastest of several edge orders and prefetch distances. It is a reference, not a bound: a kernel
  can beat it.
- **Expect noise.** On a shared virtual machine, a cell can vary by a third from run to run.
  Ratios also depend on the processor."""


def page(results: Results) -> str:
    sections = (_speedups, _closest, _times, _small, _sampling, _memory)
    parts = [part for section in sections for part in section(results)]
    return "\n\n".join([_INTRODUCTION, bullets(results.setup), *parts, _METHOD]) + "\n"


def summary(results: Results, ops: list[str]) -> str:
    """A table of mean speedups, with a column for each peer that offers one of the ops."""
    peers = [peer for peer in PEERS if any(results.speedup(op, BOTH, peer) for op in ops)]
    bare = {op: _speed_beside_bare_loop(results, op) for op in ops}
    columns = {
        NAMES[peer]: [pair(results.speedup(op, mode, peer) for mode in MODES) for op in ops]
        for peer in peers
    }
    if any(bare.values()):
        columns["Bare loop"] = [f"{ratio:.2f}" if ratio else "-" for ratio in bare.values()]
    titles = [OPS[op].title for op in ops]
    return table(["Op", *columns], map(list, zip(titles, *columns.values(), strict=True)))


def _speed_beside_bare_loop(results: Results, op: str) -> float | None:
    cells = results.cells_of(op)
    return mean(cell.bare_loop / cell.seconds[FORWARD][US] for cell in cells if cell.bare_loop)


def _speedups(results: Results) -> Iterator[str]:
    if results.cells:
        yield _SPEEDUPS
    for family, text in _FAMILIES.items():
        if ops := [op for op in results.ops if OPS[op].family is family]:
            yield from (f"### {family.value}", text, summary(results, ops))


def _closest(results: Results) -> Iterator[str]:
    ratios = sorted(
        (seconds[peer] / seconds[US], place(cell), mode, NAMES[peer])
        for cell in results.cells
        for mode, seconds in cell.seconds.items()
        for peer in seconds.keys() - {US}
    )
    if ratios:
        losses = sum(ratio < 1 for ratio, *_ in ratios)
        yield "## Where a peer is faster"
        yield (
            f"The means above come from {len(ratios)} comparisons, and a peer is faster in "
            f"{losses}. These are the worst for mpkernels, with every loss among them."
        )
        rows = ([*where, f"{ratio:.2f}"] for ratio, *where in ratios[: max(losses, _CLOSEST)])
        yield table(["Cell", "Pass", "Peer", "Speedup"], rows)


def _times(results: Results) -> Iterator[str]:
    if cells := [_typical(results.cells_of(op)) for op in results.ops]:
        yield "## Times"
        yield "These are milliseconds for forward plus backward, in one cell of each op."
        rows = ([place(c), *(milliseconds(c.seconds[BOTH].get(n)) for n in NAMES)] for c in cells)
        yield table(["Cell", *NAMES.values()], rows)


def _typical(cells: list[Cell]) -> Cell:
    """The nearest to a usual width, on the last graph that has it."""
    return min(reversed(cells), key=lambda cell: abs(cell.width - 64))


def _small(results: Results) -> Iterator[str]:
    if results.small:
        yield "## Small graphs"
        yield (
            f"On molecules with {WIDTH} features, the cost of a call outweighs that of its kernel. "
            "A scoped call also enters `local_scope` and sets its input field."
        )
        timed = (key for key in TASKS if key in results.small)
        yield _beside_dgl({TASKS[key].title: results.small[key] for key in timed})


def _sampling(results: Results) -> Iterator[str]:
    if results.sampling:
        rows = sorted(results.sampling, key=lambda row: row.op)
        yield _SAMPLING
        yield _beside_dgl({f"{SAMPLING_TASKS[r.op].title}, {r.graph}": r.seconds for r in rows})
        means = []
        for op, task in SAMPLING_TASKS.items():
            times = (row.seconds for row in rows if row.op == op)
            if ratio := mean(t["dgl"] / t[US] for t in times if "dgl" in t):
                means.append(f"{number(ratio)} for `{task.title}`")
        if means:
            yield f"The geometric mean speedup is {' and '.join(means)}."


def _beside_dgl(tasks: dict[str, Seconds]) -> str:
    def row(title: str, seconds: Seconds) -> list[str]:
        ours, dgl = seconds[US], seconds.get("dgl")
        return [title, milliseconds(ours), milliseconds(dgl), number(dgl and dgl / ours)]

    return table(["Task", "mpkernels, ms", "DGL, ms", "Speedup"], map(row, tasks, tasks.values()))


def _memory(results: Results) -> Iterator[str]:
    if results.footprints:
        last = results.footprints[-1]
        yield "## Memory"
        yield (
            "This is the peak growth of resident memory in MB, during forward plus backward. "
            "Our page pool is emptied first, and each peer gets its leanest way. For scale, a "
            f"message for each edge of {last.graph} at width {last.width} would take "
            f"{number(last.messages / 1e6)} MB."
        )
        yield memory_table(results, NAMES)
