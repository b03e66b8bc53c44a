"""The hardware's limit: the time of bare loops that move the same rows as an op's kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.bare_loop import BareLoop, Rows, Stream
from benchmarks.graphs import Edges
from benchmarks.ops import Op
from benchmarks.results import BOTH, FORWARD
from benchmarks.timing import Schedule, Trial
from mpkernels._backends.cpu.memory import empty

METHOD = """\
- The limit is a bare loop, `benchmarks/bare_loop.cpp`, for each pass of an op. It loads each row
  that the pass reads and stores each row that it writes, in memory from the same allocator, and
  does no arithmetic. It is compiled for the processor and the width in hand. A pass is tried in
  each order of the edges that suits it, our tour's included, with 8 ways to prefetch and store,
  and the fastest then takes its turns with the libraries. Our share is its time over ours, which
  includes Python and autograd. It is the limit for these passes, not for every algorithm: one
  loop for both gradients of `u_mul_e`, say, would read fewer rows. Layers have none, being partly
  torch's work."""

# Each op's forward pass, and then what a gradient adds. A pass reads -> writes tensors, whose rows
# are on the side after the colon. x, y and z are the inputs, and g is the gradient of out.
_PASSES = {
    "copy_u_sum": ["x:u -> out:v", "g:v -> dx:u"],
    "copy_u_max": ["x:u -> out:v", "-> winners:v", "g:u winners:u -> dx:u"],
    "u_mul_e_sum": ["x:u y:e -> out:v", "g:v y:e -> dx:u", "g:v x:u -> dy:e"],
    "e_add_u_sum": ["x:e y:u -> out:v", "g:v -> dx:e", "g:v -> dy:u"],
    "u_dot_v_sum": ["x:u y:v -> out:v", "g:v y:v -> dx:u", "g:v x:u -> dy:v"],
    "u_dot_v": ["x:u y:v -> out:e", "g:e y:v -> dx:u", "g:e x:u -> dy:v"],
    "u_add_v": ["x:u y:v -> out:e", "g:e -> dx:u", "g:e -> dy:v"],
    "edge_softmax": ["x:e -> out:e", "out:e g:e -> dx:e"],
    "dot_attention": [
        "x:v y:u z:u -> out:v",
        "x:v y:u z:u out:v g:v -> dx:v",
        "x:v y:u z:u g:v -> dy:u dz:u",
    ],
}
_SHAPED_LIKE = {"out": "g", "winners": "g", "dx": "x", "dy": "y", "dz": "z"}
_STORED_ROW = 1024  # edges in their stored order are cut into rows of this many

Tensors = dict[str, Tensor]
Step = Callable[[Tensors], Tensors]  # runs a pass, and adds what it wrote


class _Order(NamedTuple):
    offsets: Tensor
    sides: dict[str, Rows]


class Limit:
    """The bare loops on one graph."""

    def __init__(self, edges: Edges) -> None:
        ends = {"u": edges.src, "v": edges.dst}
        offsets = torch.arange(0, len(edges) + _STORED_ROW, _STORED_ROW).clamp(max=len(edges))
        sides = {"u": Rows.at(edges.src), "v": Rows.at(edges.dst), "e": Rows("by_position")}
        self._orders = {"e": [_Order(offsets, sides)]}
        for end, other in ("uv", "vu"):
            own, neighbours = ends[end], ends[other]
            lowest = torch.full([edges.num_nodes], edges.num_nodes)
            tour = lowest.scatter_reduce_(0, own, neighbours, "amin").argsort(stable=True)
            self._orders[end] = []
            for rows, found in (
                (own, Rows("by_row")),
                (tour.argsort()[own], Rows.at(tour, "by_node")),
            ):
                ids = rows.argsort(stable=True)
                sides = {end: found, other: Rows.at(neighbours[ids]), "e": Rows.at(ids)}
                self._orders[end].append(_Order(edges.offsets(rows), sides))

    def trials(self, op: Op, inputs: Sequence[Tensor], upstream: Tensor) -> dict[str, Trial[None]]:
        """For each mode, the op's passes on their fastest loops."""
        if op.kernel not in _PASSES:
            return {}
        tensors = given = dict(zip("xyz", inputs, strict=False)) | {"g": upstream}
        steps = []
        for text in _PASSES[op.kernel]:
            # A node's result needs that node's edges together, and so does a softmax.
            side = "v" if op.kernel == "edge_softmax" else text[-1]
            orders = "uve" if side == "e" else side
            steps.append(_fastest(self._steps(text, orders, tensors), tensors))
            tensors = steps[-1](tensors)
        return {FORWARD: Trial.of(_run, steps[:1], given), BOTH: Trial.of(_run, steps, given)}

    def _steps(self, text: str, orders: str, tensors: Tensors) -> list[Step]:
        """Each way to run one pass."""
        reads, writes = (dict(x.split(":") for x in half.split()) for half in text.split("->"))
        steps: list[Step] = []
        for offsets, sides in chain.from_iterable(map(self._orders.get, orders)):
            streams = [
                Stream(sides[side], tensors[_SHAPED_LIKE.get(name, name)][0].nbytes, name in writes)
                for name, side in (reads | writes).items()
            ]
            loop = BareLoop(offsets, streams)
            steps += [partial(_step, loop, way, [*reads], [*writes]) for way in loop.ways]
        return steps


def _step(loop: BareLoop, way: int, reads: list[str], writes: list[str], known: Tensors) -> Tensors:
    written = {name: empty(known[_SHAPED_LIKE[name]].shape, torch.float32) for name in writes}
    loop.run(way, [*(known[name] for name in reads), *written.values()])
    return known | written


def _run(steps: list[Step], tensors: Tensors) -> Tensors:
    for step in steps:
        tensors = step(tensors)
    return tensors


def _fastest(steps: list[Step], tensors: Tensors) -> Step:
    """Heats of one call each, then a final between the best three."""
    steps[0](tensors)  # so that no heat pays for the first touch of the output
    for repeats, kept in ((1, 3), (3, 1)):
        seconds = Schedule(repeats=repeats).race({s: Trial.of(s, tensors) for s in steps})
        steps = sorted(steps, key=seconds.__getitem__)[:kept]
    return steps[0]
