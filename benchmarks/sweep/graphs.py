"""Graphs of awkward shapes, made for a given number of edges."""

from collections.abc import Callable

import numpy as np
import torch

from benchmarks.graphs import Edges, molecule

_DEGREE = 10


def uniform(num_edges: int) -> Edges:
    num_nodes = max(num_edges // _DEGREE, _DEGREE)
    return Edges(_ids(num_nodes, num_edges), _ids(num_nodes, num_edges), num_nodes)


def star(num_edges: int) -> Edges:
    leaves = torch.randperm(num_edges) + 1
    return Edges(leaves, torch.zeros_like(leaves), num_edges + 1)


def hub(num_edges: int) -> Edges:
    """A star whose leaves have several edges each, so that its one long row is all the work."""
    edges = uniform(num_edges)
    return Edges(edges.src, torch.zeros_like(edges.dst), edges.num_nodes)


def chain(num_edges: int) -> Edges:
    return Edges(torch.arange(num_edges), torch.arange(num_edges) + 1, num_edges + 1)


def mostly_empty(num_edges: int) -> Edges:
    """One node in fifty has any edges."""
    edges = uniform(num_edges)
    ids = torch.randperm(50 * edges.num_nodes)
    return Edges(ids[edges.src], ids[edges.dst], len(ids))


def molecules(num_edges: int) -> Edges:
    """A batch of graphs with 8 nodes and 20 edges each."""
    rng = np.random.default_rng(0)
    members = [molecule(8, rng) for _ in range(num_edges // 20)]
    src = torch.cat([member.src + 8 * i for i, member in enumerate(members)])
    dst = torch.cat([member.dst + 8 * i for i, member in enumerate(members)])
    return Edges(src, dst, 8 * len(members))


def _ids(num_nodes: int, count: int) -> torch.Tensor:
    return torch.randint(num_nodes, [count])


def _reversed(edges: Edges) -> Edges:
    return Edges(edges.dst, edges.src, edges.num_nodes)


GRAPHS: dict[str, Callable[[int], Edges]] = {
    "uniform": uniform,
    "in-star": star,
    "out-star": lambda num_edges: _reversed(star(num_edges)),
    "chain": chain,
    "mostly-empty": mostly_empty,
    "molecules": molecules,
    "in-hub": hub,
    "out-hub": lambda num_edges: _reversed(hub(num_edges)),
}
