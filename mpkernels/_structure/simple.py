"""Parallel edges merged into one."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import check_choice, checked_name
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.queries import pair_keys
from mpkernels._graphs.storage import EID, Fields
from mpkernels._primitives.compute import compute
from mpkernels._structure.rewiring import connect, refuse_block, rewired, single_graph


def to_simple(
    g: Graph,
    return_counts: str | None = "count",
    writeback_mapping: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    aggregator: str = "arbitrary",
) -> Any:
    """The graph with one edge for each set of parallel ones, sorted by ends. It is not a batch.

    The edge field ``return_counts`` says how many each stands for. With ``copy_edata``, an edge
    gets their fields by ``aggregator``: the ``"sum"``, the ``"mean"`` or, for ``"arbitrary"``,
    those of the first, and its id as ``EID``. With ``writeback_mapping``, the new id of each old
    edge comes back too: a tensor, or one for each edge type if there are several.
    """
    refuse_block(g, "to_simple")
    if copy_edata:
        check_choice("aggregator", aggregator, ("arbitrary", "sum", "mean"))
    relations, mappings = [], {}
    for relation in g._relations:
        order, runs, counts = _parallel_runs(relation.adjacency)
        firsts = order.index_select(0, counts.cumsum(0) - counts)
        fields: Fields = {}
        if copy_edata and aggregator == "arbitrary":
            fields = relation.edges.gather_all(firsts)
            fields[EID] = firsts
        elif copy_edata:
            merging = connect(order, runs, len(order), len(counts))
            for name, x in relation.edges.fields.items():
                fields[name] = compute(merging, "copy", aggregator, ("u", x, name))
        if return_counts is not None:
            fields[checked_name(return_counts)] = counts.to(g.idtype)
        if writeback_mapping:
            new_ids = torch.empty_like(runs).index_copy_(0, order, runs)
            mappings[g._canonical(relation)] = new_ids.to(g.idtype)
        relations.append(rewired(relation, relation.adjacency.select(firsts), fields))

    simple = single_graph(g, relations, copy_ndata)
    if not writeback_mapping:
        return simple
    return simple, mappings.popitem()[1] if len(mappings) == 1 else mappings


def to_simple_graph(g: Graph) -> Any:
    """DGL's older name for ``to_simple``."""
    return to_simple(g)


def _parallel_runs(adjacency: Adjacency) -> tuple[Tensor, Tensor, Tensor]:
    """The edge ids sorted by their ends, the run of equal ends of each, and the runs' lengths."""
    keys, order = pair_keys(adjacency.src, adjacency.dst).sort(stable=True)
    _, runs, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    return order, runs, counts
