"""Which edges to keep out of a minibatch, so that a model cannot read the links to predict."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._arguments import as_real
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, checked_graph
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Canonical
from mpkernels._structure.extraction import by_type
from mpkernels.dataloading._negative import by_edge_type
from mpkernels.dataloading._samplers import to_device

Exclusion = str | Callable[[Any], Any] | Tensor | Mapping[EdgeType, Tensor] | None


def find_exclude_eids(
    g: DGLGraph,
    seed_edges: Any,
    exclude: Exclusion,
    reverse_eids: Any = None,
    reverse_etypes: Mapping[EdgeType, EdgeType] | None = None,
    output_device: Device = None,
) -> Any:
    """The edges that ``as_edge_prediction_sampler`` excludes for the minibatch ``seed_edges``."""
    check_exclusion(exclude, reverse_eids, reverse_etypes)
    edges = checked_edges(g, seed_edges)
    excluded = excluded_edges(g, edges, seed_edges, exclude, reverse_eids, reverse_etypes)
    return to_device(excluded, output_device)


class SpotTarget:
    """An ``exclude`` that spares the edges between well-connected nodes (Zhu et al. 2024).

    It applies ``exclude`` only to the seed edges that have an end with fewer than
    ``degree_threshold`` in-edges. The other arguments are ``as_edge_prediction_sampler``'s.
    """

    def __init__(
        self,
        g: DGLGraph,
        exclude: Exclusion,
        degree_threshold: float = 10,
        reverse_eids: Any = None,
        reverse_etypes: Mapping[EdgeType, EdgeType] | None = None,
    ) -> None:
        check_exclusion(exclude, reverse_eids, reverse_etypes)
        as_real(degree_threshold, "degree_threshold")
        self.g, self.exclude, self.degree_threshold = checked_graph(g), exclude, degree_threshold
        self.reverse_eids, self.reverse_etypes = reverse_eids, reverse_etypes

    def __call__(self, seed_edges: Any) -> Any:
        """The edges to exclude. A node's in-edges of all types count together."""
        g, edges = self.g, {}
        for etype, ids in checked_edges(g, seed_edges).items():
            degrees = map(self._in_degrees, etype[::2], g.find_edges(ids, etype))
            edges[etype] = ids[torch.minimum(*degrees) < self.degree_threshold]
        return excluded_edges(
            g, edges, seed_edges, self.exclude, self.reverse_eids, self.reverse_etypes
        )

    def _in_degrees(self, ntype: str, nodes: Tensor) -> Tensor:
        etypes = [etype for etype in self.g.canonical_etypes if etype[2] == ntype]
        return sum((self.g.in_degrees(nodes, etype) for etype in etypes), torch.zeros_like(nodes))


def check_exclusion(exclude: Any, reverse_eids: Any, reverse_etypes: Any) -> None:
    name = exclude if isinstance(exclude, str) else None
    are_ids = all(isinstance(ids, Tensor) for ids in by_type(exclude).values())
    is_name = name in ("self", "reverse_id", "reverse_types")
    if not (exclude is None or is_name or are_ids or callable(exclude)):
        raise DGLError(
            "exclude must be None, 'self', 'reverse_id', 'reverse_types', a function or a tensor "
            f"of ids, but got {shown(exclude)}"
        )
    if name == "reverse_id" and reverse_eids is None:
        raise DGLError("exclude='reverse_id' needs reverse_eids")
    if name == "reverse_types" and reverse_etypes is None:
        raise DGLError("exclude='reverse_types' needs reverse_etypes")


def checked_edges(g: DGLGraph, seed_edges: Any) -> dict[Canonical, Tensor]:
    return {
        etype: rows_of(g._relation(etype).edges, ids).to(g.idtype)
        for etype, ids in by_edge_type(checked_graph(g), seed_edges).items()
    }


def as_given(g: DGLGraph, edges: dict[Canonical, Tensor], given: Any) -> Any:
    """``edges`` by type if the user's were, and otherwise alone."""
    return edges if isinstance(given, Mapping) else edges[g.canonical_etypes[0]]


def excluded_edges(
    g: DGLGraph,
    edges: dict[Canonical, Tensor],
    given: Any,
    exclude: Exclusion,
    reverse_eids: Any,
    reverse_etypes: Any,
) -> Any:
    """``find_exclude_eids`` for the checked form of the ``given`` edges."""
    if callable(exclude):
        return exclude(as_given(g, edges, given))
    if not isinstance(exclude, str):
        return exclude
    reverses = []
    if exclude == "reverse_id":
        reverses = _reverses_by_id(g, edges, by_edge_type(g, reverse_eids))
    elif exclude == "reverse_types":
        reverses = _reverses_by_type(g, edges, by_edge_type(g, reverse_etypes))
    excluded = dict(edges)
    for etype, ids in reverses:
        excluded[etype] = torch.cat([excluded[etype], ids]) if etype in excluded else ids
    return as_given(g, excluded, given)


def _reverses_by_id(
    g: DGLGraph, edges: dict[Canonical, Tensor], maps: dict[Canonical, Any]
) -> list[tuple[Canonical, Tensor]]:
    """A map may end early, as it does if self-loops were added after the reverse edges."""
    reverses = []
    for etype, ids in edges.items():
        reverse = as_integers(maps.get(etype, ()), "reverse_eids")
        if len(ids) and (last := int(ids.max())) >= len(reverse):
            raise DGLError(f"reverse_eids has {len(reverse)} ids, so none for {etype} edge {last}")
        found = reverse.index_select(0, ids.to(reverse.device))
        reverses.append((etype, checked_ids(found, g.num_edges(etype), "reverse_eids")[0].to(ids)))
    return reverses


def _reverses_by_type(
    g: DGLGraph, edges: dict[Canonical, Tensor], partners: dict[Canonical, Any]
) -> list[tuple[Canonical, Tensor]]:
    """A pair of types counts in both directions. A type that is in none has no reverses."""
    pairs = [(etype, g._canonical(g._relation(partner))) for etype, partner in partners.items()]
    for etype, partner in pairs:
        if (etype[::2], g.num_edges(etype)) != (partner[::-2], g.num_edges(partner)):
            raise DGLError(
                f"reverse_etypes pairs {etype} with {partner}, but a reverse must join the same "
                "node types the other way round, with as many edges"
            )
    both_ways = dict.fromkeys(pairs + [(b, a) for a, b in pairs])
    return [(partner, edges[etype]) for etype, partner in both_ways if etype in edges]
