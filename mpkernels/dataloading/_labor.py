"""Blocks by layer-neighbour sampling, and which layers and minibatches share random numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info

from mpkernels._arguments import as_integer, at_least
from mpkernels._backends.cpu.labor import Variates
from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.graph import Device
from mpkernels._random import next_key
from mpkernels._structure.extraction import chosen_nodes
from mpkernels._structure.labor_sampling import checked_iterations, sample_labor_block
from mpkernels._structure.neighbour_sampling import random_options, seed_end, with_fanout
from mpkernels._structure.rewiring import refuse_block
from mpkernels.dataloading._samplers import (
    BlockSampler,
    Names,
    build_csrs,
    checked_fanouts,
    current_step,
    with_end_nodes,
)


class LaborSampler(BlockSampler):
    """A ``NeighborSampler`` that needs far fewer nodes for the same variance: ``sample_labors``.

    With ``prob`` or ``importance_sampling``, give each layer its block's ``edata["edge_weights"]``.
    With ``layer_dependency`` all layers use the same random numbers, which saves more nodes. The
    numbers change gradually over ``batch_dependency`` minibatches, which suits a cache of features,
    and with 0 they never change. The other arguments are ``NeighborSampler``'s.
    """

    def __init__(
        self,
        fanouts: Sequence[Any],
        edge_dir: str = "in",
        prob: str | None = None,
        importance_sampling: int = 0,
        layer_dependency: bool = False,
        batch_dependency: int = 1,
        prefetch_node_feats: Names | None = None,
        prefetch_labels: Names | None = None,
        prefetch_edge_feats: Names | None = None,
        output_device: Device = None,
    ) -> None:
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        seed_end(edge_dir)
        self.fanouts, self.edge_dir, self.prob = checked_fanouts(fanouts), edge_dir, prob
        self.importance_sampling = checked_iterations(importance_sampling)
        self.layer_dependency = layer_dependency
        self.batch_dependency = at_least(0, batch_dependency, "batch_dependency")
        self._seed, self._step, self._is_seeded = next_key(), 0, False

    def set_seed(self, random_seed: int | None = None) -> None:
        """Samplers that get the same seed give each node the same numbers from then on.

        In workers, the numbers also depend on the loader's epoch. Without a seed, it moves on to
        the numbers of the next minibatch.
        """
        if random_seed is None:
            self._step += 1
        else:
            self._seed = as_integer(random_seed, "random_seed") % 2**64
            self._step, self._is_seeded = 0, True

    def sample_blocks(
        self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None
    ) -> tuple[Any, Any, list[DGLGraph]]:
        refuse_block(g, type(self).__name__)
        end, nodes = seed_end(self.edge_dir), chosen_nodes(g, seed_nodes)
        options = random_options(g, end, self.prob, False, exclude_eids)
        iterations = checked_iterations(self.importance_sampling)
        blocks: list[DGLGraph] = []
        for fanout, variates in zip(reversed(self.fanouts), self._variates(), strict=True):
            layer = with_fanout(g, options, fanout)
            block, nodes = sample_labor_block(g, end, nodes, layer, iterations, variates)
            blocks.insert(0, block)
        self.set_seed()
        return with_end_nodes(blocks, seed_nodes)

    def _variates(self) -> list[Variates]:
        """Each layer's. Over each period, they pass from its own keys to those of the next."""
        seed, step = self._position()
        period, since = divmod(step, self.batch_dependency) if self.batch_dependency else (0, 0)
        own, following = (
            np.random.SeedSequence([seed, i]).generate_state(len(self.fanouts), np.uint64).tolist()
            for i in (period, period + 1)
        )
        fraction = since / max(self.batch_dependency, 1)
        variates = [Variates(*keys, fraction) for keys in zip(own, following, strict=True)]
        return variates[:1] * len(variates) if self.layer_dependency else variates

    def _position(self) -> tuple[int, int]:
        """A seed, and the minibatches since. A worker sees only some, so a loader counts them."""
        if self.batch_dependency == 1 and not self._is_seeded:
            return next_key(), 0
        step = current_step.get()
        if step and self.batch_dependency and (get_worker_info() or not self._is_seeded):
            return step.key ^ (self._seed if self._is_seeded else 0), step.number
        return self._seed, self._step

    def _build_indexes(self, g: DGLGraph) -> None:
        build_csrs(g, seed_end(self.edge_dir))
