"""A run from start to end, printing each figure as it comes."""

import gc
import platform
import re
from collections.abc import Callable, Iterator, Sequence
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
from benchmarks.results import NAMES, PEERS, US, Results, SamplingRow
from benchmarks.sampling import measure_sampling
from benchmarks.small import measure_small
from benchmarks.timing import MIN_CALLS, Schedule

SMALL, SAMPLING, MEMORY = "small", "sampling", "memory"
ALL_OPS, ALL_WIDTHS = (*OPS, SMALL, SAMPLING, MEMORY), (16, 50, 64, 128)

# The full benchmark spends its time on repeated calls, so it has few cells. Most widths are those
# at which peers come closest: narrow rows, and rows that are not whole cache lines.
WIDTHS = {"tolokers": (16, 50), "cnr-2000-ordered": (16,), "skewed": (64,)}
# A peer needs minutes for each of the cells that these two leave out.
_SOFTMAX_WIDTHS = (16,)
_DEFAULT_OPS = tuple(op for op in ALL_OPS if op != "gatv2")  # GATv2Conv runs with dropout.


@dataclass(frozen=True)
class Plan:
    """What to measure. The defaults are the full benchmark."""

    ops: Sequence[str] = _DEFAULT_OPS
    graphs: Sequence[str] = tuple(WIDTHS)
    widths: Sequence[int] | None = None  # if not each graph's own
    peers: Sequence[str] = PEERS
    threads: int = 2
    budget: float = Schedule.budget
    repeats: int | None = None

    def widths_of(self, op: str, graph: str) -> Sequence[int]:
        default = _SOFTMAX_WIDTHS if op == "edge_softmax" else WIDTHS.get(graph, ALL_WIDTHS)
        return OPS[op].widths_on(graph, self.widths or default)


def run(plan: Plan, save: Callable[[Results], None]) -> tuple[Results, Plan]:
    """The results, and the part of the plan that this machine had the means for.

    ``save`` gets the results so far after each measurement.
    """
    torch.set_num_threads(plan.threads)
    torch.manual_seed(0)
    plan = replace(plan, peers=tuple(filter(is_installed, plan.peers)))
    if MEMORY in plan.ops and not memory.can_measure():
        print("Skipping memory: it needs Linux with glibc")
        plan = replace(plan, ops=tuple(name for name in plan.ops if name != MEMORY))
    graphs = _load_graphs(plan.graphs) if set(plan.ops) - {SMALL} else {}
    plan = replace(plan, graphs=tuple(graphs))
    results = Results(_setup(plan, graphs))
    print(*results.setup, report.LEGEND, sep="\n")
    for line in _measure(plan, graphs, results):
        print(line, flush=True)
        save(results)
    return results, plan


def _measure(plan: Plan, graphs: dict[str, Edges], results: Results) -> Iterator[str]:
    """Adds each measurement to the results, and yields its line for the terminal."""
    if SMALL in plan.ops:
        yield from _small(plan, results)
    for name, edges in graphs.items():
        if SAMPLING in plan.ops:
            yield from _sampling(plan, name, edges, results)
        if set(plan.ops) - {SMALL, SAMPLING}:
            arena = Arena(edges, plan.peers)
            arena.warm_up()
            yield from _cells(plan, name, arena, results)
            if MEMORY in plan.ops:
                yield from _memory(plan, name, arena, results)
            del arena
            gc.collect()


def _with_dgls_api(plan: Plan) -> dict[str, ModuleType]:
    return {US: mpkernels} | {p: contenders.load(p) for p in plan.peers if p == "dgl"}


def _leisurely(plan: Plan) -> Schedule:
    """For tasks that are few and brief, and so can afford more time each."""
    return Schedule(3 * plan.budget, plan.repeats)


def _sampling(plan: Plan, graph: str, edges: Edges, results: Results) -> Iterator[str]:
    for op, seconds in measure_sampling(_with_dgls_api(plan), edges, _leisurely(plan)):
        results.sampling.append(SamplingRow(op, graph, seconds))
        yield report.sampling_line(results.sampling[-1])


def _small(plan: Plan, results: Results) -> Iterator[str]:
    for key, seconds in measure_small(_with_dgls_api(plan), _leisurely(plan)):
        results.small[key] = seconds
        yield report.small_line(key, seconds)


def _cells(plan: Plan, graph: str, arena: Arena, results: Results) -> Iterator[str]:
    schedule = Schedule(plan.budget, plan.repeats)
    widths = {name: plan.widths_of(name, graph) for name in plan.ops if name in OPS}
    for width in sorted(set().union(*widths.values())):
        workload = Workload(arena.edges, width)
        for name in (name for name in widths if width in widths[name]):
            results.cells.append(arena.measure(name, graph, workload, schedule))
            yield report.cell_line(results.cells[-1])


def _memory(plan: Plan, graph: str, arena: Arena, results: Results) -> Iterator[str]:
    """Layers on their own graph, and the ops that take the run's widths on its last."""
    for name in [name for name in plan.ops if name in OPS] or OPS:
        op, widths = OPS[name], plan.widths_of(name, graph)
        if widths and (op.layer or (graph == plan.graphs[-1] and not op.widths)):
            workload = Workload(arena.edges, max(widths))
            results.footprints.append(memory.measure_footprint(arena, name, graph, workload))
            yield report.footprint_line(results.footprints[-1])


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
    calls = f"at least {MIN_CALLS} calls, and a budget of {plan.budget:g} seconds"
    lines = [
        f"{processor()} ({torch.backends.cpu.get_cpu_capability()}), threads: {plan.threads}",
        software(plan),
        f"Timing: {f'{plan.repeats} calls' if plan.repeats else calls}",
    ]
    for name, edges in graphs.items():
        widths = ", ".join(map(str, plan.widths_of("copy_u_sum", name)))
        lines.append(f"{name}: {edges.describe()}, at width {widths}")
    return lines


def software(plan: Plan) -> str:
    packages = dict.fromkeys(["torch", *(contenders.MODULES[p] for p in plan.peers)])
    versions = [f"{package} {version(package)}" for package in packages]
    return ", ".join([f"{platform.system()}, Python {platform.python_version()}", *versions])


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()
