"""Graphs whose edges stand for paths: products of adjacency matrices."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from mpkernels._arguments import as_names, at_least
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.schema import EdgeType
from mpkernels._limits import MAX_COUNT, check_count
from mpkernels._structure.rewiring import (
    homogeneous_parts,
    new_relation,
    only_relation,
    refuse_block,
    unbatched,
)
from mpkernels.transforms._matrices import (
    SMALL,
    as_adjacency,
    as_dense,
    as_field,
    as_matrix,
    dense,
    product,
)


def khop_graph(g: DGLGraph, k: int, copy_ndata: bool = True) -> DGLGraph:
    """The graph with an edge for each walk of ``k`` edges, from its start to its end.

    A batch becomes a single graph.
    """
    adjacency = only_relation(g, "khop_graph").adjacency
    check_count(k := at_least(0, k, "k"), "the edges of a walk")
    walks = _power(as_matrix(adjacency), k).tocoo()  # counted in floats, which do not overflow
    if (total := walks.data.sum()) > MAX_COUNT:
        raise DGLError(f"there are {total:.3g} walks of {k} edges, but at most {MAX_COUNT} fit")
    hops = as_adjacency(walks, g.device, walks.data.astype(np.int64))
    ndata = dict(g._nodes[0].fields) if copy_ndata else {}
    return g._assemble(*homogeneous_parts(hops, ndata), g.idtype)


def khop_adj(g: DGLGraph, k: int) -> Tensor:
    """How many walks of ``k`` edges lead from each node to each, as a dense float32 matrix."""
    adjacency = only_relation(g, "khop_adj").adjacency
    check_count(k := at_least(0, k, "k"), "the edges of a walk")
    if adjacency.num_src <= SMALL:
        return as_field(np.linalg.matrix_power(as_dense(adjacency, copies=3), k), g)
    return as_field(dense(_power(as_matrix(adjacency), k), copies=2), g)


def _power(matrix: Any, k: int) -> Any:
    """By squaring. How the factors are grouped decides the order of the entries."""
    if k == 0:
        import scipy.sparse  # slow to import, and few programs need it

        return scipy.sparse.identity(matrix.shape[0])
    if k == 1:
        return matrix
    half = _power(matrix, k // 2).tocsr()
    return product(product(matrix.tocsr(), half) if k % 2 else half, half)


def metapath_reachable_graph(g: DGLGraph, metapath: Sequence[EdgeType]) -> DGLGraph:
    """The graph with one edge wherever a walk along the edge types in ``metapath`` leads.

    It has the node types at the two ends, with their fields. Edges are sorted by source and
    destination. A batch becomes a single graph.
    """
    refuse_block(g, "metapath_reachable_graph")
    if isinstance(metapath, str) or not (etypes := as_names(metapath, "metapath")):
        raise DGLError(f"metapath must list one or more edge types, but got {metapath!r}")
    steps = [g._relation(etype) for etype in etypes]
    for before, after in pairwise(steps):
        if before.dst != after.src:
            raise DGLError(
                f"in a metapath, {g._canonical(after)} cannot follow {g._canonical(before)}"
            )
    matrices = [as_matrix(step.adjacency, bool).tocsr() for step in steps]
    reached = as_adjacency(reduce(product, matrices).sorted_indices().tocoo(), g.device)
    start, end = g._nodes[steps[0].src], g._nodes[steps[-1].dst]
    nodes = sorted({start, end}, key=lambda table: table.name)
    relation = new_relation("_E", reached, nodes.index(start), nodes.index(end), {})
    return g._assemble([unbatched(table) for table in nodes], [relation], g.idtype)
