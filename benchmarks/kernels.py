"""One cell of the table: an op on a graph at a width, checked and then timed."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial

import torch

import mpkernels
from benchmarks.agreement import check_agreement
from benchmarks.contenders import ways_of
from benchmarks.contenders.base import Contender, forward, forward_backward
from benchmarks.contenders.dgl_api import DglApi
from benchmarks.graphs import Edges
from benchmarks.limit import Limit
from benchmarks.ops import OPS, Op, Workload
from benchmarks.results import BOTH, FORWARD, US, Cell, Seconds
from benchmarks.timing import Schedule, Trial, timed

# A pass that takes this many seconds has nothing to warm up, so its check is also its timing.
# It is bound by work on each edge, which a peer's other ways share, so those are not tried,
# except for layers, whose cells are few.
_SLOW = 1.5

_BARE = "bare loops"

Entry = tuple[str, Contender]  # a library and one of its ways


class Arena:
    """Every library's prepared form of one graph."""

    def __init__(
        self,
        edges: Edges,
        peers: Iterable[str],
        prepare: Callable[[str, Edges], list[Contender]] = ways_of,
    ) -> None:
        self.ways: dict[str, list[Contender]] = {US: [DglApi(mpkernels, edges)]}
        self.ways |= {peer: prepare(peer, edges) for peer in peers}
        # Edge data means something else on renumbered edges, so we answer for each order.
        orders = {way.edges for ways in self.ways.values() for way in ways}
        self._ours = {edges: self.ways[US][0]}
        self._ours |= {order: DglApi(mpkernels, order) for order in orders - {edges}}

    def warm_up(self) -> None:
        """Uses our graph as a few steps of training do, after which it has its tours, if any."""
        (ours,) = self.ways[US]
        rows = torch.ones(ours.edges.num_nodes, 128)
        for _ in range(9):
            forward_backward(ours.kernel(OPS["copy_u_sum"]), [rows], rows)

    @cached_property
    def _limit(self) -> Limit:
        return Limit(self.ways[US][0].edges)

    def measure(self, name: str, graph: str, workload: Workload, schedule: Schedule) -> Cell:
        """For each mode, the time of each library's fastest way, and of the bare loops."""
        op = OPS[name]
        checked = self._check_all(op, workload)
        inputs, upstream = workload.inputs(op), workload.upstream(op)
        kernels = {entry: entry[1].kernel(op) for entry in checked}
        reuse = op == op.repeatable and not schedule.repeats
        slow = {entry: seconds for entry, seconds in checked.items() if reuse and seconds > _SLOW}
        forwards = {e: Trial.of(forward, kernel, inputs) for e, kernel in kernels.items()}
        both = {
            entry: Trial.of(forward_backward, kernel, inputs, upstream)
            for entry, kernel in kernels.items()
            if entry not in slow
        }
        bare = self._limit.trials(op, inputs, upstream)
        cell = Cell(name, graph, workload.width, {})
        for mode, trials, known in ((FORWARD, forwards, {}), (BOTH, both, slow)):
            times = schedule.race(trials | ({_BARE: bare[mode]} if bare else {})) | known
            if bare:
                cell.limit[mode] = times.pop(_BARE)
            cell.seconds[mode] = _fastest(times)
        return cell

    def _check_all(self, op: Op, workload: Workload) -> dict[Entry, float]:
        """The contenders to time, each with the seconds of its first pass."""
        checked = {}
        for library, ways in self.ways.items():
            for way in (way for way in ways if way.offers(op)):
                checked[library, way] = self.check(library, way, op, workload)
                if checked[library, way] > _SLOW and not op.layer:
                    break
        return checked

    def check(self, library: str, way: Contender, op: Op, workload: Workload) -> float:
        """The seconds of one forward and backward pass, whose answers must be ours."""
        op = op.repeatable
        run = partial(forward_backward, inputs=workload.inputs(op), upstream=workload.upstream(op))
        seconds, theirs = timed(partial(run, way.kernel(op)))
        if library != US:
            # Computing ours again for each peer is cheaper than holding it through their peak.
            ours = run(self._ours[way.edges].kernel(op))
            check_agreement(f"{op.title} at width {workload.width} in {library}", ours, theirs)
        return seconds


def _fastest(times: dict[Entry, float]) -> Seconds:
    best: Seconds = {}
    for (library, _), seconds in times.items():
        best[library] = min(seconds, best.get(library, seconds))
    return best
