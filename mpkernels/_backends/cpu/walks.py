"""Random walks, and the nodes that they visit most. All ids are on the host: see walks.h."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.cpu.sampling import addressed_weights, readable_weights
from mpkernels._errors import DGLError


class Roads(NamedTuple):
    """The CSR of one relation by source, and its weights by edge id."""

    csr: Sequence[Tensor]
    weights: Tensor | None

    def packed(self) -> tuple[object, ...]:
        return (
            *map(Tensor.data_ptr, self.csr),
            len(self.csr[0]) - 1,
            *addressed_weights(self.weights),
        )

    def refuse_weights(self, node: int) -> NoReturn:
        (offsets, _, edge_ids), weights = self
        assert weights is not None
        edges = edge_ids[offsets[node] : offsets[node + 1]]
        unfit = edges[~(weights[edges].isfinite() & (weights[edges] >= 0))]
        if not len(unfit):
            raise DGLError(f"weights add up to infinity on the edges out of node {node}")
        edge = int(unfit[0])
        raise DGLError(
            f"weights must be finite and at least 0, but edge {edge} has {weights[edge].item()}"
        )


class Bias(NamedTuple):
    """node2vec's factors for a step back, near and far, and each node's sorted predecessors."""

    factors: Sequence[float]
    offsets: Tensor
    predecessors: Tensor

    def packed(self) -> tuple[object, ...]:
        return *self.factors, self.offsets.data_ptr(), self.predecessors.data_ptr()


def random_walks(
    relations: Sequence[Roads],
    metapath: Sequence[int],
    stops: Sequence[float],
    bias: Bias | None,
    starts: Tensor,
    length: int,
    key: int,
    idtype: torch.dtype,
    with_edges: bool,
) -> tuple[Tensor, ...]:
    """The nodes, and perhaps the edges, of a walk from each of the checked ``starts``."""
    relations = [Roads(csr, readable_weights(weights)) for csr, weights in relations]
    nodes = empty((len(starts), length + 1), idtype)
    edges = empty((len(starts), length), idtype) if with_edges else None
    fault = native.random_walks(
        [roads.packed() for roads in relations],
        metapath,
        stops,
        None if bias is None else bias.packed(),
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
        relations[relation].refuse_weights(node)
    return (nodes,) if edges is None else (nodes, edges)


def most_visited(visits: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The commonest nodes of each row of int32 ``visits``, and their counts, padded with 0."""
    visits = visits.contiguous()
    shape = len(visits), min(most, visits.shape[1])
    nodes, counts = empty(shape, torch.int32), empty(shape, torch.int32)
    native.most_visited(
        visits.data_ptr(), *visits.shape, shape[1], nodes.data_ptr(), counts.data_ptr(), threads()
    )
    return nodes, counts
