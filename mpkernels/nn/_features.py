"""A layer's input, as features of the sources and of the destinations."""

from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.nn._checks import check_inner_shapes, check_rows, sole_relation

Features = Tensor | tuple[Tensor, Tensor]
"""One tensor for all nodes, or one for the sources and one for the destinations."""


def split_features(graph: DGLGraph, feat: Features) -> tuple[Tensor, Tensor]:
    """The sources' features and the destinations', each with its rows checked."""
    src, dst = _both_sides(graph, feat)
    check_inner_shapes("the sources' and destinations' features", src, dst)
    return src, dst


def _both_sides(graph: DGLGraph, feat: Features) -> tuple[Tensor, Tensor]:
    adjacency, unit = sole_relation(graph).adjacency, "destination nodes"
    if isinstance(feat, tuple) and len(feat) != 2:
        raise DGLError(f"feat must be a tensor or a pair, but got a tuple of {len(feat)}")
    src, dst = feat if isinstance(feat, tuple) else (feat, feat)
    check_rows("feat", src, adjacency.num_src, "source nodes")
    if not isinstance(feat, tuple):
        dst = destination_rows(graph, src)
        unit += " (pass a pair, for sources and destinations)"
    check_rows("feat", dst, adjacency.num_dst, unit)
    return src, dst


def source_features(graph: DGLGraph, feat: Features) -> Tensor:
    """For a layer that reads only the sources. It needs no pair, even on a bipartite graph."""
    if isinstance(feat, tuple):
        return _both_sides(graph, feat)[0]
    check_rows("feat", feat, sole_relation(graph).adjacency.num_src, "source nodes")
    return feat


def destination_rows(graph: DGLGraph, src: Tensor) -> Tensor:
    """The destinations' part of a tensor over the sources. In a block they come first."""
    return src[: graph.num_dst_nodes()] if graph.is_block else src
