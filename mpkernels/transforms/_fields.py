"""Fields in other number types, functions of fields by type, and weights for edges."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.schema import EdgeType


def norm_by_dst(g: DGLGraph, etype: EdgeType = None) -> Tensor:
    """For each edge, one over the in-degree of its destination, as float32."""
    adjacency = checked_graph(g)._relation(etype).adjacency
    return adjacency.degrees("v").float().reciprocal().index_select(0, adjacency.dst)


def apply_each(data: Any, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """``fn(x, *args, **kwargs)`` for each value of a dict or list ``data``, or else for itself."""
    if isinstance(data, Mapping):
        return {key: fn(x, *args, **kwargs) for key, x in data.items()}
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [fn(x, *args, **kwargs) for x in data]
    return fn(data, *args, **kwargs)


def to_float(g: DGLGraph) -> DGLGraph:
    """A clone whose floating-point fields are float32."""
    return _with_floats_as(g, torch.float32)


def to_double(g: DGLGraph) -> DGLGraph:
    """A clone whose floating-point fields are float64."""
    return _with_floats_as(g, torch.float64)


def to_half(g: DGLGraph) -> DGLGraph:
    """A clone whose floating-point fields are float16."""
    return _with_floats_as(g, torch.float16)


def to_bfloat16(g: DGLGraph) -> DGLGraph:
    """A clone whose floating-point fields are bfloat16."""
    return _with_floats_as(g, torch.bfloat16)


def _with_floats_as(g: DGLGraph, dtype: torch.dtype) -> DGLGraph:
    g = checked_graph(g).clone()
    for table in g._tables():
        names = [n for n, x in table.fields.items() if x.is_floating_point() and x.dtype != dtype]
        table.write({n: table.derive(n, table.rows.total, lambda x: x.to(dtype)) for n in names})
    return g
