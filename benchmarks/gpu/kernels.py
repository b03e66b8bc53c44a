"""One cell on a GPU, where a contender may not fit."""

from collections.abc import Iterable
from contextlib import suppress

import torch

from benchmarks.agreement import check_agreement
from benchmarks.contenders import gpu_ways_of
from benchmarks.contenders.base import Contender, forward, forward_backward
from benchmarks.gpu.results import GpuCell
from benchmarks.graphs import Edges
from benchmarks.kernels import Arena
from benchmarks.ops import OPS, Op, Workload
from benchmarks.results import BOTH, FORWARD, MODES, US
from benchmarks.timing import Schedule, Trial

# On these graphs rounding flips a few leaky ReLUs, which moves GATv2's gradients by 1e-4.
_ATTENTION_LAYER_TOLERANCE = 1e-2


class GpuArena(Arena):
    """Contenders run one after another, so that each has all the free memory."""

    def __init__(self, graph: str, edges: Edges, peers: Iterable[str]) -> None:
        super().__init__(edges, peers, _ways_that_fit)
        self._graph = graph

    def cell(self, name: str, width: int, schedule: Schedule) -> GpuCell:
        op, workload = OPS[name], Workload(self.edges, width)
        cell = GpuCell(name, self._graph, width, {mode: {} for mode in MODES}, [])
        for library, ways in self.ways.items():
            able = [way for way in ways if way.offers(op)]
            times = [t for way in able if (t := self._time(library, way, op, workload, schedule))]
            if times:
                for mode in MODES:
                    cell.seconds[mode][library] = min(seconds[mode] for seconds in times)
            elif able or not ways:
                cell.out_of_memory.append(library)
                if library == US:
                    break  # No peer's answer could be checked.
        return cell

    def check(self, library: str, way: Contender, op: Op, workload: Workload) -> None:
        if library == US or not (op.layer and op.heads):
            return super().check(library, way, op, workload)
        what, op = f"{op.title} in {library}", op.without_dropout
        theirs, ours = (
            forward_backward(each.kernel(op), workload.inputs(op), workload.upstream(op))
            for each in (way, self._ours[way.edges])
        )
        check_agreement(what, ours[:1], theirs[:1])
        check_agreement(what, ours, theirs, _ATTENTION_LAYER_TOLERANCE)

    def _time(
        self, library: str, way: Contender, op: Op, workload: Workload, schedule: Schedule
    ) -> dict[str, float] | None:
        """Seconds by mode, or None if memory ran out."""
        torch.cuda.empty_cache()
        with suppress(torch.OutOfMemoryError):
            self.check(library, way, op, workload)
            kernel, inputs = way.kernel(op), workload.inputs(op)
            trials = {
                FORWARD: Trial.of(forward, kernel, inputs),
                BOTH: Trial.of(forward_backward, kernel, inputs, workload.upstream(op)),
            }
            for trial in trials.values():
                trial.seconds(schedule.clock)  # A first call may compile a kernel.
            return schedule.race(trials)
        return None


def _ways_that_fit(peer: str, edges: Edges) -> list[Contender]:
    with suppress(torch.OutOfMemoryError):
        return gpu_ways_of(peer, edges)
    return []
