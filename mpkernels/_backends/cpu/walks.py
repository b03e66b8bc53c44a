"""Random walks, and the nodes that they visit most. All ids are on the host: see walks.h."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.cpu.sampling import addressed_weights, readable_weights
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
    relations = [(csr, readable_weights(weights)) for csr, weights in relations]
    nodes = empty((len(starts), length + 1), idtype)
    edges = empty((len(starts), length), idtype) if with_edges else None
    fault = native.random_walks(
        [(*map(Tensor.data_ptr, c), len(c[0]) - 1, *addressed_weights(w)) for c, w in relations],
        metapath,
        stops,
        bias and (*bias.factors, bias.offsets.data_ptr(), bias.predecessors.data_ptr()),
        starts.data_ptr(),
        len(starts),
        length,
        key,
        nodes.data_ptr(),
        0 if edges is None else edges.data_ptr(),
        idtype == torch.int64,
        threads(),
    )
    if fault is not None:
        relation, node = fault
        _refuse_weights(node, *relations[relation])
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
    native.most_visited(
        visits.data_ptr(), *visits.shape, shape[1], nodes.data_ptr(), counts.data_ptr(), threads()
    )
    return nodes, counts
