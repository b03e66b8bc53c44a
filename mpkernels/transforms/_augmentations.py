"""Random changes to a graph, for contrastive learning. They draw from torch's generator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._arguments import as_names, as_real
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Table
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels.transforms._classes import BaseTransform, _Drop, _holders


class FeatMask(_Drop):
    """Sets each column of the named fields to 0 with probability ``p``.

    It replaces the fields of the graph that it is given, and returns that graph. Among several
    types, it skips those that lack a field. ``node_feat_names`` and ``edge_feat_names`` are none by
    default.
    """

    def __init__(
        self,
        p: float = 0.5,
        node_feat_names: Sequence[str] | None = None,
        edge_feat_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(p)
        self.node_feat_names = as_names(node_feat_names, "node_feat_names")
        self.edge_feat_names = as_names(edge_feat_names, "edge_feat_names")

    def __call__(self, g: DGLGraph) -> DGLGraph:
        edges = [relation.edges for relation in checked_graph(g)._relations]
        chosen = _holders(g._nodes, self.node_feat_names) + _holders(edges, self.edge_feat_names)
        for table, name, masked in [(*each, self._masked(*each)) for each in chosen if self.p]:
            table.write({name: masked})
        return g

    def _masked(self, table: Table, name: str) -> Tensor:
        if (field := table.dense(name)).dim() < 2:
            raise DGLError(f"{table.label(name)} has one dimension, so it has no columns to mask")
        columns = self._draw(field.shape[-1]).to(field.device)
        return table.derive(name, table.rows.total, lambda x: x.index_fill(-1, columns, 0))


class AddEdge(BaseTransform):
    """Adds ``ratio`` times as many edges as each type has, between nodes that are drawn evenly.

    Their fields come from the initialiser. A batch becomes a single graph.
    """

    def __init__(self, ratio: float = 0.2) -> None:
        self.ratio = as_real(ratio, "ratio")
        if not 0 <= self.ratio < math.inf:
            raise DGLError(f"ratio must be finite and not negative, but got {ratio}")

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = checked_graph(g).clone()
        for etype in g.canonical_etypes:
            *sizes, num_edges = g._relation(etype).adjacency.counts
            check_count(count := int(num_edges * self.ratio), "new edges")
            check_room_for_ids(count, f"{count} new edges")
            if count:
                src, dst = (torch.randint(size, (count,), device="cpu") for size in sizes)
                g.add_edges(src, dst, etype=etype)
        return g


class NodeShuffle(BaseTransform):
    """Shuffles the rows of the node fields, in one order for each type. The edges stay."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = checked_graph(g).clone()
        for table in g._nodes:
            check_room_for_ids(table.rows.total, "a shuffle of the nodes")
            order = torch.randperm(table.rows.total, device="cpu")
            table.write(table.gather_all(order.to(g.device)))
        return g
