"""Pairs of nodes to contrast with a minibatch's edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integer
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import DGLGraph
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.random import next_key
from mpkernels._graphs.storage import Canonical


class _NegativeSampler:
    def __init__(self, k: int) -> None:
        self.k = as_integer(k, "k")
        if self.k < 0:
            raise DGLError(f"k must not be negative, but got {k}")

    def __call__(self, g: DGLGraph, eids: Any) -> Any:
        """Sources and destinations for the edges ``eids``. Both are by type, or neither is."""
        if not isinstance(eids, Mapping):
            return self._pairs(g, eids, g.to_canonical_etype(None))
        by_type = {g.to_canonical_etype(etype): ids for etype, ids in eids.items()}
        return {etype: self._pairs(g, ids, etype) for etype, ids in by_type.items()}

    def _pairs(self, g: DGLGraph, eids: Any, etype: Canonical) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class PerSourceUniform(_NegativeSampler):
    """Each edge's source ``k`` times, with destinations drawn evenly. Some may be real edges."""

    def _pairs(self, g: DGLGraph, eids: Any, etype: Canonical) -> tuple[Tensor, Tensor]:
        src = g.find_edges(eids, etype)[0].repeat_interleave(self.k)
        num_dst = g._relation(etype).adjacency.num_dst
        dst = np.random.default_rng(next_key()).choice(num_dst, len(src))
        return src, torch.from_numpy(dst).to(src)


class GlobalUniform(_NegativeSampler):
    """For each edge, ``k`` pairs from ``global_uniform_negative_sampling``."""

    def __init__(self, k: int, exclude_self_loops: bool = True, replace: bool = False) -> None:
        super().__init__(k)
        self.exclude_self_loops, self.replace = exclude_self_loops, replace

    def _pairs(self, g: DGLGraph, eids: Any, etype: Canonical) -> tuple[Tensor, Tensor]:
        count = self.k * len(rows_of(g._relation(etype).edges, eids))
        return g.global_uniform_negative_sampling(
            count, self.exclude_self_loops, self.replace, etype
        )


Uniform = PerSourceUniform
