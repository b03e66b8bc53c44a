"""A run on a GPU from start to end, printing each figure as it comes."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from benchmarks.gpu import graphs, models, report
from benchmarks.gpu.card import Card
from benchmarks.gpu.kernels import GpuArena
from benchmarks.gpu.results import GpuResults
from benchmarks.memory import measure_footprint
from benchmarks.ops import OPS, Workload
from benchmarks.report import LEGEND, footprint_line
from benchmarks.run import ALL_WIDTHS, Plan, is_installed, processor, software
from benchmarks.timing import Schedule

HOST, MODELS = "host", "models"
FULL = Plan(
    ops=(*OPS, HOST, MODELS),
    graphs=("tolokers", "cnr-2000", *graphs.GENERATED),
    widths=ALL_WIDTHS,
    peers=("torch", "pyg"),
    budget=0.02,
)
HEADLINE = replace(
    FULL,
    ops=("copy_u_sum", "copy_u_max", "u_mul_e_sum", "u_dot_v", "dot_attention", "gat", "gcn", HOST),
    graphs=("skewed-1m", "skewed-10m"),
    widths=(64,),
)
_MODEL_BUDGETS = 10  # for a step, which takes as long as many kernels
_HOST_GRAPH = (5_000, 50_000)  # It has hubs, which cost a launch more.
_FAILED = "Failed: "


def run(plan: Plan, card: Card, save: Callable[[GpuResults], None]) -> tuple[GpuResults, Plan]:
    """The results, and the part of the plan that this machine had the means for.

    ``save`` gets the results so far after each measurement. If any fails, the run ends in an error.
    """
    torch.set_num_threads(plan.threads)
    torch.manual_seed(0)
    plan = replace(plan, peers=tuple(filter(is_installed, plan.peers)))
    results = GpuResults([f"{card.description}; host: {processor()}", software(plan)])
    print(*results.setup, LEGEND, sep="\n")

    def follow(lines: Iterator[str]) -> None:
        for line in lines:
            print(line, flush=True)
            save(results)

    if HOST in plan.ops:
        follow(_host(plan, card, results))
    done = []
    for name in plan.graphs if OPS.keys() & plan.ops else ():
        try:
            follow(_graph(plan, card, name, results))
            done.append(name)
        except (FileNotFoundError, torch.OutOfMemoryError) as error:
            print(f"Skipping {name}: {error}")
    if MODELS in plan.ops:
        follow(_models(plan, card, results))
    if failures := [line for line in results.setup if line.startswith(_FAILED)]:
        save(results)
        sys.exit("\n".join(failures))
    return results, replace(plan, graphs=tuple(done))


@contextmanager
def _attempt(what: str, results: GpuResults) -> Iterator[None]:
    """Time on a card is short, so a wrong answer or an error costs only its own measurement."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        results.setup.append(f"{_FAILED}{what}: {error!r}")


def _models(plan: Plan, card: Card, results: GpuResults) -> Iterator[str]:
    schedule = Schedule(_MODEL_BUDGETS * plan.budget, plan.repeats, card.device_clock)
    for name in models.MODELS:
        with _attempt(name, results):
            results.models.append(models.measure(name, card, schedule))
            yield report.model_line(results.models[-1])


def _host(plan: Plan, card: Card, results: GpuResults) -> Iterator[str]:
    arena = GpuArena(HOST, graphs.skewed_on(card.device, *_HOST_GRAPH), plan.peers)
    schedule = Schedule(plan.budget, plan.repeats, card.host_clock)
    for name in [name for name in plan.ops if name in OPS] or OPS:
        if widths := plan.widths_of(name, HOST):
            with _attempt(f"{name} on the host", results):
                results.host.append(arena.cell(name, max(widths), schedule))
                yield report.cell_line(results.host[-1])


def _graph(plan: Plan, card: Card, graph: str, results: GpuResults) -> Iterator[str]:
    edges = graphs.load(graph, card.device)
    arena = GpuArena(graph, edges, plan.peers)
    results.setup.append(f"{graph}: {edges.describe()}")
    yield results.setup[-1]
    schedule = Schedule(plan.budget, plan.repeats, card.device_clock)
    for name in (name for name in plan.ops if name in OPS):
        for width in plan.widths_of(name, graph):
            with _attempt(f"{name} on {graph} at width {width}", results):
                results.cells.append(cell := arena.cell(name, width, schedule))
                yield report.cell_line(cell)
                if OPS[name].layer and not cell.out_of_memory:
                    workload = Workload(edges, width)
                    footprint = measure_footprint(arena, name, graph, workload, card.gauge)
                    results.footprints.append(footprint)
                    yield footprint_line(footprint)
