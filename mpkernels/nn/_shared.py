"""The steps that the convolutions have in common."""

from collections.abc import Callable
from typing import TypeGuard, TypeVar

from torch import Tensor, nn

from mpkernels import ops
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import computed_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._primitives.compute import compute
from mpkernels._torch import has_hooks
from mpkernels.nn._checks import check_in_degrees, check_inner_shapes, check_rows, sole_relation

Features = Tensor | tuple[Tensor, Tensor]
"""One tensor for all nodes, or one for the sources and one for the destinations."""

Transform = Callable[[Tensor], Tensor]

_Module = TypeVar("_Module", bound=nn.Module)


class NeedsInEdges(nn.Module):
    """A layer that refuses nodes which no edge enters, unless it is told to allow them."""

    _allow_zero_in_degree: bool

    def set_allow_zero_in_degree(self, set_value: bool) -> None:
        """Sets whether the layer accepts nodes that no edge enters, or raises ``DGLError``."""
        self._allow_zero_in_degree = set_value

    def _check_in_degrees(self, graph: DGLGraph) -> None:
        if not self._allow_zero_in_degree:
            check_in_degrees(graph)


def split_features(graph: DGLGraph, feat: Features) -> tuple[Tensor, Tensor]:
    """The sources' features and the destinations', each with its rows checked."""
    src, dst = _both_sides(graph, feat)
    check_inner_shapes("the sources' and destinations' features", src, dst)
    return src, dst


def _both_sides(graph: DGLGraph, feat: Features) -> tuple[Tensor, Tensor]:
    relation = sole_relation(graph)
    if isinstance(feat, tuple):
        if len(feat) != 2:
            raise DGLError(f"feat must be a tensor or a pair, but got a tuple of {len(feat)}")
        src, dst = feat
    else:
        src = dst = feat
    check_rows("feat", src, relation.adjacency.num_src, "source nodes")
    if isinstance(feat, tuple):
        check_rows("feat", dst, relation.adjacency.num_dst, "destination nodes")
    else:
        dst = destination_rows(graph, src)
        unit = "destination nodes (pass a pair, for sources and destinations)"
        check_rows("feat", dst, relation.adjacency.num_dst, unit)
    return src, dst


def source_features(graph: DGLGraph, feat: Features) -> Tensor:
    """For a layer that reads only the sources, so that one tensor serves on a bipartite graph."""
    if isinstance(feat, tuple):
        return _both_sides(graph, feat)[0]
    check_rows("feat", feat, sole_relation(graph).adjacency.num_src, "source nodes")
    return feat


def is_unmodified(module: object, kind: type[_Module]) -> TypeGuard[_Module]:
    """Whether a layer may work with ``module``'s parameters instead of calling it."""
    # Libraries that offload or quantise wrap a module by giving the instance a forward.
    return type(module) is kind and not has_hooks(module) and "forward" not in module.__dict__


def destination_rows(graph: DGLGraph, src: Tensor) -> Tensor:
    """The destinations' part of a tensor over the sources. In a block they come first."""
    return src[: graph.num_dst_nodes()] if graph.is_block else src


def reduce_neighbours(
    graph: DGLGraph, reducer: str, src: Tensor, edge_weight: Tensor | None
) -> Tensor:
    """Each destination's reduction of its sources' rows, weighted if there are weights."""
    if edge_weight is None:
        return ops.gspmm(graph, "copy_lhs", reducer, src, None)
    check_rows("edge_weight", edge_weight, graph.num_edges(), "edges")
    return ops.gspmm(graph, "mul", reducer, src, edge_weight)


def look_up(table: Tensor, checked_ids: Tensor) -> Tensor:
    """``table[checked_ids]``, with a gradient that is summed in a fixed order."""
    loops = Adjacency(checked_ids, checked_ids, len(table), len(table))
    return compute(loops, "copy", None, ("v", table, "table"))


def degree_scale(degrees: Tensor, power: float, like: Tensor) -> Tensor:
    """``degrees ** power``, with 0 counted as 1, ready to multiply the rows of ``like``."""
    # A hub's degree overflows float16, though its inverse does not.
    scale = degrees.clamp(min=1).to(computed_type(like.dtype)).pow(power)
    if like.is_floating_point():
        scale = scale.to(like.dtype)
    return scale.view(-1, *[1] * (like.dim() - 1))


def finish(out: Tensor, *steps: Transform | None) -> Tensor:
    """Applies the user's own last steps, and keeps the result editable in place."""
    given = [step for step in steps if step is not None]
    for step in given:
        out = step(out)
    # Functions such as relu save their result for the backward pass.
    return out.clone() if given and out.requires_grad else out
