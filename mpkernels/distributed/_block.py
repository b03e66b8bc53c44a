"""What one rank holds of a graph."""

from numbers import Integral
from typing import Any, NamedTuple

from mpkernels._adjacency.ids import ALL, is_all
from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.schema import EdgeType

OUT_DEGREES = "_OUT_DEGREES"
"""The field in which the sources keep the out-degrees that they have in the whole graph."""


class PartBlock(DGLGraph):
    """The edges that enter a part's own nodes, which are the destinations.

    The sources are those nodes and then the *halo*: the other parts' nodes that send to them,
    ordered by part.
    """

    __slots__ = ()

    def out_degrees(self, u: Any = ALL, etype: EdgeType = None) -> Any:
        """The out-degrees in the whole graph, so that a normalisation by them is the same here."""
        sources = self._nodes[self._relation(etype).src]
        degrees = sources.read(OUT_DEGREES).to(self.idtype)
        if is_all(u):
            return degrees.clone()
        chosen = degrees[rows_of(sources, u)]
        return int(chosen) if isinstance(u, Integral) else chosen


class Shard(NamedTuple):
    """The content of one part's file."""

    checksum: bytes  # a hash of the whole graph and its assignment, and so the same in every part
    part: int
    num_nodes: int  # of the whole graph
    halo_sizes: list[int]  # how many of the halo's nodes each part owns
    block: DGLGraph
