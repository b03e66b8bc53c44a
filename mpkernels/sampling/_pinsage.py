"""Neighbourhoods made of the nodes that short walks visit most (Ying et al. 2018)."""

from collections.abc import Sequence
from typing import Any

import torch

from mpkernels._adjacency.ids import checked_ids
from mpkernels._arguments import at_least, checked_chance, checked_name
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.cpu.walks import most_visited
from mpkernels._conversion.heterograph import heterograph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels.sampling._walks import checked_path, walk


class RandomWalkNeighborSampler:
    """Called on seed nodes, gives a graph with an edge to each from the nodes it visits most.

    A seed starts ``num_random_walks`` walks. Each follows ``metapath`` up to ``num_traversals``
    times, visits the node where a traversal ends, and then stops with ``termination_prob``. The
    ``num_neighbors`` most visited nodes are kept, and ``edata[weight_column]`` counts their visits.
    """

    def __init__(
        self,
        G: DGLGraph,
        num_traversals: int,
        termination_prob: float,
        num_random_walks: int,
        num_neighbors: int,
        metapath: Sequence[EdgeType] | None = None,
        weight_column: str = "weights",
    ) -> None:
        path = [G._relations[etype] for etype in checked_path(G, metapath)]
        if path[0].src != path[-1].dst:
            raise DGLError(
                "the metapath must end at the nodes where it begins, but it runs from "
                f"{G._canonical(path[0])} to {G._canonical(path[-1])}"
            )
        self.G, self.ntype = G, G.ntypes[path[0].src]
        self.weight_column = checked_name(weight_column)
        self.metapath = G.canonical_etypes if metapath is None else metapath
        self.num_traversals = at_least(0, num_traversals, "num_traversals")
        self.termination_prob = checked_chance(termination_prob, "termination_prob")
        self.num_random_walks = at_least(0, num_random_walks, "num_random_walks")
        self.num_neighbors = at_least(0, num_neighbors, "num_neighbors")

    def __call__(self, seed_nodes: Any) -> DGLGraph:
        """A graph on all nodes of the seeds' type. Edges go seed by seed, most visited first."""
        g, count = self.G, self.G.num_nodes(self.ntype)
        seeds = checked_ids(seed_nodes, count, "seed nodes")[0].cpu()
        path = checked_path(g, self.metapath)
        hops, width = len(path), self.num_random_walks * self.num_traversals
        length = hops * self.num_traversals
        check_count(width, "the visits from one seed")
        check_count(length, "the steps of a walk")
        walks = self.num_random_walks
        check_count(max(len(seeds), 1) * walks, "the walks")
        ids = len(seeds) * walks + length + width * threads()  # starts, stops and tallies
        check_room_for_ids(ids, f"{walks} walks of {length} steps from {len(seeds)} seeds")
        stops = [self.termination_prob, *[0.0] * (hops - 1)] * self.num_traversals
        stops[:1] = [0.0]  # A walk stops between traversals only.
        starts = seeds.repeat_interleave(walks)
        (traces,) = walk(g, starts, path, length, torch.int32, stops=stops)

        visits = traces[:, hops::hops].reshape(len(seeds), width)
        nodes, counts = most_visited(visits, self.num_neighbors)
        found = counts > 0
        edges = nodes.masked_select(found), seeds.unsqueeze(1).masked_select(found)
        frontier = heterograph(
            {(self.ntype, "_E", self.ntype): edges}, {self.ntype: count}, g.idtype
        )
        frontier.edata[self.weight_column] = counts.masked_select(found).to(g.idtype)
        return frontier.to(g.device)


class PinSAGESampler(RandomWalkNeighborSampler):
    """A ``RandomWalkNeighborSampler`` that goes from ``ntype`` to ``other_type`` and back.

    The graph must have exactly one edge type each way. The other arguments are that class's.
    """

    def __init__(
        self,
        G: DGLGraph,
        ntype: str,
        other_type: str,
        num_traversals: int,
        termination_prob: float,
        num_random_walks: int,
        num_neighbors: int,
        weight_column: str = "weights",
    ) -> None:
        metapath = [_only_type(G, ntype, other_type), _only_type(G, other_type, ntype)]
        sizes = num_traversals, termination_prob, num_random_walks, num_neighbors
        super().__init__(G, *sizes, metapath, weight_column)


def _only_type(g: DGLGraph, src: str, dst: str) -> EdgeType:
    found = [
        etype for etype in checked_graph(g).canonical_etypes if etype[::2] == (str(src), str(dst))
    ]
    if len(found) != 1:
        raise DGLError(
            f"PinSAGESampler needs one edge type from {src!r} to {dst!r}, but finds {len(found)} "
            f"among {g.canonical_etypes}. RandomWalkNeighborSampler takes any metapath"
        )
    return found[0]
