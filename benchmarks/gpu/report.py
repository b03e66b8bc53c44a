"""A GPU's results as text: lines for the terminal, and the page of tables."""

from collections.abc import Iterator

from benchmarks import report
from benchmarks.gpu.results import GPU_NAMES, WAYS, GpuCell, GpuResults, ModelRow
from benchmarks.ops import OPS
from benchmarks.report import bullets, memory_table, pair, place, table
from benchmarks.results import FORWARD, MODES, US

_PEERS = [library for library in GPU_NAMES if library != US]

_METHOD = """\
- Outputs and gradients are compared with each peer's before it is timed, in float32. They
  must agree to 1e-4, and the gradients of attention layers to 1e-2.
- A time is the median between two CUDA events, after kernels are compiled and with the L2 cache
  emptied. The backward pass starts from a ready, dense gradient and gives one to every input.
- Host time runs from the call until it returns, on an idle GPU. For mpkernels it includes
  `local_scope` and setting the fields.
- Graph formats are built beforehand, and each peer is credited with its fastest way.
- mpkernels runs `update_all` and `apply_edges`, with edge data in the graph's own order. The
  peers get their edges and edge data already sorted by destination.
- cuSPARSE is torch's `sparse.mm` and `sampled_addmm`, with a prepared transpose for the backward
  pass. PyG gathers and scatters, or runs its sparse product for sums. DGL's build on PyPI has no
  CUDA.
- Out of memory means that the forward and backward pass, or its comparison with ours, did not fit
  beside every library's form of the graph. Such a cell counts in no mean.
- Attention splits the width into 4 heads. Dot attention calls our fused `ops.dot_attention`, and in
  PyG it is the message of `TransformerConv`.
- Layers run two deep, in training mode, with an ELU between them and the same weights in every
  library. Dropout is on the attention, at a rate of 0.5, and is off while answers are compared.
  PyG's `GCNConv` gets its normalisation ready made.
- Models are DGL programs, so they have no peer. A step includes Adam's, on a batch that stays on
  the GPU. Outputs and gradients are compared with those of the unfused step."""


def cell_line(cell: GpuCell) -> str:
    line = report.cell_line(cell) if US in cell.seconds[FORWARD] else f"{place(cell):56}"
    return line + "".join(f" | {GPU_NAMES[name]} out of memory" for name in cell.out_of_memory)


def model_line(row: ModelRow) -> str:
    return f"{row.op:56} " + " | ".join(map(": ".join, zip(WAYS, _steps(row), strict=True)))


def page(results: GpuResults) -> str:
    libraries = list(GPU_NAMES.values())
    parts = [
        "# Benchmark on a GPU",
        "`python -m benchmarks --device cuda` writes this page. `--help` shows how to run a part.",
        bullets(results.setup),
        "## Summary",
        "How many times faster mpkernels is, forward / forward plus backward, as the geometric "
        "mean over graphs and widths.",
        summary(results, results.ops),
    ]
    if results.host:
        rows = ([OPS[cell.op].title, *_times(cell, 1e6)] for cell in results.host)
        parts += ["## Host time", "Microseconds, forward / forward plus backward."]
        parts.append(table(["Op", *libraries], rows))
    if results.footprints:
        parts += ["## Memory", "Peak growth of allocated memory in MB, forward plus backward."]
        parts.append(memory_table(results, GPU_NAMES))
    if results.models:
        rows = ([row.op, row.graph, *_steps(row)] for row in results.models)
        parts += ["## Models", "A training step, and its peak growth of allocated memory."]
        parts.append(table(["Model", "Size", *WAYS.values()], rows))
    parts += ["## Method", _METHOD]
    parts += ["## Every cell", "Milliseconds, forward / forward plus backward."]
    for op in results.ops:
        rows = ([cell.graph, str(cell.width), *_times(cell, 1e3)] for cell in results.cells_of(op))
        parts += [f"### {OPS[op].title}", table(["Graph", "Width", *libraries], rows)]
    return "\n\n".join(parts) + "\n"


def summary(results: GpuResults, ops: list[str]) -> str:
    def row(op: str) -> list[str]:
        ratios = (pair(results.speedup(op, mode, peer) for mode in MODES) for peer in _PEERS)
        return [OPS[op].title, *ratios]

    return table(["Op", *(GPU_NAMES[peer] for peer in _PEERS)], map(row, ops))


def _steps(row: ModelRow) -> Iterator[str]:
    for way in WAYS:
        if way in row.peak:
            yield f"{report.milliseconds(row.seconds[way])} ms, {row.peak[way] / 1e6:.0f} MB"
        else:
            yield "out of memory"


def _times(cell: GpuCell, per_second: float) -> Iterator[str]:
    for library in GPU_NAMES:
        if library in cell.seconds[FORWARD]:
            yield pair(cell.seconds[mode][library] * per_second for mode in MODES)
        else:
            yield "out of memory" if library in cell.out_of_memory else "-"
