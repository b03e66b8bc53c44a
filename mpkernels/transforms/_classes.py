"""Transforms as objects, for a data set's ``transform`` argument."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mpkernels._arguments import as_iterator, as_names, checked_chance
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Relation, Table
from mpkernels._limits import check_room_for_ids
from mpkernels._structure.mutation import drop_nodes
from mpkernels._structure.rewiring import (
    joined,
    new_relation,
    refuse_block,
    rewired,
    self_loops,
    single_graph,
    unbatched_relation,
    with_sorted_types,
)
from mpkernels._structure.simple import to_simple
from mpkernels._structure.transforms import self_loop_ids, with_self_loops


class BaseTransform:
    """A function from a graph to a graph, with its settings. Subclasses define ``__call__``."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        """The transformed graph."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Compose(BaseTransform):
    """Applies each of ``transforms`` to what the one before it gave."""

    def __init__(self, transforms: Sequence[Callable[[DGLGraph], DGLGraph]]) -> None:
        self.transforms = list(as_iterator(transforms, "Compose takes a list of transforms"))
        if strays := [transform for transform in self.transforms if not callable(transform)]:
            raise DGLError(f"a transform must be a function, but got {shown(strays[0])}")

    def __call__(self, g: DGLGraph) -> DGLGraph:
        for transform in self.transforms:
            g = transform(g)
        return g

    def __repr__(self) -> str:
        lines = ",\n".join(f"  {transform}" for transform in self.transforms)
        return f"{type(self).__name__}([\n{lines}\n])"


class AddSelfLoop(BaseTransform):
    """``add_self_loop``, on each edge type that stays within one node type.

    The old self-loops go first, unless ``allow_duplicate`` is set. With ``new_etypes``, each node
    type also gets an edge type ``"self"`` that has only self-loops. ``edge_feat_names`` and
    ``fill_data`` say what the loops' fields hold, as in ``add_self_loop``.
    """

    def __init__(
        self,
        allow_duplicate: bool = False,
        new_etypes: bool = False,
        edge_feat_names: Sequence[str] | None = None,
        fill_data: float | str | None = 1.0,
    ) -> None:
        self.allow_duplicate = allow_duplicate
        self.new_etypes = new_etypes
        self.edge_feat_names = edge_feat_names
        self.fill_data = fill_data

    def __call__(self, g: DGLGraph) -> DGLGraph:
        refuse_block(g, "AddSelfLoop")
        g = g.clone() if self.allow_duplicate else RemoveSelfLoop()(g)
        relations = [
            with_self_loops(g, r, self.edge_feat_names, self.fill_data)
            if r.src == r.dst
            else unbatched_relation(r)
            for r in g._relations
        ]
        if not self.new_etypes:
            return single_graph(g, relations) if any(r.src == r.dst for r in relations) else g
        loops = [new_relation("self", self_loops(n), i, i, {}) for i, n in enumerate(g._nodes)]
        return with_sorted_types(g, relations + loops)


class RemoveSelfLoop(BaseTransform):
    """``remove_self_loop``, on each edge type that stays within one node type."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        refuse_block(g, "RemoveSelfLoop")
        g = g.clone()
        for relation in g._relations:
            if relation.src == relation.dst:
                g.remove_edges(self_loop_ids(relation), g._canonical(relation))
        return g


class AddReverse(BaseTransform):
    """Adds the reverse of every edge. A batch becomes a single graph.

    Those of ``(a, r, b)`` get the new type ``(b, "rev_" + r, a)``. If ``a`` is ``b`` they join the
    old edges instead, unless ``sym_new_etype`` is set. With ``copy_edata`` they get the old edges'
    fields, and otherwise none, or zeros where they join.
    """

    def __init__(self, copy_edata: bool = False, sym_new_etype: bool = False) -> None:
        self.copy_edata = copy_edata
        self.sym_new_etype = sym_new_etype

    def __call__(self, g: DGLGraph) -> DGLGraph:
        refuse_block(g, "AddReverse")
        return with_sorted_types(g, [new for old in g._relations for new in self._both_ways(old)])

    def _both_ways(self, relation: Relation) -> list[Relation]:
        adjacency, edges, src, dst = relation
        if src != dst or self.sym_new_etype:
            fields = dict(edges.fields) if self.copy_edata else {}
            turned = new_relation(f"rev_{edges.name}", adjacency.reversed(), dst, src, fields)
            return [unbatched_relation(relation), turned]
        fields = {}
        for name in edges.fields:
            x = edges.intact(name)
            turned_rows = x if self.copy_edata else edges.derive(name, len(x), torch.zeros_like)
            fields[name] = edges.extended(name, x, turned_rows)
        return [rewired(relation, joined(adjacency, adjacency.reversed()), fields)]


class ToSimple(BaseTransform):
    """``to_simple``, with the edge fields kept.

    The edge field ``return_counts`` says how many edges each stands for, and ``aggregator``
    (``"arbitrary"``, ``"sum"`` or ``"mean"``) how their fields are merged.
    """

    def __init__(self, return_counts: str | None = "count", aggregator: str = "arbitrary") -> None:
        self.return_counts = return_counts
        self.aggregator = aggregator

    def __call__(self, g: DGLGraph) -> DGLGraph:
        return to_simple(g, self.return_counts, copy_edata=True, aggregator=self.aggregator)


class _Drop(BaseTransform):
    def __init__(self, p: float = 0.5) -> None:
        self.p = checked_chance(p, "p")

    def _draw(self, count: int) -> Tensor:
        """The ids to drop. They are drawn on the CPU, so a seed gives the same on any device."""
        check_room_for_ids(count, "the draws of what to drop")
        return torch.full((count,), float(self.p), device="cpu").bernoulli().nonzero().squeeze(1)


class DropEdge(_Drop):
    """Drops each edge with probability ``p``, by torch's generator. A batch stays a batch."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        g = checked_graph(g).clone()
        for etype in g.canonical_etypes if self.p else ():
            g.remove_edges(self._draw(g.num_edges(etype)), etype)
        return g


class DropNode(_Drop):
    """Drops each node, and its edges, with probability ``p``. The others are renumbered."""

    def __call__(self, g: DGLGraph) -> DGLGraph:
        refuse_block(g, "DropNode")
        g = g.clone()
        if self.p:
            drop_nodes(g, [self._draw(table.rows.total).to(g.device) for table in g._nodes])
        return g


class RowFeatNormalizer(BaseTransform):
    """Divides the named fields by their sums over the last dimension, where those exceed 1.

    With ``subtract_min``, the least value of the whole field is taken off first. It sets the
    fields of the graph that it is given, and returns that graph. Among several types, it skips
    those that lack a field. ``node_feat_names`` and ``edge_feat_names`` are none by default.
    """

    def __init__(
        self,
        subtract_min: bool = False,
        node_feat_names: Sequence[str] | None = None,
        edge_feat_names: Sequence[str] | None = None,
    ) -> None:
        self.subtract_min = subtract_min
        self.node_feat_names = as_names(node_feat_names, "node_feat_names")
        self.edge_feat_names = as_names(edge_feat_names, "edge_feat_names")

    def row_normalize(self, feat: Tensor) -> Tensor:
        """One tensor, normalised as this transform would a field."""
        if self.subtract_min and feat.numel():
            feat = feat - feat.min()
        return feat / feat.sum(-1, keepdim=True).clamp(min=1)

    def __call__(self, g: DGLGraph) -> DGLGraph:
        edges = [relation.edges for relation in checked_graph(g)._relations]
        chosen = _holders(g._nodes, self.node_feat_names) + _holders(edges, self.edge_feat_names)
        # All are read before any is set, so that an error changes nothing. Each makes two copies.
        results = [t.derive(name, 2 * t.rows.total, self.row_normalize) for t, name in chosen]
        for (table, name), result in zip(chosen, results, strict=True):
            table.write({name: result})
        return g


def _holders(tables: Sequence[Table], names: Sequence[str]) -> list[tuple[Table, str]]:
    return [(t, name) for name in names for t in tables if len(tables) == 1 or name in t.fields]
