"""One cell of the table: an op on a graph at a width, checked and then timed."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial

import torch

import mpkernels
from benchmarks.agreement import check_agreement
from benchmarks.bare_loop import BareLoops
from benchmarks.contenders import ways_of
from benchmarks.contenders.base import Contender, forward, forward_backward
from benchmarks.contenders.dgl_api import DglApi
from benchmarks.graphs import Edges
from benchmarks.ops import OPS, Op, Workload
from benchmarks.results import BOTH, FORWARD, US, Cell, fastest
from benchmarks.timing import Schedule, Trial

_BARE = "bare loop"
# Enough steps, and wide enough rows, for a large graph of ours to reorder its rows if that pays.
WARM_UP_STEPS, _WARM_UP_WIDTH = 9, 16


class Arena:
    """Every library's prepared form of one graph."""

    def __init__(
        self,
        edges: Edges,
        peers: Iterable[str],
        prepare: Callable[[str, Edges], list[Contender]] = ways_of,
    ) -> None:
        self.edges = edges
        self.ways: dict[str, list[Contender]] = {US: [DglApi(mpkernels, edges)]}
        self.ways |= {peer: prepare(peer, edges) for peer in peers}
        # Edge data means something else on renumbered edges, so we answer for each order.
        orders = {way.edges for ways in self.ways.values() for way in ways}
        self._ours = {edges: self.ways[US][0]}
        self._ours |= {order: DglApi(mpkernels, order) for order in orders - {edges}}

    def entries(self, op: Op) -> list[tuple[str, Contender]]:
        """Each library with each of its ways that offers the op."""
        return [(name, way) for name, ways in self.ways.items() for way in ways if way.offers(op)]

    def warm_up(self) -> None:
        """Uses each library's graph as a few steps of training do, so that its caches are full."""
        op, rows = OPS["copy_u_sum"], torch.ones(self.edges.num_nodes, _WARM_UP_WIDTH)
        for _, way in self.entries(op) * WARM_UP_STEPS:
            forward_backward(way.kernel(op), [rows], rows)

    @cached_property
    def _bare_loops(self) -> BareLoops:
        return BareLoops(self.edges)

    def measure(self, name: str, graph: str, workload: Workload, schedule: Schedule) -> Cell:
        """For each mode, the time of each library's fastest way. The check is its warm-up."""
        op = OPS[name]
        inputs, upstream = workload.inputs(op), workload.upstream(op)
        forwards, both = {}, {}
        for library, way in self.entries(op):
            self.check(library, way, op, workload)
            kernel = way.kernel(op)
            forwards[library, way] = Trial.of(forward, kernel, inputs)
            both[library, way] = Trial.of(forward_backward, kernel, inputs, upstream)
        if not op.layer:
            forwards[_BARE, None] = self._bare_loops.fastest(op, inputs, upstream.shape)
        seconds = {FORWARD: fastest(schedule.race(forwards)), BOTH: fastest(schedule.race(both))}
        bare_loop = seconds[FORWARD].pop(_BARE, None)
        return Cell(name, graph, workload.width, seconds, bare_loop=bare_loop)

    def check(self, library: str, way: Contender, op: Op, workload: Workload) -> None:
        """Runs one forward and backward pass, whose answers must be ours."""
        op = op.without_dropout
        run = partial(forward_backward, inputs=workload.inputs(op), upstream=workload.upstream(op))
        theirs = run(way.kernel(op))
        if library != US:
            # Computing ours again for each peer is cheaper than holding it through their peak.
            ours = run(self._ours[way.edges].kernel(op))
            check_agreement(f"{op.title} at width {workload.width} in {library}", ours, theirs)
