"""Pairs of nodes to contrast with a minibatch's edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._arguments import at_least
from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import Canonical
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._random import next_key
from mpkernels._structure.extraction import by_type


def by_edge_type(g: DGLGraph, values: Any) -> dict[Canonical, Any]:
    """Values that come alone, or by any form of their edge types' names."""
    return {g._canonical(g._relation(etype)): value for etype, value in by_type(values).items()}


class _BaseNegativeSampler:
    """Private in DGL too, but programs build their own samplers on it and on ``_generate``."""

    def __call__(self, g: DGLGraph, eids: Any) -> Any:
        """Sources and destinations for the edges ``eids``. Both are by type, or neither is."""
        edges = by_edge_type(checked_graph(g), eids)
        pairs = {etype: self._generate(g, ids, etype) for etype, ids in edges.items()}
        return pairs if isinstance(eids, Mapping) else pairs[g.canonical_etypes[0]]

    def _generate(self, g: DGLGraph, eids: Any, etype: Canonical) -> tuple[Tensor, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} must define _generate")


class _NegativeSampler(_BaseNegativeSampler):
    def __init__(self, k: int) -> None:
        self.k = at_least(0, k, "k")
        check_count(self.k, "the pairs for each edge")


class PerSourceUniform(_NegativeSampler):
    """Each edge's source ``k`` times, with destinations drawn evenly. Some may be real edges."""

    def _generate(self, g: DGLGraph, eids: Any, etype: Canonical) -> tuple[Tensor, Tensor]:
        src = g.find_edges(eids, etype)[0]
        count = len(src) * self.k
        check_count(count, "the negative pairs")
        check_room_for_ids(count, f"{count} negative pairs")
        src = src.repeat_interleave(self.k)
        num_dst = g._relation(etype).adjacency.num_dst
        dst = np.random.default_rng(next_key()).choice(num_dst, count)
        return src, torch.from_numpy(dst).to(src)


class GlobalUniform(_NegativeSampler):
    """For each edge, ``k`` pairs from ``global_uniform_negative_sampling``: no edge joins them.

    Args:
        k: The number of pairs for each edge.
        exclude_self_loops: Whether a node is never paired with itself.
        replace: Whether a pair may come twice. If not, a dense graph may give fewer.
    """

    def __init__(self, k: int, exclude_self_loops: bool = True, replace: bool = False) -> None:
        super().__init__(k)
        self.exclude_self_loops, self.replace = exclude_self_loops, replace

    def _generate(self, g: DGLGraph, eids: Any, etype: Canonical) -> tuple[Tensor, Tensor]:
        count = self.k * len(rows_of(g._relation(etype).edges, eids))
        return g.global_uniform_negative_sampling(
            count, self.exclude_self_loops, self.replace, etype
        )


Uniform = PerSourceUniform
