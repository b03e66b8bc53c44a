"""Spellings from before DGL 2.0 that programs still hold."""

from collections.abc import Callable
from typing import Any

from mpkernels._dglgraph import DGLGraph
from mpkernels.dataloading import DataLoader, as_edge_prediction_sampler
from mpkernels.function import _Message, copy_e, copy_u, u_mul_e


def copy_src(src: str, out: str) -> _Message:
    return copy_u(src, out)


def copy_edge(edge: str, out: str) -> _Message:
    return copy_e(edge, out)


def src_mul_edge(src: str, edge: str, out: str) -> _Message:
    return u_mul_e(src, edge, out)


class EdgeDataLoader(DataLoader):
    """A ``DataLoader`` that also takes the arguments of ``as_edge_prediction_sampler``."""

    def __init__(
        self,
        graph: DGLGraph,
        indices: Any,
        graph_sampler: Any,
        *args: Any,
        exclude: Any = None,
        reverse_eids: Any = None,
        reverse_etypes: Any = None,
        negative_sampler: Any = None,
        **kwargs: Any,
    ) -> None:
        sampler = as_edge_prediction_sampler(
            graph_sampler, exclude, reverse_eids, reverse_etypes, negative_sampler
        )
        super().__init__(graph, indices, sampler, *args, **kwargs)


def or_external(adj: Callable[..., Any]) -> Callable[..., Any]:
    """``adj``, or ``adj_external`` for a call with ``transpose``, ``ctx`` or ``scipy_fmt``."""

    def either(g: DGLGraph, *args: Any, **kwargs: Any) -> Any:
        starts_with_flag = bool(args) and isinstance(args[0], int)
        is_old = starts_with_flag or kwargs.keys() & {"transpose", "ctx", "scipy_fmt"}
        return g.adj_external(*args, **kwargs) if is_old else adj(g, *args, **kwargs)

    return either


BUILTINS = {builtin.__name__: builtin for builtin in (copy_src, copy_edge, src_mul_edge)}
LOADERS = {"NodeDataLoader": DataLoader, "EdgeDataLoader": EdgeDataLoader}
