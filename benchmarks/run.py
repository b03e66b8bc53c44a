"""A run from start to end, printing each figure as it comes."""

import gc
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import torch

import mpkernels
from benchmarks import contenders, memory, report
from benchmarks.graphs import GRAPHS, Edges
from benchmarks.kernels import Arena
from benchmarks.ops import OPS, Workload
from benchmarks.results import NAMES, US, Results, SamplingRow
from benchmarks.sampling import measure_sampling
from benchmarks.small import measure_small
from benchmarks.timing import Schedule

SMALL, SAMPLING, MEMORY = "small", "sampling", "memory"


@dataclass(frozen=True)
class Plan:
    """What to measure. The defaults are the full benchmark."""

    ops: Sequence[str] = (*OPS, SMALL, SAMPLING, MEMORY)
    graphs: Sequence[str] = ("tolokers", "cnr-2000", "skewed")
    widths: Sequence[int] = (16, 50, 64, 128)
    peers: Sequence[str] = tuple(contenders.PEERS)
    threads: int = 2
    budget: float = Schedule.budget
    repeats: int | None = None


def run(plan: Plan) -> tuple[Results, Plan]:
    """The results, and the part of the plan that this machine had the means for."""
    torch.set_num_threads(plan.threads)
    torch.manual_seed(0)
    plan = replace(plan, peers=tuple(filter(is_installed, plan.peers)))
    if MEMORY in plan.ops and not memory.can_measure():
        print("Skipping memory: it needs Linux with glibc")
        plan = replace(plan, ops=tuple(name for name in plan.ops if name != MEMORY))
    graphs = _load_graphs(plan.graphs) if set(plan.ops) - {SMALL} else {}
    plan = replace(plan, graphs=tuple(graphs))
    results = Results(_setup(plan, graphs))
    print(
        *results.setup, "Each line: our time, then how many times longer each peer takes.", sep="\n"
    )

    if SMALL in plan.ops:
        _run_small(plan, results)
    for name, edges in graphs.items():
        if SAMPLING in plan.ops:
            _run_sampling(plan, name, edges, results)
        if not set(plan.ops) - {SMALL, SAMPLING}:
            continue
        arena = Arena(edges, plan.peers)
        arena.warm_up()
        _run_cells(plan, arena, name, edges, results)
        if MEMORY in plan.ops:
            _run_memory(plan, arena, name, edges, results)
        del arena
        gc.collect()
    return results, plan


def _with_dgls_api(plan: Plan) -> dict[str, ModuleType]:
    return {US: mpkernels} | {p: contenders.load(p) for p in plan.peers if p == "dgl"}


def _leisurely(plan: Plan) -> Schedule:
    """For tasks that are few and brief, and so can afford more time each."""
    return Schedule(3 * plan.budget, plan.repeats)


def _run_sampling(plan: Plan, graph: str, edges: Edges, results: Results) -> None:
    for op, seconds in measure_sampling(_with_dgls_api(plan), edges, _leisurely(plan)):
        results.sampling.append(SamplingRow(op, graph, seconds))
        print(report.sampling_line(results.sampling[-1]), flush=True)


def _run_small(plan: Plan, results: Results) -> None:
    for key, seconds in measure_small(_with_dgls_api(plan), _leisurely(plan)):
        results.small[key] = seconds
        print(report.small_line(key, seconds), flush=True)


def _run_cells(plan: Plan, arena: Arena, graph: str, edges: Edges, results: Results) -> None:
    schedule = Schedule(plan.budget, plan.repeats)
    widths = {name: OPS[name].widths_on(graph, plan.widths) for name in plan.ops if name in OPS}
    for width in sorted(set().union(*widths.values())):
        workload = Workload(edges, width)
        for name in (name for name in widths if width in widths[name]):
            cell = arena.measure(name, graph, workload, schedule)
            results.cells.append(cell)
            print(report.cell_line(cell), flush=True)


def _run_memory(plan: Plan, arena: Arena, graph: str, edges: Edges, results: Results) -> None:
    """Layers on their own graph, and the ops that take the run's widths on its last."""
    for name in [name for name in plan.ops if name in OPS] or OPS:
        op = OPS[name]
        widths = op.widths_on(graph, plan.widths)
        if widths and (op.layer or (graph == plan.graphs[-1] and not op.widths)):
            workload = Workload(edges, max(widths))
            results.footprints.append(memory.measure_footprint(arena, name, graph, workload))
            print(report.footprint_line(results.footprints[-1]), flush=True)


def is_installed(peer: str) -> bool:
    try:
        contenders.load(peer)
    except ImportError as error:
        print(f"Skipping {NAMES[peer]}: {error}")
        return False
    return True


def _load_graphs(names: Sequence[str]) -> dict[str, Edges]:
    graphs = {}
    for name in names:
        try:
            graphs[name] = GRAPHS[name]()
        except FileNotFoundError as error:
            print(f"Skipping {name}: {error}")
    return graphs


def _setup(plan: Plan, graphs: dict[str, Edges]) -> list[str]:
    return [
        f"{processor()} ({torch.backends.cpu.get_cpu_capability()}), threads: {plan.threads}",
        software(plan),
        *(f"{name}: {edges.describe()}" for name, edges in graphs.items()),
    ]


def software(plan: Plan) -> str:
    packages = dict.fromkeys(["torch", *(contenders.PEERS[p] for p in plan.peers)])
    versions = [f"{package} {version(package)}" for package in packages]
    return ", ".join([f"{platform.system()}, Python {platform.python_version()}", *versions])


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()
