"""Subgraphs, chosen by nodes, by edges, by distance or by type. No result is a batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.selection import Edges
from mpkernels._arguments import as_names, at_least
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device, G, Graph, checked_graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Relation, Table
from mpkernels._structure.extraction import (
    chosen_edges,
    chosen_nodes,
    edges_by_id,
    extract,
    induced_edges,
    refuse_repeats,
    relabel_ends,
    renumber_by_type,
)
from mpkernels._structure.rewiring import refuse_block, unbatched


def node_subgraph(
    graph: G,
    nodes: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Device = None,
) -> G:
    """``nodes`` in the order given, and the edges among them, by source and then by id.

    ``nodes`` is distinct ids or a mask, or a dictionary of those by node type. Without
    ``relabel_nodes`` every node stays, under its own id. ``store_ids`` keeps the old ids of what
    was renumbered in ``ndata[NID]`` and ``edata[EID]``.
    """
    refuse_block(graph, "node_subgraph")
    ids = chosen_nodes(graph, nodes, masks=True)
    refuse_repeats(graph, ids, "the nodes")
    return _induced(graph, ids, relabel_nodes, store_ids).to(output_device)


def edge_subgraph(
    graph: G,
    edges: Any,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Device = None,
) -> G:
    """``edges`` in the order given, and their ends in the order of first appearance, sources first.

    ``edges`` is ids or a mask, or a dictionary of those by edge type. Without ``relabel_nodes``
    every node stays, under its own id. ``store_ids`` keeps the old ids in ``NID`` and ``EID``.
    """
    if relabel_nodes:
        refuse_block(graph, "edge_subgraph with relabel_nodes")
    chosen = chosen_edges(checked_graph(graph), edges)
    return _of_edges(graph, chosen, relabel_nodes, store_ids).to(output_device)


def in_subgraph(
    graph: G,
    nodes: Any,
    *,
    relabel_nodes: bool = False,
    store_ids: bool = True,
    output_device: Device = None,
) -> G:
    """The ``edge_subgraph`` of the edges that end at ``nodes``, node by node and then by id.

    Every node stays unless ``relabel_nodes`` is set. ``store_ids`` keeps the old ids in ``EID``.
    """
    refuse_block(graph, "in_subgraph")
    return _at_nodes(graph, "v", nodes, relabel_nodes, store_ids).to(output_device)


def out_subgraph(
    graph: G,
    nodes: Any,
    *,
    relabel_nodes: bool = False,
    store_ids: bool = True,
    output_device: Device = None,
) -> G:
    """The ``edge_subgraph`` of the edges that start at ``nodes``, node by node and then by id.

    Every node stays unless ``relabel_nodes`` is set. ``store_ids`` keeps the old ids in ``EID``.
    """
    refuse_block(graph, "out_subgraph")
    return _at_nodes(graph, "u", nodes, relabel_nodes, store_ids).to(output_device)


def khop_in_subgraph(
    graph: Graph,
    nodes: Any,
    k: int,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Device = None,
) -> Any:
    """The ``node_subgraph`` of the nodes that reach ``nodes`` in at most ``k`` edges, in id order.

    With ``relabel_nodes`` it comes with the new ids of ``nodes``, by type if they were given so.
    """
    refuse_block(graph, "khop_in_subgraph")
    return _khop(graph, "v", nodes, k, relabel_nodes, store_ids, output_device)


def khop_out_subgraph(
    graph: Graph,
    nodes: Any,
    k: int,
    *,
    relabel_nodes: bool = True,
    store_ids: bool = True,
    output_device: Device = None,
) -> Any:
    """The ``node_subgraph`` of the nodes that ``nodes`` reach in at most ``k`` edges, in id order.

    With ``relabel_nodes`` it comes with the new ids of ``nodes``, by type if they were given so.
    """
    refuse_block(graph, "khop_out_subgraph")
    return _khop(graph, "u", nodes, k, relabel_nodes, store_ids, output_device)


def node_type_subgraph(graph: G, ntypes: Iterable[str], output_device: Device = None) -> G:
    """The ``edge_type_subgraph`` of the edge types that have both ends among ``ntypes``."""
    refuse_block(graph, "node_type_subgraph")
    places = {graph.get_ntype_id(ntype) for ntype in as_names(ntypes, "ntypes")}
    relations = [r for r in graph._relations if r.src in places and r.dst in places]
    if not relations:
        names = [graph._nodes[place].name for place in sorted(places)]
        raise DGLError(f"no edge type has both of its ends among the node types {names}")
    return _of_relations(graph, relations).to(output_device)


def edge_type_subgraph(graph: G, etypes: Iterable[EdgeType], output_device: Device = None) -> G:
    """The edge types ``etypes`` in the order given, and the node types at their ends.

    The fields are shared: one that is set on either graph shows on both.
    """
    relations = list(map(checked_graph(graph)._relation, as_names(etypes, "etypes")))
    if not relations or len({relation.edges for relation in relations}) < len(relations):
        names = [graph._canonical(relation) for relation in relations]
        raise DGLError(f"etypes must name one or more edge types, once each, but got {names}")
    return _of_relations(graph, relations).to(output_device)


def _at_nodes(g: G, end: End, nodes: Any, relabel: bool, store_ids: bool) -> G:
    ids = chosen_nodes(g, nodes)
    edges = [Edges.at(r.adjacency, end, ids[r.src if end == "u" else r.dst]) for r in g._relations]
    return _of_edges(g, edges, relabel, store_ids)


def _of_edges(g: G, edges: list[Edges], relabel: bool, store_ids: bool) -> G:
    if relabel:
        return extract(g, *relabel_ends(g, chosen_nodes(g, {}), g._relations, edges), store_ids)
    return extract(g, None, edges, store_ids)


def _induced(g: G, nodes: list[Tensor], relabel: bool, store_ids: bool) -> G:
    edges = induced_edges(g, nodes)
    if relabel:
        return extract(g, nodes, edges, store_ids)
    return extract(g, None, edges_by_id(g, [kept.ids for kept in edges]), store_ids)


def _khop(
    g: Graph, end: End, nodes: Any, k: int, relabel: bool, store_ids: bool, device: Device
) -> Any:
    hops, seeds = at_least(0, k, "k"), chosen_nodes(g, nodes)
    reached = [ids.sort().values for ids in _within(g, end, seeds, hops)]
    subgraph = _induced(g, reached, relabel, store_ids).to(device)
    if not relabel:
        return subgraph

    def new_ids(ntype: str | None) -> Tensor:
        place = g.get_ntype_id(ntype)
        return torch.searchsorted(reached[place], seeds[place]).to(subgraph.device)

    return subgraph, {t: new_ids(t) for t in nodes} if isinstance(nodes, Mapping) else new_ids(None)


def _within(g: Graph, end: End, seeds: list[Tensor], hops: int) -> list[Tensor]:
    """The nodes of each type within ``hops`` of ``seeds``, leaving each node by its ``end``."""
    reached = frontier = renumber_by_type(g, seeds, [])[0]
    for _ in range(hops):
        found = []
        for r in g._relations:
            edges = Edges.at(r.adjacency, end, frontier[r.src if end == "u" else r.dst])
            found.append((r.dst, edges.dst) if end == "u" else (r.src, edges.src))
        before, reached = reached, renumber_by_type(g, reached, found)[0]
        frontier = [new[len(old) :] for old, new in zip(before, reached, strict=True)]
        if not any(map(len, frontier)):
            break
    return reached


def _of_relations(g: G, relations: Sequence[Relation]) -> G:
    def shared(table: Table) -> Table:
        return table.like(unbatched(table).rows, table.fields)

    places = sorted({place for r in relations for place in (r.src, r.dst)})
    moved = [
        r._replace(edges=shared(r.edges), src=places.index(r.src), dst=places.index(r.dst))
        for r in relations
    ]
    return g._assemble([shared(g._nodes[place]) for place in places], moved, g.idtype)
