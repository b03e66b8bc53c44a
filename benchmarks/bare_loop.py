"""A reference for each forward kernel: bare_loop.cpp moves the same rows, with no arithmetic."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from benchmarks.graphs import Edges
from benchmarks.ops import Op
from benchmarks.timing import Schedule, Trial
from mpkernels._backends.cpu.memory import empty

_PREFETCH_PADDING = 64  # as far as the loop prefetches past the last edge
_COO_CHUNK = 1024  # edges in their stored order are cut into rows of this many

Lookup = Literal["by_row", "by_node", "by_index", "by_position"]


class Rows(NamedTuple):
    """How the loop finds the rows of one side: u, v or e."""

    lookup: Lookup
    index: Tensor | None = None

    @staticmethod
    def at(ids: Tensor, lookup: Lookup = "by_index") -> "Rows":
        return Rows(lookup, torch.nn.functional.pad(ids.int(), (0, _PREFETCH_PADDING)))


class Stream(NamedTuple):
    rows: Rows
    row_bytes: int
    written: bool


class BareLoop:
    """One pass that reads or writes a row of each stream for each edge, or for each node."""

    def __init__(self, offsets: Tensor, streams: Sequence[Stream]) -> None:
        self._offsets, self._streams = offsets, streams
        entries = (f"{{{s.rows.lookup}, {s.row_bytes}, {s.written:d}}}" for s in streams)
        self._library = _compile(", ".join(entries))
        self.variants = range(self._library.num_variants())

    def run(self, variant: int, tensors: Sequence[Tensor]) -> None:
        """Takes a contiguous tensor for each stream."""
        fields = [self._offsets.data_ptr(), len(self._offsets) - 1]
        fields += [tensor.data_ptr() for tensor in tensors]
        fields += [0 if s.rows.index is None else s.rows.index.data_ptr() for s in self._streams]
        self._library.run((ctypes.c_int64 * len(fields))(*fields), variant, torch.get_num_threads())


class _EdgeOrder(NamedTuple):
    offsets: Tensor
    sides: dict[str, Rows]


class BareLoops:
    """The loops on one graph, in each order of its edges that a kernel might choose."""

    def __init__(self, edges: Edges) -> None:
        offsets = torch.arange(0, len(edges) + _COO_CHUNK, _COO_CHUNK).clamp(max=len(edges))
        sides = {"u": Rows.at(edges.src), "v": Rows.at(edges.dst), "e": Rows("by_position")}
        self._by_destination = _csr_orders(edges, "v", "u")
        stored = _EdgeOrder(offsets, sides)
        self._all = [*self._by_destination, *_csr_orders(edges, "u", "v"), stored]

    def fastest(self, op: Op, inputs: Sequence[Tensor], out_shape: torch.Size) -> Trial[None]:
        """Heats of one call each, then a final between the best three."""
        trials = dict(enumerate(self.trials(op, inputs, out_shape)))
        trials[0].call(None)  # so that no heat pays for the first touch of the output
        for repeats, kept in ((1, 3), (3, 1)):
            seconds = Schedule(repeats=repeats).race(trials)
            trials = {key: trials[key] for key in sorted(trials, key=seconds.__getitem__)[:kept]}
        (winner,) = trials.values()
        return winner

    def trials(self, op: Op, inputs: Sequence[Tensor], out_shape: torch.Size) -> list[Trial[None]]:
        """Each variant of the loop in each order that suits the op. A call returns its output."""
        sides = [field.side for field in (*op.inputs, op.output)]
        row_bytes = [4 * shape[1] for shape in (*(x.shape for x in inputs), out_shape)]
        written = [*[False] * len(inputs), True]

        def loop(order: _EdgeOrder) -> BareLoop:
            rows = [order.sides[side] for side in sides]
            return BareLoop(order.offsets, list(map(Stream, rows, row_bytes, written)))

        # A node's result needs that node's edges together, and so does a softmax.
        any_order = op.output.side == "e" and op.kernel != "edge_softmax"
        with ThreadPoolExecutor(torch.get_num_threads()) as compilers:
            loops = list(compilers.map(loop, self._all if any_order else self._by_destination))
        run = partial(_run, inputs, out_shape)
        return [Trial.of(run, loop, variant) for loop in loops for variant in loop.variants]


def _csr_orders(edges: Edges, end: str, other: str) -> list[_EdgeOrder]:
    """Rows in the order of their ids, and reordered by their lowest neighbour as ours can be."""
    ends = {"u": edges.src, "v": edges.dst}
    own, neighbours = ends[end], ends[other]
    lowest = torch.full([edges.num_nodes], edges.num_nodes)
    reordered = lowest.scatter_reduce_(0, own, neighbours, "amin").argsort(stable=True)

    def order(row_ids: Tensor, rows: Rows) -> _EdgeOrder:
        ids = row_ids.argsort(stable=True)
        sides = {end: rows, other: Rows.at(neighbours[ids]), "e": Rows.at(ids)}
        return _EdgeOrder(edges.offsets(row_ids), sides)

    by_id = order(own, Rows("by_row"))
    return [by_id, order(reordered.argsort()[own], Rows.at(reordered, "by_node"))]


def _run(inputs: Sequence[Tensor], out_shape: torch.Size, loop: BareLoop, variant: int) -> Tensor:
    out = empty(out_shape, torch.float32)
    loop.run(variant, [*inputs, out])
    return out


@cache
def _compile(streams: str) -> ctypes.CDLL:
    flags = ["-std=c++20", "-O2", "-march=native", "-fopenmp", "-shared", "-fPIC", "-Wall"]
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".cpp"), Path(folder, "loop.so")
        compiler = os.environ.get("CXX", "c++")
        command = [compiler, *flags, f"-DSTREAMS={streams}", source, "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(str(library))
