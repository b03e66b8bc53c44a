"""Graphs with edges both ways."""

import warnings

import torch

from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.queries import key_pairs, pair_keys
from mpkernels._graphs.storage import EID, Fields
from mpkernels._structure.rewiring import (
    connect,
    joined,
    refuse_block,
    rewired,
    square_relation,
    with_sorted_types,
)


def add_reverse_edges(
    g: DGLGraph,
    readonly: bool | None = None,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    ignore_bipartite: bool = False,
    exclude_self: bool = True,
) -> DGLGraph:
    """The graph with the reverse of each edge appended. A batch becomes a single graph.

    With ``copy_edata``, an edge and its reverse get the same fields, and the old id as ``EID``.
    Edges between two node types are an error, or with ``ignore_bipartite`` get no reverse.
    With ``exclude_self``, self-loops get none either. ``readonly`` has no effect.
    """
    _warn_of_readonly(readonly)
    refuse_block(g, "add_reverse_edges")
    relations = []
    for relation in g._relations:
        if not ignore_bipartite:
            square_relation(g, g._canonical(relation), "add_reverse_edges")
        old = adjacency = relation.adjacency
        origins = ids = torch.arange(old.num_edges, device=g.device)
        if relation.src == relation.dst:
            turned = (old.src != old.dst).nonzero().squeeze(1) if exclude_self else ids
            adjacency = joined(old, old.select(turned).reversed())
            origins = torch.cat([ids, turned])
        fields: Fields = {}
        if copy_edata:
            fields = relation.edges.gather_all(origins)
            fields[EID] = origins
        relations.append(rewired(relation, adjacency, fields))
    return with_sorted_types(g, relations, copy_ndata)


def to_bidirected(g: DGLGraph, copy_ndata: bool = False, readonly: bool | None = None) -> DGLGraph:
    """The graph with exactly one edge each way between any nodes that were joined.

    Edges are sorted by source and destination, and have no fields. A batch becomes a single graph.
    ``readonly`` has no effect.
    """
    _warn_of_readonly(readonly)
    refuse_block(g, "to_bidirected")
    relations = []
    for relation in g._relations:
        old = square_relation(g, g._canonical(relation), "to_bidirected").adjacency
        keys = torch.cat([pair_keys(old.src, old.dst), pair_keys(old.dst, old.src)]).unique()
        adjacency = connect(*key_pairs(keys), old.num_src, old.num_dst)
        relations.append(rewired(relation, adjacency, {}))
    return with_sorted_types(g, relations, copy_ndata)


def _warn_of_readonly(readonly: bool | None) -> None:
    if readonly is not None:
        warnings.warn("readonly has no effect", DeprecationWarning, stacklevel=3)
