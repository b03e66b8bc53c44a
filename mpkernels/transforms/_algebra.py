"""Sums and products of graphs as weighted adjacency matrices, with gradients to the weights.

Results have one edge for each entry, sorted by source and destination, and are not batches.
"""

from collections.abc import Iterable
from functools import reduce

import torch

from mpkernels._backends.contraction import KERNEL_TYPES
from mpkernels._conversion.batching import listed
from mpkernels._conversion.heterograph import checked_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import edge_weights
from mpkernels._graphs.storage import Fields, Table
from mpkernels._sparse.algebra import coalesce, matmul
from mpkernels._sparse.pattern import Entries, Pattern
from mpkernels._structure.rewiring import joined, new_relation, refuse_block, unbatched


def adj_product_graph(A: DGLGraph, B: DGLGraph, weight_name: str, etype: str = "_E") -> DGLGraph:
    """The graph of ``A @ B``: an edge wherever one of ``A`` and then one of ``B`` lead.

    Each has one edge type, and the weights ``weight_name``. The result's edges have the type
    ``etype``, and only that field.
    """
    first, second = (_entries(g, weight_name, "adj_product_graph") for g in (A, B))
    pattern, weights = matmul(first, second)
    start, end = A._nodes[A._relations[0].src], B._nodes[B._relations[0].dst]
    checked_type((start.name, etype, end.name))
    if start.name == end.name and start.rows.total != end.rows.total:
        raise DGLError(
            f"node type {start.name!r} has {start.rows.total} nodes in A, but {end.rows.total} in B"
        )
    return _as_graph(pattern, start, etype, end, {weight_name: weights})


def adj_sum_graph(graphs: Iterable[DGLGraph], weight_name: str) -> DGLGraph:
    """The graph with an edge wherever one of ``graphs`` has, and the sum of their weights.

    They have one edge type, equal node counts, and the weights ``weight_name``. The result has the
    types of the first, and only that field.
    """
    members = listed(graphs, "adj_sum_graph")
    patterns, weights = zip(
        *[_entries(g, weight_name, "adj_sum_graph") for g in members], strict=True
    )
    kinds = [(p.shape, w.dtype, w.device) for p, w in zip(patterns, weights, strict=True)]
    for position, kind in enumerate(kinds):
        if kind != kinds[0]:
            raise DGLError(
                f"the counts, weights and device of graph {position} are {kind}, "
                f"but those of graph 0 are {kinds[0]}"
            )
    together = Pattern.of(reduce(joined, [p.to_columns for p in patterns]), members[0].idtype)
    pattern, sums = coalesce(together, torch.cat(weights))
    nodes, (_, edges, src, dst) = members[0]._nodes, members[0]._relations[0]
    return _as_graph(pattern, nodes[src], edges.name, nodes[dst], {weight_name: sums})


def _entries(g: DGLGraph, name: str, caller: str) -> Entries:
    refuse_block(g, caller)
    if len(g._relations) > 1:
        raise DGLError(f"{caller} needs graphs of one edge type, but one has {g.etypes}")
    adjacency, edges, _, _ = g._relations[0]
    weights = edge_weights(edges, name)
    if weights.dtype not in KERNEL_TYPES:
        raise DGLError(f"{caller} cannot compute with weights of {weights.dtype}")
    return Pattern.of(adjacency, g.idtype), weights


def _as_graph(pattern: Pattern, start: Table, etype: str, end: Table, fields: Fields) -> DGLGraph:
    tables = {end.name: end, start.name: start}
    names = sorted(tables)
    nodes = [unbatched(tables[name], keep_fields=False) for name in names]
    ends = names.index(start.name), names.index(end.name)
    relation = new_relation(etype, pattern.to_columns, *ends, fields)
    return DGLGraph._assemble(nodes, [relation], pattern.idtype)
