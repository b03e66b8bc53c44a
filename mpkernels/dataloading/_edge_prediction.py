"""From a sampler for nodes to one for edges."""

from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from itertools import islice
from typing import Any

from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.lazy import take_later
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import NID, Canonical
from mpkernels._structure.extraction import no_ids
from mpkernels._structure.negative_sampling import index_free_pairs
from mpkernels._structure.renumbering import compact_graphs
from mpkernels._structure.rewiring import connect, rewired, single_graph
from mpkernels.dataloading import _samplers
from mpkernels.dataloading._exclusion import (
    Exclusion,
    as_given,
    check_exclusion,
    checked_edges,
    excluded_edges,
)
from mpkernels.dataloading._negative import GlobalUniform, by_edge_type
from mpkernels.dataloading._samplers import Names, Sampler


class EdgePredictionSampler(Sampler):
    """A sampler whose indices are edges. Its arguments are ``as_edge_prediction_sampler``'s."""

    def __init__(
        self,
        sampler: Any,
        exclude: Exclusion = None,
        reverse_eids: Any = None,
        reverse_etypes: Mapping[EdgeType, EdgeType] | None = None,
        negative_sampler: Callable[[DGLGraph, Any], Any] | None = None,
        prefetch_labels: Names | None = None,
    ) -> None:
        _samplers.check_sampler(sampler, "sampler")
        try:
            signature(sampler.sample).bind("g", "seed_nodes", "exclude_eids")
        except TypeError:
            raise DGLError(
                f"{type(sampler).__name__} cannot sample around edges: its method sample must "
                "take a graph, the seed nodes and the edges to exclude"
            ) from None
        check_exclusion(exclude, reverse_eids, reverse_etypes)
        is_instance = callable(negative_sampler) and not isinstance(negative_sampler, type)
        if not (negative_sampler is None or is_instance):
            raise DGLError(
                "negative_sampler must be a function or an object such as Uniform(5), "
                f"but got {shown(negative_sampler)}"
            )
        self.sampler, self.negative_sampler = sampler, negative_sampler
        self.exclude, self.reverse_eids, self.reverse_etypes = exclude, reverse_eids, reverse_etypes
        self.prefetch_labels = _samplers.checked_names(prefetch_labels)
        self.output_device = getattr(sampler, "output_device", None)

    def sample(self, g: DGLGraph, seed_edges: Any) -> tuple[Any, ...]:
        """The input nodes, the graph of the edges, perhaps that of the negatives, and blocks."""
        edges = checked_edges(g, seed_edges)
        pairs = [_graph_of(g, {etype: g.find_edges(ids, etype) for etype, ids in edges.items()})]
        if self.negative_sampler is not None:
            pairs.append(_graph_of(g, self.negative_sampler(g, as_given(g, edges, seed_edges))))
        pairs = compact_graphs(pairs)
        _add_lazy_fields(g, pairs[0], edges)
        _samplers.prefetch_edges(g, pairs[0], self.prefetch_labels)
        rule = self.exclude, self.reverse_eids, self.reverse_etypes
        excluded = excluded_edges(g, edges, seed_edges, *rule)
        inputs, _, blocks = self.sampler.sample(g, pairs[0].ndata[NID], excluded)
        return inputs, *_samplers.to_device(pairs, self.output_device), blocks

    def assign_lazy_features(self, result: Any) -> Any:
        """For a subclass's own ``sample``: in a loader, prefetches the labels of its ``result``."""
        if step := _samplers.current_step.get():
            _samplers.prefetch_edges(step.graph, result[1], self.prefetch_labels)
        return result

    def _build_indexes(self, g: DGLGraph) -> None:
        _samplers.build_indexes(self.sampler, g)
        if isinstance(self.negative_sampler, GlobalUniform):
            for relation in g._relations:
                index_free_pairs(relation, self.negative_sampler.exclude_self_loops)


def as_edge_prediction_sampler(
    sampler: Any,
    exclude: Exclusion = None,
    reverse_eids: Any = None,
    reverse_etypes: Mapping[EdgeType, EdgeType] | None = None,
    negative_sampler: Callable[[DGLGraph, Any], Any] | None = None,
    prefetch_labels: Names | None = None,
) -> EdgePredictionSampler:
    """A sampler whose indices are edges. ``sampler`` samples around their ends.

    It gives ``(input nodes, graph of the edges, blocks)``. With a ``negative_sampler``, the graph
    of its pairs comes before the blocks. The nodes of both are the last block's destinations.

    ``exclude`` keeps edges out of the blocks: the minibatch's (``"self"``), those and their
    ``reverse_eids`` (``"reverse_id"``), those and the same ids in their ``reverse_etypes``
    (``"reverse_types"``), what a function makes of the minibatch, or a tensor's ids.
    ``prefetch_labels`` names the fields of the graph of the edges that are gathered at once.
    """
    return EdgePredictionSampler(
        sampler, exclude, reverse_eids, reverse_etypes, negative_sampler, prefetch_labels
    )


def _graph_of(g: DGLGraph, pairs: Any) -> DGLGraph:
    """The nodes of ``g``, with ``pairs`` as the only edges, and no fields."""
    by_type, relations = by_edge_type(g, pairs), []
    for relation in g._relations:
        ends = by_type.get(g._canonical(relation), ((), ()))
        if not (isinstance(ends, Iterable) and len(ends := list(islice(ends, 3))) == 2):
            raise DGLError("a negative sampler must give sources and destinations")
        src, dst = (as_integers(ids, "a negative sampler's nodes") for ids in ends)
        if len(src) != len(dst):
            raise DGLError("a negative sampler must give as many sources as destinations")
        adjacency = connect(src, dst, *relation.adjacency.counts[:2]).to(g.device)
        relations.append(rewired(relation, adjacency, {}))
    return single_graph(g, relations, copy_ndata=False)


def _add_lazy_fields(g: DGLGraph, compacted: DGLGraph, edges: dict[Canonical, Tensor]) -> None:
    """Gives the graph of ``edges`` the fields that those and its nodes have in ``g``."""
    ids = [table.read(NID) for table in compacted._nodes]
    ids += [edges.get(etype, no_ids(g)) for etype in g.canonical_etypes]
    for whole, own, rows in zip(g._tables(), compacted._tables(), ids, strict=True):
        own.fields = take_later(whole, rows.clone(), g.idtype).fields
