"""Checks on the graphs and tensors that the layers are called with."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

import torch
from torch import Tensor, nn

from mpkernels._adjacency.adjacency import Adjacency, adjacency_behind
from mpkernels._adjacency.ids import checked_ids
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Relation
from mpkernels._tensors import check_dense
from mpkernels._torch import assert_async
from mpkernels._tracing import ADJACENCY, is_traced, registered, sizes_differ


def check_dense_or_sparse(name: str, tensor: Tensor) -> None:
    """Layers that start with a matrix product accept sparse features."""
    if not isinstance(tensor, Tensor) or tensor.layout == torch.strided or tensor.is_nested:
        check_dense(tensor, name)


def check_rows(name: str, tensor: Tensor, count: int, unit: str) -> None:
    check_dense_or_sparse(name, tensor)
    if not tensor.dim() or sizes_differ(tensor.shape[0], count):
        raise DGLError(
            f"{name} needs a row for each of the {count} {unit}, "
            f"but has shape {tuple(tensor.shape)}"
        )


def check_width(feat: Tensor, width: int, name: str = "feat") -> None:
    if feat.shape[1:][-1:] != (width,):
        raise DGLError(
            f"the layer takes features of width {width}, but {name} has shape {tuple(feat.shape)}"
        )


def check_inner_shapes(names: str, a: Tensor, b: Tensor) -> None:
    """Otherwise torch could broadcast one's rows against an inner dimension of the other."""
    if a.shape[1:-1] != b.shape[1:-1]:
        raise DGLError(
            f"{names} may differ in rows and width only, "
            f"but have shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )


def check_edge_rank(name: str, on_edges: Tensor | None, src: Tensor) -> None:
    """Messages of a higher rank than the nodes' features would broadcast when the two are added."""
    if isinstance(on_edges, Tensor) and on_edges.dim() > src.dim():
        raise DGLError(
            f"{name} of shape {tuple(on_edges.shape)} has more dimensions than "
            f"the nodes' features of shape {tuple(src.shape)}"
        )


def sole_relation(graph: DGLGraph) -> Relation:
    if len(checked_graph(graph)._relations) != 1:
        raise DGLError(
            f"the layer takes one edge type, but the graph has {graph.canonical_etypes}: "
            "pass graph[etype], or see HeteroGraphConv"
        )
    return graph._relations[0]


def check_node_features(graph: DGLGraph, feat: Tensor, name: str = "feat") -> None:
    """For a layer whose edges must start and end among the same nodes."""
    relation = sole_relation(graph)
    if relation.src != relation.dst:
        raise DGLError("the layer needs one set of nodes, but got a block or a bipartite graph")
    check_rows(name, feat, relation.adjacency.num_src, "nodes")


def check_shape(name: str, tensor: Tensor, count: int, unit: str, width: int | None = None) -> None:
    """The shape must be ``[count, width]``. Without a ``width``, any width passes."""
    check_rows(name, tensor, count, unit)
    check_matrix(name, tensor, width)


def check_matrix(name: str, tensor: Tensor, width: int | None = None) -> None:
    if tensor.dim() != 2 or (width is not None and tensor.shape[1] != width):
        wanted = "some width" if width is None else f"width {width}"
        raise DGLError(f"{name} needs rows of {wanted}, but has shape {tuple(tensor.shape)}")


def check_dims(name: str, tensor: Tensor, *dims: int | str) -> None:
    """The shape must be ``dims``, in which a word stands for any size."""
    check_dense(tensor, name)
    if tensor.dim() != len(dims) or any(
        not isinstance(wanted, str) and sizes_differ(size, wanted)
        for size, wanted in zip(tensor.shape, dims, strict=True)
    ):
        raise DGLError(
            f"{name} must be [{', '.join(map(str, dims))}], but has shape {tuple(tensor.shape)}"
        )


def check_broadcast(**shapes: Sequence[int]) -> None:
    for sizes in zip_longest(*map(reversed, shapes.values()), fillvalue=1):
        if any(a != b for a, b in pairwise(size for size in sizes if size != 1)):
            found = " and ".join(f"{name} {tuple(shape)}" for name, shape in shapes.items())
            raise DGLError(f"these shapes do not broadcast: {found}")


def checked_indices(name: str, ids: Tensor, count: int) -> Tensor:
    """``ids`` of any shape, as int32. Each must be in ``range(count)``."""
    check_dense(ids, name)
    return checked_ids(ids.flatten(), count, name)[0].view(ids.shape)


def check_input(feat: Tensor, module: object, name: str = "feat") -> None:
    """Checks the width of ``module``'s input, if it starts with an ``nn.Linear``."""
    if type(module) is nn.Sequential and len(module):
        module = module[0]
    if type(module) is nn.Linear:
        check_width(feat, module.in_features, name)


def check_in_degrees(graph: DGLGraph) -> None:
    """Refuses nodes without in-edges, whose output would not depend on any input."""
    adjacency = graph._adjacency
    if is_traced():
        # Compilers drop an op whose result is not used, but keep an assertion.
        passed = _check_when_run(adjacency.handle, adjacency.counts, adjacency.device)
        assert_async(passed, "the graph has 0-in-degree nodes")
    else:
        _check_in_degrees(adjacency)


@registered("check_in_degrees", f"({ADJACENCY}, Device device) -> Tensor")
def _check_when_run(handle: Tensor, counts: list[int], device: torch.device) -> Tensor:
    _check_in_degrees(adjacency_behind(handle, counts, device))
    return handle.new_ones(1, dtype=torch.bool)


_check_when_run.register_fake(lambda handle, *_: handle.new_empty(1, dtype=torch.bool))


def _check_in_degrees(adjacency: Adjacency) -> None:
    node = adjacency.cached(_first_without_in_edges)
    if node is not None:
        raise DGLError(
            f"the graph has 0-in-degree nodes, such as node {node}, which get no "
            "messages. Call add_self_loop on it, or set_allow_zero_in_degree(True) on the layer"
        )


def _first_without_in_edges(adjacency: Adjacency) -> int | None:
    degrees = adjacency.degrees("v")
    return None if degrees.all() else int(degrees.argmin())
