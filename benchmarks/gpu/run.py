"""A run on a GPU from start to end, printing each figure as it comes."""

from dataclasses import replace

import torch

from benchmarks.gpu import graphs, report
from benchmarks.gpu.card import Card
from benchmarks.gpu.kernels import GpuArena
from benchmarks.gpu.results import GpuResults
from benchmarks.memory import measure_footprint
from benchmarks.ops import OPS, Workload
from benchmarks.report import LEGEND, footprint_line
from benchmarks.run import ALL_WIDTHS, Plan, is_installed, processor, software
from benchmarks.timing import Schedule

HOST = "host"
FULL = Plan(
    ops=(*OPS, HOST),
    graphs=("tolokers", "cnr-2000", *graphs.GENERATED),
    widths=ALL_WIDTHS,
    peers=("torch", "pyg"),
    budget=0.02,
)
_HOST_GRAPH = (5_000, 50_000)  # It has hubs, which cost a launch more.


def run(plan: Plan, card: Card) -> tuple[GpuResults, Plan]:
    """The results, and the part of the plan that this machine had the means for."""
    torch.set_num_threads(plan.threads)
    torch.manual_seed(0)
    plan = replace(plan, peers=tuple(filter(is_installed, plan.peers)))
    results = GpuResults([f"{card.description}; host: {processor()}", software(plan)])
    print(*results.setup, LEGEND, sep="\n")

    if HOST in plan.ops:
        _run_host(plan, card, results)
    done = []
    for name in plan.graphs if set(plan.ops) - {HOST} else ():
        try:
            _run_graph(plan, card, name, results)
            done.append(name)
        except (FileNotFoundError, torch.OutOfMemoryError) as error:
            print(f"Skipping {name}: {error}")
    return results, replace(plan, graphs=tuple(done))


def _run_host(plan: Plan, card: Card, results: GpuResults) -> None:
    arena = GpuArena(HOST, graphs.skewed_on(card.device, *_HOST_GRAPH), plan.peers)
    schedule = Schedule(plan.budget, plan.repeats, card.host_clock)
    for name in [name for name in plan.ops if name in OPS] or OPS:
        if widths := plan.widths_of(name, HOST):
            results.host.append(arena.cell(name, max(widths), schedule))
            print(report.cell_line(results.host[-1]), flush=True)


def _run_graph(plan: Plan, card: Card, graph: str, results: GpuResults) -> None:
    edges = graphs.load(graph, card.device)
    arena = GpuArena(graph, edges, plan.peers)
    results.setup.append(f"{graph}: {edges.describe()}")
    print(results.setup[-1])
    schedule = Schedule(plan.budget, plan.repeats, card.device_clock)
    for name in (name for name in plan.ops if name in OPS):
        for width in plan.widths_of(name, graph):
            results.cells.append(cell := arena.cell(name, width, schedule))
            print(report.cell_line(cell), flush=True)
            if OPS[name].layer and not cell.out_of_memory:
                workload = Workload(edges, width)
                footprint = measure_footprint(arena, name, graph, workload, card.gauge)
                results.footprints.append(footprint)
                print(footprint_line(footprint), flush=True)
