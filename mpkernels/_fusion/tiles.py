"""Runs a perceptron on the edges tile by tile, so that its hidden layers never exist whole."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.expression import Expr, in_order
from mpkernels._fusion.expressions import home
from mpkernels._fusion.steps import Run, Step, scheduled, take

_TILE_BYTES, _GPU_TILE_BYTES, _MIN_TILES = 2 << 20, 128 << 20, 8
# How large the hidden layers must be together. In training, tiles are computed twice.
_TO_INFER, _TO_TRAIN = 32 << 20, 2 << 30
_SEE_ALL_EDGES = ("softmax", "attention", "noise")


def tiled(steps: Sequence[Step], results: Sequence[Expr]) -> tuple[list[Step], int]:
    """The steps with all those on edges as one, and the hidden layers' width: 0 if it cannot be."""
    inner = [step for step in steps if home(x := step.outputs[0]) == "e" or x.op == "reduce"]
    made = [x for step in inner for x in step.outputs]
    read = dict.fromkeys(x for step in inner for x in step.inputs)
    inputs = [x for x in read if x not in made or x.op == "reduce"]
    is_one_stage = set(made).isdisjoint(needed := in_order(inputs))
    if not is_one_stage or not all(map(_adds_up, in_order(made))):
        return [], 0
    before = [step for step in steps if step.outputs[0] in needed]
    after = [step for step in steps if step not in before + inner]
    outputs = [x for x in made if x in results or any(x in step.inputs for step in after)]
    hidden = [x.width for x in made if x.op == "linear" and x not in outputs]
    run = partial(_in_tiles, scheduled(inner, outputs), inputs, outputs, max(hidden, default=0))
    return scheduled([*before, Step(run, inputs, outputs), *after], results), sum(hidden)


def _adds_up(x: Expr) -> bool:
    return x.op not in _SEE_ALL_EDGES and (x.op != "reduce" or x.detail == ("sum",))


def pays(graph: Adjacency, hidden_bytes: int, is_training: bool) -> bool:
    """A tile's sums have a row for every node, so it has at least as many edges."""
    has_many = graph.num_edges >= _MIN_TILES * max(graph.num_src, graph.num_dst)
    limit = _TO_INFER if graph.device.type == "cpu" and not is_training else _TO_TRAIN
    return has_many and graph.num_edges * hidden_bytes >= limit


def _in_tiles(
    steps: list[Step], inputs: list[Expr], outputs: list[Expr], width: int, run: Run, *given: Tensor
) -> list[Tensor]:
    graph = run.adjacency
    tile_bytes = _TILE_BYTES if graph.device.type == "cpu" else _GPU_TILE_BYTES
    size = max(tile_bytes // (width * run.dtype.itemsize), graph.num_src, graph.num_dst)

    def on_tile(graphs: Sequence[Adjacency], *rows: Tensor) -> list[Tensor]:
        values = dict(zip(inputs, rows, strict=True))
        for step in steps:
            take(step, Run(graphs[0], [*graphs[1:]], run.constants, run.dtype, set(), {}), values)
        return [values[x] for x in outputs]

    if torch.is_grad_enabled() and any(x.requires_grad for x in given):
        on_tile = partial(checkpoint, on_tile, use_reentrant=False, preserve_rng_state=False)
    tiles = zip(*[each.cached(_tiles, size) for each in (graph, *run.lookups)], strict=True)
    pairs = zip(inputs, run.all_safe(given), strict=True)
    rows = [tensor.split(size) if home(x) == "e" else repeat(tensor) for x, tensor in pairs]
    found: list[list[Tensor]] = [[] for _ in outputs]
    for tile in zip(tiles, *rows, strict=False):
        for x, parts, part in zip(outputs, found, on_tile(*tile), strict=True):
            parts.append(parts.pop().add_(part) if parts and x.op == "reduce" else part)
    return [torch.cat(parts) for parts in found]


def _tiles(graph: Adjacency, size: int) -> list[Adjacency]:
    ends = zip(graph.src.split(size), graph.dst.split(size), strict=True)
    return [Adjacency(src, dst, graph.num_src, graph.num_dst) for src, dst in ends]
