"""Work on molecule-sized graphs, where the cost of a call outweighs that of its kernel."""

from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.agreement import check_agreement
from benchmarks.contenders.dgl_api import build_graph
from benchmarks.graphs import molecule
from benchmarks.results import US, Seconds
from benchmarks.timing import Schedule, Trial

_MEMBERS, _WIDTH = 256, 64


class _Molecules:
    """The same molecules in any library, and what is done to them. Each task returns fields."""

    def __init__(self, library: ModuleType) -> None:
        self.library = library
        rng = np.random.default_rng(0)
        sizes = [30, *rng.integers(15, 46, _MEMBERS - 1).tolist()]
        self._edges = [molecule(size, rng) for size in sizes]
        self._fields = [torch.from_numpy(rng.random((n, _WIDTH), np.float32)) for n in sizes]
        self.members = self.fresh_members()
        self.batch = library.batch(self.members)
        self.single = self.fresh_members()[0]

    def fresh_members(self) -> list[Any]:
        members = [build_graph(self.library, edges) for edges in self._edges]
        for member, field in zip(members, self._fields, strict=True):
            member.ndata["h"] = field
        return members

    def update_all(self, graph: Any) -> list[Tensor]:
        fn = self.library.function
        graph.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
        return [graph.ndata["out"]]

    def batch_and_update(self, members: list[Any]) -> list[Tensor]:
        return self.update_all(self.library.batch(members))

    def unbatch(self, batch: Any) -> list[Tensor]:
        return [piece.ndata["h"] for piece in self.library.unbatch(batch)]


class Task(NamedTuple):
    title: str
    target: float  # times DGL's speed
    trial: Callable[[_Molecules], Trial[Any]]


TASKS = {
    "batch_fresh": Task(
        f"batch {_MEMBERS} fresh molecules, then update_all",
        2,
        lambda m: Trial(m.batch_and_update, m.fresh_members),
    ),
    "batch_again": Task(
        "batch them again, then update_all", 2, lambda m: Trial.of(m.batch_and_update, m.members)
    ),
    "unbatch": Task("unbatch them", 5, lambda m: Trial.of(m.unbatch, m.batch)),
    "one_call": Task("update_all on 30 nodes", 2, lambda m: Trial.of(m.update_all, m.single)),
}


def measure_small(
    libraries: Mapping[str, ModuleType], schedule: Schedule
) -> Iterator[tuple[str, Seconds]]:
    molecules = {name: _Molecules(library) for name, library in libraries.items()}
    for key, task in TASKS.items():
        trials = {name: task.trial(each) for name, each in molecules.items()}
        answers = {name: trial.call(trial.prepare()) for name, trial in trials.items()}
        for name in answers.keys() - {US}:
            check_agreement(f"{task.title} in {name}", answers[US], answers[name])
        yield key, schedule.race(trials)
