"""Sampling neighbours and walks, beside DGL."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.agreement import DisagreementError
from benchmarks.contenders.dgl_api import build_graph, id_types
from benchmarks.graphs import Edges
from benchmarks.results import US, Seconds, fastest
from benchmarks.timing import Schedule, Trial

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
