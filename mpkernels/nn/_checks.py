"""What the layers demand of their arguments."""

import torch
from torch import Tensor, nn

from mpkernels._adjacency.adjacency import Adjacency, adjacency_behind
from mpkernels._adjacency.tracing import ADJACENCY, is_traced, registered, sizes_differ
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import DGLGraph, checked_graph


def check_rows(name: str, tensor: Tensor, count: int, unit: str) -> None:
    if not isinstance(tensor, Tensor):
        raise DGLError(f"{name} must be a tensor, but got {type(tensor).__name__}")
    if not tensor.dim() or sizes_differ(tensor.shape[0], count):
        raise DGLError(
            f"{name} needs a row for each of the {count} {unit}, "
            f"but has shape {tuple(tensor.shape)}"
        )


def check_width(feat: Tensor, width: int) -> None:
    if feat.shape[1:][-1:] != (width,):
        raise DGLError(
            f"the layer takes features of width {width}, but feat has shape {tuple(feat.shape)}"
        )


def check_node_features(graph: DGLGraph, feat: Tensor, name: str = "feat") -> None:
    """For a layer whose edges must start and end among the same nodes."""
    relation = checked_graph(graph)._relation(None)
    if relation.src != relation.dst:
        raise DGLError("the layer needs one set of nodes, but got a block or a bipartite graph")
    check_rows(name, feat, relation.adjacency.num_src, "nodes")


def check_shape(name: str, tensor: Tensor, count: int, unit: str, width: int | None = None) -> None:
    """Demands ``[count, width]``, or without a width any matrix of ``count`` rows."""
    check_rows(name, tensor, count, unit)
    if tensor.dim() != 2 or (width is not None and tensor.shape[1] != width):
        wanted = "some width" if width is None else f"width {width}"
        raise DGLError(f"{name} needs rows of {wanted}, but has shape {tuple(tensor.shape)}")


def check_fits(feat: Tensor, module: object) -> None:
    """Checks the width of ``module``'s input, unless a user has put in one that does not say it."""
    if isinstance(module, nn.Sequential):
        module = module[0]
    if type(module) is nn.Linear:
        check_width(feat, module.in_features)


def check_no_message(layer: nn.Module) -> None:
    """Some of DGL's layers call a method ``message``, which a subclass may have replaced."""
    if hasattr(type(layer), "message"):
        raise DGLError(
            f"{type(layer).__name__} defines message, which the fused forward that it inherits "
            "never calls. Give it a forward of its own"
        )


def check_in_degrees(graph: DGLGraph) -> None:
    """Refuses nodes that receive nothing, since their output would ignore their input."""
    adjacency = graph._adjacency
    if is_traced():
        # Compilers drop an op whose result is not used, but keep an assertion.
        passed = _check_when_run(adjacency.handle, adjacency.counts, adjacency.device)
        torch._assert_async(passed, "the graph has 0-in-degree nodes")
    else:
        _check_in_degrees(adjacency)


@registered("check_in_degrees", f"({ADJACENCY}, Device device) -> Tensor")
def _check_when_run(handle: Tensor, counts: list[int], device: torch.device) -> Tensor:
    _check_in_degrees(adjacency_behind(handle, counts, device))
    return handle.new_ones(1, dtype=torch.bool)


_check_when_run.register_fake(lambda handle, *_: handle.new_empty(1, dtype=torch.bool))


def _check_in_degrees(adjacency: Adjacency) -> None:
    node = adjacency.once(_first_without_in_edges)
    if node is not None:
        raise DGLError(
            f"the graph has 0-in-degree nodes, such as node {node}, which get no "
            "messages. Call add_self_loop on it, or build the layer with allow_zero_in_degree=True"
        )


def _first_without_in_edges(adjacency: Adjacency) -> int | None:
    degrees = adjacency.degrees("v")
    return None if degrees.all() else int(degrees.argmin())
