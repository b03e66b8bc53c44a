"""The graph of a graph's edges."""

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import csr_entries
from mpkernels._backends.cpu import small_graphs
from mpkernels._graphs.graph import G
from mpkernels._structure.rewiring import homogeneous_parts, only_relation
from mpkernels._tracing import is_eager, outside_inference

_SMALL = 1024
"""Up to this many nodes and edges, the result is small whatever the degrees are."""


def line_graph(g: G, backtracking: bool = True, shared: bool = False) -> G:
    """A node for each edge of ``g``, and an edge to each other one that starts where it ends.

    Without ``backtracking``, ``u → v`` does not lead to ``v → u``. With ``shared``, the edge
    fields become node fields. Edges are sorted by source and destination. It is not a batch.
    """
    adjacency, edges, _, _ = only_relation(g, "line_graph")
    count, num_nodes = adjacency.num_edges, adjacency.num_src
    if max(count, num_nodes) <= _SMALL and adjacency.src.is_cpu and is_eager():
        src, dst = small_graphs.line_graph(adjacency.src, adjacency.dst, num_nodes, backtracking)
    else:
        with outside_inference():
            src, dst = _successive_edges(adjacency, backtracking)
    lines = Adjacency(src, dst, count, count)
    return g._assemble(*homogeneous_parts(lines, dict(edges.fields) if shared else {}), g.idtype)


def _successive_edges(adjacency: Adjacency, backtracking: bool) -> tuple[Tensor, Tensor]:
    """Pairs each edge with the whole CSR row of its destination."""
    offsets, neighbours, edge_ids = adjacency.csr("u")
    first, places = csr_entries(offsets, adjacency.dst, "the edges of a line graph")
    second = edge_ids.index_select(0, places)
    if backtracking:
        wanted = first != second
    else:
        wanted = adjacency.src.index_select(0, first) != neighbours.index_select(0, places)
    kept = wanted.nonzero().squeeze(1)
    return first.index_select(0, kept), second.index_select(0, kept)
