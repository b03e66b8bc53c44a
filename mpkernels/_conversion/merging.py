"""Heterogeneous graphs as homogeneous ones that keep each row's type in a field, and back."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import as_names
from mpkernels._conversion.heterograph import checked_type
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.slicing import merged_adjacency, merged_table, origins
from mpkernels._graphs.storage import ETYPE, NID, NTYPE, Canonical, Relation, Table
from mpkernels._tracing import outside_inference


def to_homogeneous(
    G: DGLGraph,
    ndata: Iterable[str] | None = None,
    edata: Iterable[str] | None = None,
    store_type: bool = True,
    return_count: bool = False,
) -> Any:
    """A homogeneous graph with the types one after another. ``NID`` and ``EID`` hold old ids.

    Args:
        G: A heterogeneous graph. The result is a single graph, even if this is a batch.
        ndata: The node fields to keep, which are concatenated by type. By default, none.
        edata: The same for the edges.
        store_type: Whether each row gets its type's id, in ``NTYPE`` or ``ETYPE``.
        return_count: Whether to return ``(graph, node counts, edge counts)``, with lists by type.
    """
    g = checked_graph(G)

    def merge(name: str, tables: Sequence[Table], names: Iterable[str] | None) -> Table:
        table = merged_table(name, tables, as_names(names, f"{tables[0].kind[0]}data"))
        types, ids = origins(tables)
        table.fields[NID] = ids.to(g.idtype)
        if store_type:
            table.fields[NTYPE] = types
        return table

    groups = g._nodes, [relation.edges for relation in g._relations]
    nodes, edges = merge("_N", groups[0], ndata), merge("_E", groups[1], edata)
    places = range(len(g._nodes))
    relation = Relation(merged_adjacency(g, g._relations, places, places), edges, 0, 0)
    merged = DGLGraph._assemble([nodes], [relation], g.idtype)
    if return_count:
        return merged, *[[table.rows.total for table in tables] for tables in groups]
    return merged


def to_heterogeneous(
    G: DGLGraph,
    ntypes: Sequence[str],
    etypes: Sequence[str],
    ntype_field: str = NTYPE,
    etype_field: str = ETYPE,
    metagraph: Any = None,
) -> DGLGraph:
    """A heterogeneous graph from a homogeneous one that has each row's type in a field.

    The other fields are divided among the types. Each row has its old id in ``NID`` or ``EID``.

    Args:
        G: A homogeneous graph. The result is a single graph, even if this is a batch.
        ntypes: The names of the node types.
        etypes: The names of the edge types.
        ntype_field: The node field that holds each node's index in ``ntypes``.
        etype_field: The edge field that holds each edge's index in ``etypes``.
        metagraph: A ``networkx.MultiDiGraph`` with an edge for each relation, keyed by its name.
            By default there is a relation for each kind of edge that occurs.
    """
    if not checked_graph(G).is_homogeneous:
        raise DGLError(f"to_heterogeneous takes a homogeneous graph, not {G.canonical_etypes}")
    ntypes, etypes = as_names(ntypes, "ntypes"), as_names(etypes, "etypes")
    if not all(isinstance(name, str) for name in (*ntypes, *etypes)):
        raise DGLError(f"the names of types must be strings, but got {ntypes} and {etypes}")
    if len(set(ntypes)) != len(ntypes):
        raise DGLError(f"the node types must be distinct, but got {ntypes}")
    nodes, (adjacency, edges, _, _) = G._nodes[0], G._relations[0]
    node_names, node_types = _ranked(nodes, ntype_field, ntypes)
    edge_names, edge_types = _ranked(edges, etype_field, etypes)

    node_ids = group_by(node_types, len(node_names))
    local = torch.empty_like(node_types)
    for ids in node_ids:
        local[ids] = torch.arange(len(ids), device=G.device)

    # Each (source type, edge type, destination type) as one number, which sorts as the names do.
    radix = len(node_names) * len(edge_names)
    keys = node_types[adjacency.src] * radix + edge_types * len(node_names)
    kinds, edge_kinds = (keys + node_types[adjacency.dst]).unique(return_inverse=True)
    found = {}
    for kind, ids in zip(kinds.tolist(), group_by(edge_kinds, len(kinds)), strict=True):
        name, dst = divmod(kind % radix, len(node_names))
        found[node_names[kind // radix], edge_names[name], node_names[dst]] = ids

    tables = [_take(nodes, *part, ntype_field) for part in zip(node_names, node_ids, strict=True)]
    relations = []
    for etype in _relation_types(list(found), metagraph, node_names):
        ids = found.get(etype, edge_kinds[:0])
        src, dst = node_names.index(etype[0]), node_names.index(etype[2])
        with outside_inference():
            ends = local[adjacency.src[ids]].int(), local[adjacency.dst[ids]].int()
        part = Adjacency(*ends, tables[src].rows.total, tables[dst].rows.total)
        relations.append(Relation(part, _take(edges, etype[1], ids, etype_field), src, dst))
    return DGLGraph._assemble(tables, relations, G.idtype)


def _ranked(table: Table, field: str, names: Sequence[str]) -> tuple[list[str], Tensor]:
    """The distinct names, sorted, and the index of each row's type among them."""
    types = checked_ids(table.intact(field), len(names), f"the {table.kind} types in {field!r}")[0]
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    return list(places), types.new_tensor([places[n] for n in names], dtype=torch.int64)[types]


def group_by(keys: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each key below ``count``, the indices at which it occurs."""
    return keys.argsort(stable=True).split(keys.bincount(minlength=count).tolist())


def _take(table: Table, name: str, ids: Tensor, type_field: str) -> Table:
    fields = {key: table.gather(key, ids) for key in table.fields if key != type_field}
    return Table(table.kind, name, Segments([len(ids)], ids.device), fields | {NID: ids})


def _relation_types(found: list[Canonical], metagraph: Any, ntypes: list[str]) -> list[Canonical]:
    types = found
    if metagraph is not None:
        if not hasattr(metagraph, "new_edge_key"):
            raise DGLError(f"metagraph must be a networkx.MultiDiGraph, but got {shown(metagraph)}")
        types = sorted(checked_type((u, name, v)) for u, v, name in metagraph.edges(keys=True))
        if lacking := set(found) - set(types):
            raise DGLError(f"some edges have the type {min(lacking)}, which the metagraph lacks")
        if unknown := {name for etype in types for name in etype[::2]} - set(ntypes):
            raise DGLError(f"the metagraph has the node type {min(unknown)!r}, but ntypes does not")
    if not types:
        raise DGLError("a graph with no edges shows no edge types: give a metagraph")
    return types
