"""One case: who runs it, the check of their answers, and then their times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

import torch
from torch import Tensor

import mpkernels
from benchmarks.agreement import check_agreement
from benchmarks.contenders.base import Kernel, forward, forward_backward
from benchmarks.contenders.dgl_api import DglApi, id_types
from benchmarks.results import FORWARD, MODES, US, fastest
from benchmarks.sweep.cases import HALF, HALVES, HUB, TORCH_FROM, Case
from benchmarks.sweep.graphs import GRAPHS
from benchmarks.sweep.kernels import PlainTorch, dgl_offers, with_dgls_api
from benchmarks.sweep.operands import draw_operands, draw_upstream, near_ties
from benchmarks.timing import Schedule, Trial
from mpkernels._backends.cpu import runtime

ROUNDS = 2  # Each way gets its best, since one stall can outlast a whole round of brief calls.
_HALF_ROUNDINGS = 4  # Peers round every message, and every step of a sum.


@dataclass(frozen=True)
class Cell:
    """Our time on one instruction set, and that of each peer's fastest way."""

    group: str
    case: Case
    mode: str
    isa: str
    seconds: float
    peers: dict[str, float]

    def speedups(self) -> dict[str, float]:
        return {name: seconds / self.seconds for name, seconds in self.peers.items()}


@dataclass(frozen=True, eq=False)
class _Way:
    name: str
    kernel: Kernel
    operands: list[Tensor]
    upstream: Tensor | None
    threads: int
    isa: str | None = None  # Only our own kernels have one.

    def trial(self, mode: str) -> Trial[None]:
        if mode == FORWARD:
            return Trial(lambda _: forward(self.kernel, self.operands), self._select)
        run = partial(forward_backward, self.kernel, self.operands, self.upstream)
        return Trial(lambda _: run(), self._select)

    def answers(self, mode: str) -> list[Tensor]:
        trial = self.trial(mode)
        return [answer.float() for answer in trial.call(trial.prepare())]

    def _select(self) -> None:
        if self.isa:
            runtime.use(self.isa)
        if torch.get_num_threads() != self.threads:
            torch.set_num_threads(self.threads)


class SweepGraph:
    """One graph in every library's form, on which cases are measured."""

    def __init__(
        self, graph: str, num_edges: int, isas: Sequence[str], threads: int, dgl: ModuleType | None
    ) -> None:
        torch.manual_seed(0)
        self._edges = GRAPHS[graph](num_edges)
        self._isas, self._threads = isas, threads
        self._ours = DglApi(mpkernels, self._edges)
        self._dgl = [DglApi(dgl, self._edges, ids) for ids in id_types(dgl)] if dgl else []

    def measure(self, group: str, case: Case, schedule: Schedule) -> Iterator[Cell]:
        torch.manual_seed(1)
        ways = self._ways(group, case)
        modes = MODES if case.dtype.is_floating_point else (FORWARD,)
        _check(case, ways, modes[-1])
        for mode in modes:
            yield from self._time(group, case, mode, ways, schedule)

    def _ways(self, group: str, case: Case) -> list[_Way]:
        operands, upstream = draw_operands(case, self._edges), draw_upstream(case, self._edges)
        way = _Way(US, _kernel(self._ours, case), operands, upstream, self._threads)
        ours = [replace(way, isa=isa) for isa in self._isas]
        if group == HUB:
            return [*ours, *(replace(way, name="one thread", threads=1) for way in ours)]
        if group == HALF:
            wide = {"operands": [x.float() for x in operands], "upstream": upstream.float()}
            return [*ours, *(replace(way, name="float32", **wide) for way in ours)]
        if upstream is not None and case.reducer in ("max", "min"):
            upstream.masked_fill_(near_ties(case, self._edges, operands), 0)
        return [*ours, *(replace(way, name=name, kernel=k) for name, k in self._peers(case))]

    def _peers(self, case: Case) -> Iterator[tuple[str, Kernel]]:
        if dgl_offers(case):
            yield from (("DGL", _kernel(api, case)) for api in self._dgl)
        if case.num_edges >= TORCH_FROM:
            yield "torch", PlainTorch(self._edges, case)
            if case.reducer in ("sum", "mean") or not case.builtin:
                yield "torch", PlainTorch(self._edges, case, scatters=False)

    def _time(
        self, group: str, case: Case, mode: str, ways: list[_Way], schedule: Schedule
    ) -> list[Cell]:
        # Not in turns: these calls are so brief that whoever followed a peer would time its misses.
        times = dict.fromkeys(ways, math.inf)
        for way in ways * ROUNDS:
            times[way] = min(times[way], schedule.race({way: way.trial(mode)})[way])
        cells = []
        for isa in self._isas:
            best = fastest({(way.name, way): times[way] for way in ways if way.isa in (isa, None)})
            cells.append(Cell(group, case, mode, isa, best.pop(US), dict(sorted(best.items()))))
        return cells


def _kernel(api: DglApi, case: Case) -> Kernel:
    return with_dgls_api(api.library, api.graph, case)


def _check(case: Case, ways: list[_Way], mode: str) -> None:
    check = check_agreement
    if case.dtype in HALVES:
        check = partial(check, tolerance=_HALF_ROUNDINGS * torch.finfo(case.dtype).eps)
    ours = ways[0].answers(mode)
    for way in ways[1:]:
        check(f"{case} in {way.name} {way.isa or ''}".strip(), ours, way.answers(mode))
