"""Sampling neighbours and walks, beside DGL.

``python -m benchmarks.sampling`` times the rarer samplers, which the main benchmark leaves out.
"""

import argparse
import importlib
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

import mpkernels
from benchmarks import contenders
from benchmarks.agreement import DisagreementError
from benchmarks.contenders.dgl_api import build_graph, id_types
from benchmarks.graphs import Edges, skewed
from benchmarks.results import US, Seconds, fastest
from benchmarks.timing import Schedule, Trial, timed

_FANOUTS, SEEDS = [15, 10, 5], 1024
WALKS, STEPS = 10_000, 80

Way = Callable[[Tensor], Any]  # takes the seed nodes
Trials = dict[tuple[str, Way], Trial[Tensor]]


def _samplers(library: ModuleType, graph: Any) -> list[Way]:
    make = library.dataloading.NeighborSampler
    choices = [True, False] if library.__name__ == "dgl" else [True]
    return [partial(make(_FANOUTS, fused=fused).sample, graph) for fused in choices]


def _blocks_are_right(graph: Any, seeds: Tensor, result: Any) -> bool:
    nodes = seeds
    for fanout, block in zip(reversed(_FANOUTS), reversed(result[2]), strict=True):
        sources, (u, v) = block.srcdata["_ID"], block.edges()
        if (u >= len(sources)).any() or (v >= len(nodes)).any():
            return False
        pairs = [
            (block.dstdata["_ID"], nodes),
            (block.in_degrees(), graph.in_degrees(nodes).clamp(max=fanout)),
            *zip((sources[u], nodes[v]), graph.find_edges(block.edata["_ID"]), strict=True),
        ]
        if not all(got.long().equal(want.long()) for got, want in pairs):
            return False
        nodes = sources
    return True


def _walkers(library: ModuleType, graph: Any) -> list[Way]:
    return [partial(library.sampling.random_walk, graph, length=STEPS)]


def _walks_are_right(graph: Any, seeds: Tensor, result: Any) -> bool:
    traces = result[0]
    here, there = traces[:, :-1], traces[:, 1:]
    steps, ends = there >= 0, here[(here >= 0) & (there < 0)]
    follow_edges = graph.has_edges_between(here[steps], there[steps]).all()
    return traces[:, 0].equal(seeds) and follow_edges and not graph.out_degrees(ends).any()


class Task(NamedTuple):
    title: str
    num_seeds: int
    ways: Callable[[ModuleType, Any], list[Way]]
    is_right: Callable[[Any, Tensor, Any], bool]


SAMPLING_TASKS = {
    "neighbours": Task(f"NeighborSampler({_FANOUTS})", SEEDS, _samplers, _blocks_are_right),
    "walks": Task("random_walk", WALKS, _walkers, _walks_are_right),
}


def measure_sampling(
    libraries: Mapping[str, ModuleType], edges: Edges, schedule: Schedule
) -> Iterator[tuple[str, Seconds]]:
    graphs = {
        (name, idtype): build_graph(library, edges, idtype)
        for name, library in libraries.items()
        for idtype in id_types(library)
    }
    ours = graphs[US, torch.int64]
    for key, task in SAMPLING_TASKS.items():
        trials = {
            (name, way): Trial(way, partial(_random_nodes, edges.num_nodes, task.num_seeds, idtype))
            for (name, idtype), graph in graphs.items()
            for way in task.ways(libraries[name], graph)
        }
        trials = _right_ones(task, ours, trials)  # This also builds the formats, off the clock.
        seconds = schedule.race(trials)
        yield key, fastest({entry: seconds[entry] for entry in _right_ones(task, ours, trials)})


def _right_ones(task: Task, graph: Any, trials: Trials) -> Trials:
    def is_right(trial: Trial[Tensor]) -> bool:
        nodes = trial.prepare()
        return task.is_right(graph, nodes, trial.call(nodes))

    right = {entry: trial for entry, trial in trials.items() if is_right(trial)}
    if wrong := {name for name, _ in trials} - {name for name, _ in right}:
        raise DisagreementError(f"{task.title} in {min(wrong)} does not follow the graph")
    return right


def _random_nodes(num_nodes: int, count: int, idtype: torch.dtype) -> Tensor:
    return torch.randperm(num_nodes, dtype=idtype)[:count].clone()


def _rarer_calls(library: ModuleType, edges: Edges, idtype: torch.dtype) -> dict[str, Trial[None]]:
    torch.manual_seed(0)
    graph = build_graph(library, edges, idtype)
    graph.edata["w"] = weights = torch.rand(len(edges))
    seeds = _random_nodes(edges.num_nodes, SEEDS, idtype)
    by_tag = library.sort_csc_by_tag(graph, torch.randint(8, (edges.num_nodes,), dtype=idtype))
    biased = partial(library.sampling.sample_neighbors_biased, by_tag, seeds, 10, torch.rand(8))
    ranges = [len(edges) * i // 8 for i in range(9)]
    geometry, loading = importlib.import_module(f"{library.__name__}.geometry"), library.dataloading

    def labor(**options: Any) -> Trial[None]:
        return Trial.of(loading.LaborSampler(_FANOUTS, **options).sample, graph, seeds)

    return {
        "LABOR": labor(),
        "LABOR, by weight": labor(prob="w"),
        "LABOR, 3 iterations": labor(importance_sampling=3),
        "LABOR, dependent layers and batches": labor(layer_dependency=True, batch_dependency=64),
        "Biased, 8 tags": Trial.of(biased),
        "By edge type, 8 types": Trial.of(
            library.sampling.sample_etype_neighbors, graph, seeds, ranges, torch.full((8,), 2)
        ),
        "ShaDow": Trial.of(loading.ShaDowKHopSampler([10, 5]).sample, graph, seeds),
        "SAINT, 6,000 edges": Trial.of(loading.SAINTSampler("edge", 6000).sample, graph, None),
        "Farthest 512 of 1,024 points, 32 clouds": Trial.of(
            geometry.farthest_point_sampler, torch.randn(32, 1024, 3), 512
        ),
        "Matching": Trial.of(geometry.neighbor_matching, graph),
        "Matching, by weight": Trial.of(geometry.neighbor_matching, graph, weights),
    }


def _on_the_processor(call: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.process_time(), call()
    return time.process_time() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("nodes", 100_000), ("edges", 2_000_000), ("threads", 1), ("turns", 5):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    edges, dgl = skewed(options.nodes, options.edges), contenders.load("dgl")
    clock = timed if options.threads > 1 else _on_the_processor
    schedule = Schedule(repeats=options.turns, clock=clock)
    ours = _rarer_calls(mpkernels, edges, torch.int64)
    theirs = [_rarer_calls(dgl, edges, idtype) for idtype in id_types(dgl)]
    print("| Call | mpkernels, ms | DGL, ms | Speedup |", "|---|--:|--:|--:|", sep="\n")
    for title in ours:
        trials = {i: calls[title] for i, calls in enumerate([ours, *theirs])}
        Schedule(repeats=1).race(trials)  # builds the formats
        own, *others = (1e3 * seconds for seconds in schedule.race(trials).values())
        print(f"| {title} | {own:.3g} | {min(others):.3g} | {min(others) / own:.1f} |", flush=True)


if __name__ == "__main__":
    main()
