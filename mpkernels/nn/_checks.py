"""What the layers demand of their arguments."""

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import DGLGraph


def check_rows(name: str, tensor: Tensor, count: int, unit: str) -> None:
    if not isinstance(tensor, Tensor):
        raise DGLError(f"{name} must be a tensor, but got {type(tensor).__name__}")
    if tensor.shape[:1] != (count,):
        raise DGLError(
            f"{name} needs a row for each of the {count} {unit}, "
            f"but has shape {tuple(tensor.shape)}"
        )


def check_width(feat: Tensor, width: int) -> None:
    if feat.shape[1:][-1:] != (width,):
        raise DGLError(
            f"the layer takes features of width {width}, but feat has shape {tuple(feat.shape)}"
        )


def check_in_degrees(graph: DGLGraph) -> None:
    """Refuses nodes that receive nothing, since their output would ignore their input."""
    node = graph._adjacency.once(_first_without_in_edges)
    if node is not None:
        raise DGLError(
            f"the graph has 0-in-degree nodes, such as node {node}, which get no "
            "messages. Call add_self_loop on it, or build the layer with allow_zero_in_degree=True"
        )


def _first_without_in_edges(adjacency: Adjacency) -> int | None:
    degrees = adjacency.degrees("v")
    return None if degrees.all() else int(degrees.argmin())
