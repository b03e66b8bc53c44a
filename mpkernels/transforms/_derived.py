"""Transforms whose nodes or edges stand for the edges or walks of a graph. None gives a batch."""

from collections.abc import Mapping, Sequence

import torch

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Table
from mpkernels._structure.line_graph import line_graph
from mpkernels._structure.rewiring import (
    connect,
    new_relation,
    only_relation,
    refuse_block,
    unbatched,
    unbatched_relation,
    with_sorted_types,
)
from mpkernels.transforms._classes import BaseTransform
from mpkernels.transforms._paths import khop_graph, metapath_reachable_graph


class LineGraph(BaseTransform):
    """``line_graph`` with ``backtracking``. The edge fields become node fields."""

    def __init__(self, backtracking: bool = True) -> None:
        self.backtracking = backtracking

    def __call__(self, g: DGLGraph) -> DGLGraph:
        return line_graph(g, self.backtracking, shared=True)


class KHopGraph(BaseTransform):
    """``khop_graph``, for walks of ``k`` edges."""

    def __init__(self, k: int) -> None:
        self.k = k

    def __call__(self, g: DGLGraph) -> DGLGraph:
        return khop_graph(g, self.k)


class AddMetaPaths(BaseTransform):
    """Adds an edge type for each name in ``metapaths``, which maps it to a list of edge types.

    Its edges are those of ``metapath_reachable_graph``. The old edge types stay if
    ``keep_orig_edges`` is set.
    """

    def __init__(
        self, metapaths: Mapping[str, Sequence[EdgeType]], keep_orig_edges: bool = True
    ) -> None:
        if not isinstance(metapaths, Mapping) or not all(isinstance(n, str) for n in metapaths):
            raise DGLError(f"metapaths must map names to metapaths, but got {shown(metapaths)}")
        if not (metapaths or keep_orig_edges):
            raise DGLError("with no metapaths and no keep_orig_edges, no edge type would be left")
        self.metapaths = metapaths
        self.keep_orig_edges = keep_orig_edges

    def __call__(self, g: DGLGraph) -> DGLGraph:
        refuse_block(g, "AddMetaPaths")
        relations = [*map(unbatched_relation, g._relations)] if self.keep_orig_edges else []
        for name, metapath in self.metapaths.items():
            reached = metapath_reachable_graph(g, metapath)
            src, dst = map(g.get_ntype_id, reached.canonical_etypes[0][::2])
            relations.append(new_relation(name, reached._adjacency, src, dst, {}))
        return with_sorted_types(g, relations)


class ToLevi(BaseTransform):
    """Turns the edges into nodes of the type ``"edge"``, beside the old ones of type ``"node"``.

    An edge of type ``"n2e"`` leads to each from its source, and one of type ``"e2n"`` on to its
    destination. All fields are kept.
    """

    def __call__(self, g: DGLGraph) -> DGLGraph:
        adjacency, edges, _, _ = only_relation(g, "ToLevi")
        count, num_nodes = adjacency.num_edges, adjacency.num_src
        ids = torch.arange(count, device=g.device)
        tables = {"edge": unbatched(edges), "node": unbatched(g._nodes[0])}
        nodes = [Table("node", name, table.rows, table.fields) for name, table in tables.items()]
        relations = [
            new_relation("e2n", connect(ids, adjacency.dst, count, num_nodes), 0, 1, {}),
            new_relation("n2e", connect(adjacency.src, ids, num_nodes, count), 1, 0, {}),
        ]
        return g._assemble(nodes, relations, g.idtype)
