"""Random walks, and the nodes that they visit most. All ids are on the host: see walks.h."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.cpu.sampling import readable_weights
from mpkernels._errors import DGLError


class Bias(NamedTuple):
    """node2vec's factors for a step back, near and far, and each node's sorted predecessors."""

    factors: Sequence[float]
    offsets: Tensor
    predecessors: Tensor


def random_walks(
    relations: Sequence[tuple[Sequence[Tensor], Tensor | None]],
    metapath: Sequence[int],
    stops: Sequence[float],
    bias: Bias | None,
    starts: Tensor,
    length: int,
    key: int,
    idtype: torch.dtype,
    with_edges: bool,
) -> tuple[Tensor, ...]:
    """The nodes, and perhaps the edges, of a walk from each of the checked ``starts``.

    A relation is its CSR by source, and its weights by edge id.
    """
    readable = [(csr, len(csr[0]) - 1, readable_weights(weights)) for csr, weights in relations]
    nodes = empty((len(starts), length + 1), idtype)
    edges = empty((len(starts), length), idtype) if with_edges else None
    walks = readable, metapath, stops, bias, starts, len(starts), length, key
    if fault := native.random_walks(*walks, nodes, edges, idtype == torch.int64, threads()):
        relation, node = fault
        csr, _, (weights, *_) = readable[relation]
        _refuse_weights(node, csr, weights)
    return (nodes,) if edges is None else (nodes, edges)


def _refuse_weights(node: int, csr: Sequence[Tensor], weights: Any) -> NoReturn:
    offsets, _, edge_ids = csr
    edges = edge_ids[offsets[node] : offsets[node + 1]]
    for edge in edges[~(weights[edges].isfinite() & (weights[edges] >= 0))].tolist():
        found = weights[edge].item()
        raise DGLError(f"weights must be finite and at least 0, but edge {edge} has {found}")
    raise DGLError(f"weights add up to infinity on the edges out of node {node}")


def most_visited(visits: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The commonest nodes of each row of int32 ``visits``, and their counts, padded with 0."""
    visits = visits.contiguous()
    shape = len(visits), min(most, visits.shape[1])
    nodes, counts = empty(shape, torch.int32), empty(shape, torch.int32)
    native.most_visited(visits, *visits.shape, shape[1], nodes, counts, threads())
    return nodes, counts
