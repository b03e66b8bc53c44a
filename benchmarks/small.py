"""Work on molecule-sized graphs, where the cost of a call outweighs that of its kernel."""

from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.agreement import check_agreement
from benchmarks.contenders.dgl_api import build_graph, id_types
from benchmarks.graphs import molecule
from benchmarks.results import US, Seconds, fastest
from benchmarks.timing import Schedule, Trial

_MEMBERS, WIDTH = 256, 64


class _Molecules:
    """The same molecules in any library, and what is done to them. Each task returns fields."""

    def __init__(self, library: ModuleType, idtype: torch.dtype) -> None:
        self.library, self._idtype = library, idtype
        rng = np.random.default_rng(0)
        sizes = [30, *rng.integers(15, 46, _MEMBERS - 1).tolist()]
        self._edges = [molecule(size, rng) for size in sizes]
        self._fields = [torch.from_numpy(rng.random((n, WIDTH), np.float32)) for n in sizes]
        self.members = self.fresh_members()
        self.batch = library.batch(self.members)
        self.single = self.fresh_members()[0]

    def fresh_members(self) -> list[Any]:
        members = [build_graph(self.library, edges, self._idtype) for edges in self._edges]
        for member, field in zip(members, self._fields, strict=True):
            member.ndata["h"] = field
        return members

    def update_all(self, graph: Any) -> list[Tensor]:
        fn = self.library.function
        graph.update_all(fn.copy_u("h", "m"), fn.sum("m", "out"))
        return [graph.ndata["out"]]

    def scoped_update_all(self, graph: Any) -> list[Tensor]:
        with graph.local_scope():
            graph.ndata["h"] = self._fields[0]
            return self.update_all(graph)

    def batch_and_update(self, members: list[Any]) -> list[Tensor]:
        return self.update_all(self.library.batch(members))

    def unbatch(self, batch: Any) -> list[Tensor]:
        return [member.ndata["h"] for member in self.library.unbatch(batch)]


class Task(NamedTuple):
    title: str
    trial: Callable[[_Molecules], Trial[Any]]


TASKS = {
    "batch_fresh": Task(
        f"batch {_MEMBERS} fresh molecules, then update_all",
        lambda m: Trial(m.batch_and_update, m.fresh_members),
    ),
    "batch_again": Task(
        "batch them again, then update_all", lambda m: Trial.of(m.batch_and_update, m.members)
    ),
    "unbatch": Task("unbatch them", lambda m: Trial.of(m.unbatch, m.batch)),
    "one_call": Task("update_all on 30 nodes", lambda m: Trial.of(m.update_all, m.single)),
    "scoped_call": Task(
        "scoped update_all on 30 nodes", lambda m: Trial.of(m.scoped_update_all, m.single)
    ),
}


def measure_small(
    libraries: Mapping[str, ModuleType], schedule: Schedule
) -> Iterator[tuple[str, Seconds]]:
    molecules = {
        (name, idtype): _Molecules(library, idtype)
        for name, library in libraries.items()
        for idtype in id_types(library)
    }
    for key, task in TASKS.items():
        trials = {entry: task.trial(each) for entry, each in molecules.items()}
        answers = {entry: trial.call(trial.prepare()) for entry, trial in trials.items()}
        ours = answers.pop((US, torch.int64))
        for (name, _), theirs in answers.items():
            check_agreement(f"{task.title} in {name}", ours, theirs)
        yield key, fastest(schedule.race(trials))
