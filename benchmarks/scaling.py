"""Checks that ten times the edges, or the graphs in a batch, cost about ten times as much.

Each size runs in a process of its own. Last comes one field of more than 2^31 elements.
The default sizes need 14 GB.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice, pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import mpkernels
from benchmarks import memory
from benchmarks.agreement import DisagreementError, check_agreement
from benchmarks.contenders.base import forward_backward
from benchmarks.contenders.dgl_api import build_graph
from benchmarks.graphs import Edges, molecule
from benchmarks.report import bullets, number, table, write_report
from benchmarks.run import Plan, processor, software
from benchmarks.sweep.graphs import uniform
from benchmarks.timing import Schedule, Trial, timed
from mpkernels import ops

_WIDTH, _ATOMS, _REPEATS = 16, 25, 3
_HUGE_WIDTH = 1024
_CHECKED_AT_ONCE = 4096  # rows

_METHOD = f"""\
- Each size runs in a fresh process. A time is the median of {_REPEATS} calls. Memory is the peak
  growth of resident memory during one more call before them.
- The large graphs have random edges, ten for each node, and float32 fields of width {_WIDTH}.
  The softmax has one head. The kernels' answers are checked against plain torch.
- Time grows faster than size where the fields outgrow a cache, since each edge then waits for main
  memory.
- A batch is made of fresh molecules of {_ATOMS} nodes, so its first `update_all` sorts their edges.
- The huge field is bfloat16, on a graph that permutes its rows, so that the sources, destinations
  and edges all pass the limit. Every element of each output and gradient is checked."""

Trials = Iterator[tuple[str, Trial[Any]]]


class Cost(NamedTuple):
    seconds: float
    peak: int  # bytes


def _graph_trials(num_edges: int) -> Trials:
    edges = uniform(num_edges)
    build = partial(build_graph, mpkernels, edges)
    yield "construction", Trial.of(build)
    yield "CSR by destination", Trial(lambda graph: graph._adjacency.csr("v"), build)
    yield "CSR by source", Trial(lambda graph: graph._adjacency.csr("u"), build)

    graph, scores = build(), torch.rand(num_edges)
    x, y = torch.rand(2, edges.num_nodes, _WIDTH)
    summing = partial(forward_backward, partial(ops.copy_u_sum, graph), [x], y)
    sums = [_sums(edges, edges.dst, x[edges.src, 0]), _sums(edges, edges.src, y[edges.dst, 0])]
    check_agreement("copy_u sum", [result[:, 0] for result in summing()], sums)
    yield "copy_u sum, forward + backward", Trial.of(summing)

    last = slice(-_CHECKED_AT_ONCE, None)
    dots = (x[edges.src[last]] * y[edges.dst[last]]).sum(1, keepdim=True)
    check_agreement("u_dot_v", [ops.u_dot_v(graph, x, y)[last]], [dots])
    yield "u_dot_v", Trial.of(ops.u_dot_v, graph, x, y)

    weights = scores[last].exp() / _sums(edges, edges.dst, scores.exp())[edges.dst[last]]
    check_agreement("edge_softmax", [ops.edge_softmax(graph, scores)[last]], [weights])
    yield "edge_softmax", Trial.of(ops.edge_softmax, graph, scores)


def _sums(edges: Edges, ids: Tensor, values: Tensor) -> Tensor:
    return torch.zeros(edges.num_nodes).index_add_(0, ids, values)


def _batch_trials(num_graphs: int) -> Trials:
    rng, fn = np.random.default_rng(0), mpkernels.function
    kinds = [molecule(_ATOMS, rng) for _ in range(100)]

    def fresh_members() -> list[Any]:
        members = [build_graph(mpkernels, edges) for edges in islice(cycle(kinds), num_graphs)]
        for member in members:
            member.ndata["h"] = torch.ones(_ATOMS, _WIDTH)
        return members

    def update_all(batch: Any) -> None:
        batch.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))

    yield "batch", Trial(mpkernels.batch, fresh_members)
    yield "first update_all", Trial(update_all, lambda: mpkernels.batch(fresh_members()))
    batch = mpkernels.batch(fresh_members())
    yield "readout", Trial.of(mpkernels.mean_nodes, batch, "h")
    yield "unbatch", Trial.of(mpkernels.unbatch, batch)


def _costs(trials: Callable[[int], Trials], size: int) -> dict[str, Cost]:
    costs = {}
    for name, trial in trials(size):
        peak = memory.peak_growth(partial(trial.call, trial.prepare()))[0]
        costs[name] = Cost(Schedule(repeats=_REPEATS).race({name: trial})[name], peak)
    return costs


def huge_field(num_rows: int) -> dict[str, float]:
    """The seconds of each kernel, forward plus backward. The field is its own upstream gradient."""
    src, dst, ids = torch.randperm(num_rows), torch.randperm(num_rows), torch.arange(num_rows)
    graph = mpkernels.graph((src, dst))
    field = torch.randn(num_rows, 1).bfloat16() * torch.randn(_HUGE_WIDTH).bfloat16()
    copies = {
        "copy_u sum": (ops.copy_u_sum, src, dst),
        "copy_e sum": (ops.copy_e_sum, ids, dst),
        "copy_u to the edges": (ops.copy_u, src, ids),
    }
    forward_backward(torch.neg, [field[:1]], field[:1])  # torch's first backward pass imports much.
    seconds = {}
    for name, (op, read, written) in copies.items():
        run = partial(forward_backward, partial(op, graph), [field], field)
        seconds[name], (out, gradient) = timed(run)
        for i, j in zip(read.split(_CHECKED_AT_ONCE), written.split(_CHECKED_AT_ONCE), strict=True):
            if not (out[j].equal(field[i]) and gradient[i].equal(field[j])):
                raise DisagreementError(f"{name} did not copy the rows of the huge field")
        del out, gradient
    return seconds


def _in_fresh_process(threads: int, call: Callable[..., Any], *args: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        return pool.submit(call, *args).result()


def _steps_table(costs: dict[int, dict[str, Cost]]) -> str:
    def row(name: str, unit: str, values: list[float]) -> list[str]:
        steps = ["", *(f" ({number(b / a)}x)" if a else "" for a, b in pairwise(values))]
        return [name, unit, *(number(v) + step for v, step in zip(values, steps, strict=True))]

    rows = []
    for name in next(iter(costs.values())):
        rows.append(row(name, "ms", [each[name].seconds * 1e3 for each in costs.values()]))
        rows.append(row("", "MB", [each[name].peak / 1e6 for each in costs.values()]))
    return table(["Task", "", *(f"{size:,}" for size in costs)], rows)


def _sections(options: argparse.Namespace) -> Iterator[str]:
    run = partial(_in_fresh_process, options.threads)
    for title, trials, sizes in [
        ("Edges in a graph", _graph_trials, options.edges),
        ("Graphs in a batch", _batch_trials, options.graphs),
    ]:
        if sizes:
            costs = {size: run(_costs, trials, size) for size in sizes}
            yield f"## {title}\n\n{_steps_table(costs)}"
    if options.rows:
        rows = ([name, number(s * 1e3)] for name, s in run(huge_field, options.rows).items())
        yield (
            f"## A field of {options.rows * _HUGE_WIDTH:,} elements\n\n"
            + table(["Forward + backward", "ms"], rows)
        )


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    if not memory.can_measure():
        sys.exit("Measuring memory needs Linux with glibc")
    parts = [
        "# Scaling",
        "Time and memory by size, with the ratio to the size before in brackets.",
        bullets([f"{processor()}, threads: {options.threads}", software(Plan(peers=()))]),
    ]
    try:
        for section in _sections(options):
            print(section, end="\n\n", flush=True)
            parts.append(section)
    except DisagreementError as error:
        sys.exit(f"Results disagree. {error}")
    if options.out:
        write_report(options.out / "scaling.md", [*parts, "## Method", _METHOD])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    add, sizes = parser.add_argument, {"nargs": "*", "type": int, "help": "default: %(default)s"}
    add("--edges", default=[10**6, 10**7, 10**8], **sizes)
    add("--graphs", default=[100, 1_000, 10_000], **sizes)
    huge = f"of the huge field, whose width is {_HUGE_WIDTH}; 0 skips it (%(default)s)"
    add("--rows", type=int, default=2_200_000, help=huge)
    add("--threads", type=int, default=Plan.threads, help="default: %(default)s")
    add("--out", type=Path, help="the folder for scaling.md")
    return parser


if __name__ == "__main__":
    main()
