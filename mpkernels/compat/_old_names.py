"""Spellings from before DGL 2.0 that programs still hold."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

import mpkernels
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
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


class NodeCollator:
    """For torch's ``DataLoader``: ``dataset`` lists the seeds, and ``collate`` samples for some."""

    def __init__(self, g: DGLGraph, nids: Any, graph_sampler: Any) -> None:
        self.g, self.nids, self.graph_sampler = g, nids, graph_sampler
        self.dataset = nids
        if isinstance(nids, Mapping):
            self.dataset = [(ntype, int(i)) for ntype, ids in nids.items() for i in ids]

    def collate(self, items: Sequence[Any]) -> Any:
        seeds: Any
        if isinstance(items[0], tuple):
            seeds = {t: torch.tensor([i for of, i in items if of == t]) for t in dict(items)}
        else:
            seeds = torch.tensor(items)
        return self.graph_sampler.sample_blocks(self.g, seeds)


def or_external(adj: Callable[..., Any]) -> Callable[..., Any]:
    """``adj``, or ``adj_external`` for a call with ``transpose``, ``ctx`` or ``scipy_fmt``."""

    def either(g: DGLGraph, *args: Any, **kwargs: Any) -> Any:
        starts_with_flag = bool(args) and isinstance(args[0], int)
        is_old = starts_with_flag or kwargs.keys() & {"transpose", "ctx", "scipy_fmt"}
        return g.adj_external(*args, **kwargs) if is_old else adj(g, *args, **kwargs)

    return either


def adjacency_matrix_scipy(
    g: DGLGraph, transpose: bool = False, fmt: str = "csr", return_edge_ids: bool | None = None
) -> Any:
    if return_edge_ids:
        raise DGLError("return_edge_ids is not offered: use adj_tensors, which gives the edge ids")
    return g.adj_external(transpose, scipy_fmt=fmt)


FUNCTIONS = {
    "batch_hetero": mpkernels.batch,
    "unbatch_hetero": mpkernels.unbatch,
    "to_hetero": mpkernels.to_heterogeneous,
    "to_homo": mpkernels.to_homogeneous,
}
METHODS = {
    "add_edge": DGLGraph.add_edges,
    "adjacency_matrix_scipy": adjacency_matrix_scipy,
    "edge_id": DGLGraph.edge_ids,
    "has_edge_between": DGLGraph.has_edges_between,
    "has_node": DGLGraph.has_nodes,
    "in_degree": DGLGraph.in_degrees,
    "out_degree": DGLGraph.out_degrees,
}
BUILTINS = {builtin.__name__: builtin for builtin in (copy_src, copy_edge, src_mul_edge)}
LOADERS = {
    "NodeDataLoader": DataLoader,
    "EdgeDataLoader": EdgeDataLoader,
    "NodeCollator": NodeCollator,
}
