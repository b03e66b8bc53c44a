"""Layer-neighbour sampling (LABOR), in which seeds tend to draw the same neighbours."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._arguments import as_integer, checked_chance
from mpkernels._backends.contraction import End
from mpkernels._backends.cpu.labor import Variates, sample_labor
from mpkernels._backends.cpu.sampling import Renumbering, SampleOptions
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device, G, Graph
from mpkernels._limits import MAX_COUNT
from mpkernels._random import next_key
from mpkernels._structure.extraction import chosen_nodes
from mpkernels._structure.neighbour_sampling import (
    as_block,
    as_frontier,
    host_csr,
    random_options,
    seed_end,
    toward_seeds,
    with_fanout,
)
from mpkernels._structure.rewiring import refuse_block
from mpkernels._tracing import outside_inference


def sample_labors(
    g: G,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    importance_sampling: int = 0,
    random_seed: Any = None,
    seed2_contribution: float = 0,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    exclude_edges: Any = None,
    output_device: Device = None,
) -> tuple[G, list[Tensor]]:
    """As ``sample_neighbors``, but with far fewer distinct neighbours (Balin and Catalyurek 2023).

    Each node gets one random number, which decides all of its edges, so ``fanout`` holds only on
    average. ``importance_sampling`` rounds, or if negative as many as help, favour the neighbours
    that many seeds share.

    The graph comes with a tensor of importances for each edge type. Multiply the messages by them
    before taking the mean. They are empty without ``prob`` or ``importance_sampling``.

    Calls with the same ``random_seed`` give each node the same number. If it is two integers, the
    fraction ``seed2_contribution`` of the nodes follow the second.
    """
    refuse_block(g, "sample_labors")
    end, iterations = seed_end(edge_dir), checked_iterations(importance_sampling)
    options = with_fanout(g, random_options(g, end, prob, False, exclude_edges), fanout)
    seeds = [ids.cpu() for ids in chosen_nodes(g, nodes)]
    fraction = checked_chance(seed2_contribution, "seed2_contribution")
    variates = Variates(*_checked_keys(random_seed), fraction)
    with outside_inference():
        drawn, importances = zip(*_draw(g, end, seeds, options, iterations, variates), strict=True)
        samples = [
            (seeds[r.dst].index_select(0, rows), *rest)
            for r, (_, rows, *rest) in zip(toward_seeds(g, end), drawn, strict=True)
        ]
        frontier = as_frontier(g, end, samples, copy_ndata, copy_edata).to(output_device)
        return frontier, [
            (torch.empty(0) if x is None else x).to(frontier.device) for x in importances
        ]


def sample_labor_block(
    g: G,
    end: End,
    seeds: list[Tensor],
    options: list[SampleOptions],
    iterations: int,
    variates: Variates,
) -> tuple[G, list[Tensor]]:
    """As ``sample_block``. Any importances become the edge field ``"edge_weights"``."""
    rows, relations = [ids.cpu() for ids in seeds], toward_seeds(g, end)
    with outside_inference():
        drawn, importances = zip(*_draw(g, end, rows, options, iterations, variates), strict=True)
        most = [0] * len(seeds)
        for r, (_, near, _, _) in zip(relations, drawn, strict=True):
            most[r.src] += len(near)
        renumberings = list(map(Renumbering, [t.rows.total for t in g._nodes], most, rows))
        samples = [
            (offsets, near, renumberings[r.src].number(far), edge_ids)
            for r, (offsets, near, far, edge_ids) in zip(relations, drawn, strict=True)
        ]
        block, sources = as_block(g, relations, seeds, renumberings, samples)
        for relation, weights in zip(block._relations, importances, strict=True):
            if weights is not None:
                relation.edges.fields["edge_weights"] = weights.to(g.device)
    return block, sources


def checked_iterations(importance_sampling: Any) -> int:
    return min(max(as_integer(importance_sampling, "importance_sampling"), -1), MAX_COUNT)


def _checked_keys(random_seed: Any) -> tuple[int, int]:
    if random_seed is None:
        return next_key(), next_key()
    seeds = as_integers(random_seed, "random_seed").tolist()
    if len(seeds) not in (1, 2):
        raise DGLError(f"random_seed must be one integer or two, but got {len(seeds)}")
    return seeds[0] % 2**64, seeds[-1] % 2**64


def _draw(
    g: Graph,
    end: End,
    seeds: list[Tensor],
    options: list[SampleOptions],
    iterations: int,
    variates: Variates,
) -> Iterator[tuple[tuple[Tensor, ...], Tensor | None]]:
    """Each relation's sample, and its importances if any relation's edges are drawn unevenly."""
    weights = [one.weights for one in options if one.weights is not None]
    is_uneven = bool(iterations or weights)
    dtype = weights[0].dtype if weights and weights[0].is_floating_point() else torch.float32
    for r, one in zip(toward_seeds(g, end), options, strict=True):
        plan = host_csr(r.adjacency, end), seeds[r.dst], one, g._nodes[r.src].rows.total
        columns, importances = sample_labor(*plan, iterations, variates, is_uneven)
        yield columns, None if importances is None else importances.to(dtype)
