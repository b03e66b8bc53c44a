"""Sums and products of graphs as weighted adjacency matrices, with gradients to the weights.

Results have one edge for each entry, sorted by source and destination, and are not batches.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import KERNEL_TYPES
from mpkernels._conversion.batching import listed
from mpkernels._conversion.heterograph import checked_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import edge_weights
from mpkernels._graphs.storage import Fields, Table
from mpkernels._sparse.algebra import coalesce, matmul
from mpkernels._sparse.pattern import Pattern
from mpkernels._structure.rewiring import connect, joined, new_relation, refuse_block, unbatched
from mpkernels._tracing import is_eager
from mpkernels.transforms._matrices import host_ends

_FEW = 2**14
"""Up to this many terms, the sparse operators would cost mostly overhead, so NumPy pairs them."""

Weighted = tuple[Adjacency, Tensor]


def adj_product_graph(A: DGLGraph, B: DGLGraph, weight_name: str, etype: str = "_E") -> DGLGraph:
    """The graph of ``A @ B``: an edge wherever one of ``A`` and then one of ``B`` lead.

    Each has one edge type, and the weights ``weight_name``. The result's edges have the type
    ``etype``, and only that field.
    """
    first, second = (_entries(g, weight_name, "adj_product_graph") for g in (A, B))
    adjacency, weights = _small_product(first, second) or _product(first, second)
    start, end = A._nodes[A._relations[0].src], B._nodes[B._relations[0].dst]
    checked_type((start.name, etype, end.name))
    if start.name == end.name and start.rows.total != end.rows.total:
        raise DGLError(
            f"node type {start.name!r} has {start.rows.total} nodes in A, but {end.rows.total} in B"
        )
    return _as_graph(adjacency, start, etype, end, {weight_name: weights}, A.idtype)


def adj_sum_graph(graphs: Iterable[DGLGraph], weight_name: str) -> DGLGraph:
    """The graph with an edge wherever one of ``graphs`` has, and the sum of their weights.

    They have one edge type, equal node counts, and the weights ``weight_name``. The result has the
    types of the first, and only that field.
    """
    members = listed(graphs, "adj_sum_graph")
    parts, weights = zip(*[_entries(g, weight_name, "adj_sum_graph") for g in members], strict=True)
    kinds = [
        ((a.num_src, a.num_dst), w.dtype, w.device) for a, w in zip(parts, weights, strict=True)
    ]
    for position, kind in enumerate(kinds):
        if kind != kinds[0]:
            raise DGLError(
                f"the counts, weights and device of graph {position} are {kind}, "
                f"but those of graph 0 are {kinds[0]}"
            )
    terms, idtype = torch.cat(weights), members[0].idtype
    if len(terms) <= _FEW and _is_plain(terms):
        rows, columns = map(np.concatenate, zip(*map(host_ends, parts), strict=True))
        adjacency, sums = _summed(rows, columns, terms, *kinds[0][0])
    else:
        pattern, sums = coalesce(Pattern.of(reduce(joined, parts), idtype), terms)
        adjacency = pattern.to_columns
    nodes, (_, edges, src, dst) = members[0]._nodes, members[0]._relations[0]
    return _as_graph(adjacency, nodes[src], edges.name, nodes[dst], {weight_name: sums}, idtype)


def _product(*factors: Weighted) -> Weighted:
    pattern, weights = matmul(*[(Pattern.of(a, torch.int64), w) for a, w in factors])
    return pattern.to_columns, weights


def _small_product(a: Weighted, b: Weighted) -> Weighted | None:
    (first, left), (second, right) = a, b
    is_small = max(len(left), len(right), first.num_dst) <= _FEW
    if not (is_small and first.num_dst == second.num_src and _is_plain(left) and _is_plain(right)):
        return None
    rows, inner = host_ends(first)
    offsets, columns, ids = (part.numpy() for part in second.csr("u"))
    stops = offsets[1:][inner]
    lengths = stops - offsets[inner]
    if lengths.sum() > _FEW:
        return None
    owners = np.arange(len(left)).repeat(lengths)
    places = np.arange(len(owners)) + (stops - lengths.cumsum())[owners]
    left = left.index_select(0, torch.from_numpy(owners))
    right = right.index_select(0, torch.from_numpy(ids[places]))
    return _summed(rows[owners], columns[places], left * right, first.num_src, second.num_dst)


def _is_plain(weights: Tensor) -> bool:
    """Whether torch sums these as the kernels do: in a fixed order, and in their own type."""
    return weights.is_cpu and weights.itemsize >= torch.float32.itemsize and is_eager()


def _summed(rows: np.ndarray, columns: np.ndarray, terms: Tensor, *shape: int) -> Weighted:
    keys, entries = np.unique(rows.astype(np.int64) << 32 | columns, return_inverse=True)
    adjacency = connect(torch.from_numpy(keys >> 32), torch.from_numpy(keys & 0xFFFFFFFF), *shape)
    return adjacency, terms.new_zeros(len(keys)).index_add(0, torch.from_numpy(entries), terms)


def _entries(g: DGLGraph, name: str, caller: str) -> Weighted:
    refuse_block(g, caller)
    if len(g._relations) > 1:
        raise DGLError(f"{caller} needs graphs of one edge type, but one has {g.etypes}")
    adjacency, edges, _, _ = g._relations[0]
    weights = edge_weights(edges, name)
    if weights.dtype not in KERNEL_TYPES:
        raise DGLError(f"{caller} cannot compute with weights of {weights.dtype}")
    return adjacency, weights


def _as_graph(
    adjacency: Adjacency, start: Table, etype: str, end: Table, fields: Fields, idtype: torch.dtype
) -> DGLGraph:
    tables = {end.name: end, start.name: start}
    names = sorted(tables)
    nodes = [unbatched(tables[name], keep_fields=False) for name in names]
    ends = names.index(start.name), names.index(end.name)
    relation = new_relation(etype, adjacency, *ends, fields)
    return DGLGraph._assemble(nodes, [relation], idtype)
