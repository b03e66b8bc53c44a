"""A graph's edges as a sparse matrix, which shares the graph's CSRs."""

from mpkernels._graphs.graph import Graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._sparse.matrix import SparseMatrix, checked_matrix
from mpkernels._sparse.pattern import Pattern


def adj(g: Graph, etype: EdgeType = None, eweight_name: str | None = None) -> SparseMatrix:
    """The adjacency matrix, with a row for each source and an entry for each edge, in id order.

    The values are the edge field ``eweight_name``, or else ones.
    """
    relation = g._relation(etype)
    val = None if eweight_name is None else relation.edges.dense(eweight_name)
    return checked_matrix(Pattern.of(relation.adjacency, g.idtype), val)


def adjacency_matrix(g: Graph, etype: EdgeType = None) -> SparseMatrix:
    """As ``adj``, with ones for values."""
    return adj(g, etype)
