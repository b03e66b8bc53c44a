"""Samplers that give one induced subgraph for all layers, in place of blocks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import at_least, check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device
from mpkernels._graphs.lazy import take_later
from mpkernels._graphs.storage import NID
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._random import next_key
from mpkernels._structure.extraction import (
    chosen_edges,
    chosen_nodes,
    induced_edges,
    refuse_repeats,
)
from mpkernels._structure.neighbour_sampling import random_options, sample_block, with_fanout
from mpkernels._structure.rewiring import only_relation, refuse_block
from mpkernels._tracing import outside_inference
from mpkernels.dataloading._samplers import (
    Names,
    Sampler,
    build_csrs,
    checked_fanouts,
    checked_names,
    prefetch_edges,
    prefetch_nodes,
    to_device,
)
from mpkernels.sampling._walks import walk


def induced_subgraph(
    g: DGLGraph, nodes: list[Tensor], ndata: Names, edata: Names, exclude: Any = None
) -> DGLGraph:
    """``node_subgraph`` of checked, distinct ``nodes``. Only the named fields are gathered now."""
    with outside_inference():
        edges = induced_edges(g, nodes)
        if exclude is not None:
            pairs = zip(edges, chosen_edges(g, exclude), strict=True)
            edges = [kept.where(~torch.isin(kept.ids, lost.ids)) for kept, lost in pairs]
        tables = [take_later(t, ids, g.idtype) for t, ids in zip(g._nodes, nodes, strict=True)]
        relations = [
            r._replace(
                adjacency=kept.between(len(nodes[r.src]), len(nodes[r.dst])),
                edges=take_later(r.edges, kept.ids, g.idtype),
            )
            for r, kept in zip(g._relations, edges, strict=True)
        ]
    subgraph = g._assemble(tables, relations, g.idtype)
    prefetch_nodes(g, subgraph, ndata)
    prefetch_edges(g, subgraph, edata)
    return subgraph


class ShaDowKHopSampler(Sampler):
    """The subgraph of all the nodes that a ``NeighborSampler`` reaches (Zeng et al. 2021).

    It gives ``(input nodes, output nodes, subgraph)``. The seeds, which must not repeat, are the
    subgraph's first nodes. The arguments are ``NeighborSampler``'s.
    """

    def __init__(
        self,
        fanouts: Sequence[Any],
        replace: bool = False,
        prob: str | None = None,
        prefetch_node_feats: Names | None = None,
        prefetch_edge_feats: Names | None = None,
        output_device: Device = None,
    ) -> None:
        self.fanouts, self.replace, self.prob = checked_fanouts(fanouts), replace, prob
        self.prefetch_node_feats = checked_names(prefetch_node_feats)
        self.prefetch_edge_feats = checked_names(prefetch_edge_feats)
        self.output_device = output_device

    def sample(self, g: DGLGraph, seed_nodes: Any, exclude_eids: Any = None) -> Any:
        """The edges ``exclude_eids`` are neither followed nor in the subgraph."""
        refuse_block(g, type(self).__name__)
        nodes = seeds = chosen_nodes(g, seed_nodes)
        refuse_repeats(g, seeds, "the seeds")
        options = random_options(g, "v", self.prob, self.replace, exclude_eids)
        for fanout in reversed(self.fanouts):
            _, nodes = sample_block(g, "v", nodes, with_fanout(g, options, fanout))
        names = self.prefetch_node_feats, self.prefetch_edge_feats
        subgraph = induced_subgraph(g, nodes, *names, exclude_eids)
        if not isinstance(seed_nodes, Mapping | Tensor):
            seed_nodes = seeds[0].to(g.idtype)
        return to_device((subgraph.ndata[NID], seed_nodes, subgraph), self.output_device)

    def _build_indexes(self, g: DGLGraph) -> None:
        build_csrs(g, "u", "v")


class SAINTSampler(Sampler):
    """GraphSAINT's subgraphs of a homogeneous graph (Zeng et al. 2020). It ignores its indices.

    Args:
        mode: ``"node"`` draws ``budget`` nodes in proportion to their out-degrees. ``"edge"`` takes
            the ends of ``budget`` edges, drawn in proportion to the sum of the reciprocals of their
            ends' degrees. ``"walk"`` takes the nodes of random walks. Draws may repeat.
        budget: A number of draws, or for walks their number and their length.
        cache: No effect. The graph keeps the chances, so a sampler can serve many graphs.
        prefetch_ndata: The node fields that are gathered at once, and not at their first read.
        prefetch_edata: The edge fields that are.
    """

    def __init__(
        self,
        mode: str,
        budget: Any,
        cache: bool = True,
        prefetch_ndata: Names | None = None,
        prefetch_edata: Names | None = None,
        output_device: Device = "cpu",
    ) -> None:
        check_choice("mode", mode, ("node", "edge", "walk"))
        if mode == "walk" and not (isinstance(budget, list | tuple) and len(budget) == 2):
            raise DGLError(f"the budget of walks is their number and length, not {shown(budget)}")
        for number in budget if mode == "walk" else [budget]:
            check_count(at_least(0, number, "budget"), "the draws")
        self.mode, self.budget, self.cache, self.output_device = mode, budget, cache, output_device
        self.prefetch_ndata = checked_names(prefetch_ndata)
        self.prefetch_edata = checked_names(prefetch_edata)

    def node_sampler(self, g: DGLGraph) -> Tensor:
        """The distinct nodes of one subgraph in the mode ``"node"``."""
        sums = _adjacency(g).cached(_node_sums)
        return _draw(sums, self.budget).unique().to(g.idtype)

    def edge_sampler(self, g: DGLGraph) -> Tensor:
        """The distinct nodes of one subgraph in the mode ``"edge"``."""
        adjacency = _adjacency(g)
        edges = _draw(adjacency.cached(_edge_sums), self.budget)
        return torch.cat([adjacency.src[edges], adjacency.dst[edges]]).unique().to(g.idtype)

    def walk_sampler(self, g: DGLGraph) -> Tensor:
        """The distinct nodes of one subgraph in the mode ``"walk"``."""
        num_roots, length = self.budget
        roots = (_uniform(num_roots, num_nodes := _adjacency(g).num_src) * num_nodes).long()
        nodes = walk(g, roots, [0], length, g.idtype)[0].unique()
        return nodes[nodes >= 0].to(g.device)

    def sample(self, g: DGLGraph, indices: Any) -> DGLGraph:
        nodes = chosen_nodes(g, getattr(self, f"{self.mode}_sampler")(g))
        subgraph = induced_subgraph(g, nodes, self.prefetch_ndata, self.prefetch_edata)
        return subgraph.to(self.output_device)

    def _build_indexes(self, g: DGLGraph) -> None:
        build_csrs(g, "u")
        if self.mode != "walk":
            _adjacency(g).cached(_node_sums if self.mode == "node" else _edge_sums)


def _adjacency(g: DGLGraph) -> Adjacency:
    return only_relation(g, "SAINTSampler").adjacency


def _node_sums(adjacency: Adjacency) -> Tensor:
    return adjacency.degrees("u").clamp(min=1).cumsum(0, dtype=torch.float64)


def _edge_sums(adjacency: Adjacency) -> Tensor:
    by_src, by_dst = (adjacency.degrees(end).double().reciprocal() for end in ("u", "v"))
    return by_src[adjacency.src].add_(by_dst[adjacency.dst]).cumsum_(0)


def _draw(sums: Tensor, count: int) -> Tensor:
    """Positions in proportion to the weights whose running sums are given."""
    points = _uniform(count, len(sums)).to(sums.device) * sums[-1:]
    return torch.searchsorted(sums, points)


def _uniform(count: int, num_choices: int) -> Tensor:
    """``count`` numbers in [0, 1), or none if there is nothing to choose from."""
    check_room_for_ids(count, f"{count} draws")
    return torch.from_numpy(np.random.default_rng(next_key()).random(count if num_choices else 0))
