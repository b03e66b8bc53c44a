"""What subgraphs, removals and renumberings share: a graph made of chosen rows of another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.segments import Segments
from mpkernels._adjacency.selection import Edges, Numbering, first_seen
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import G, Graph
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import NID, Table
from mpkernels._structure.rewiring import unbatched
from mpkernels._tensors import check_values


def piece(g: G, nodes: Sequence[Numbering] | None, edges: Sequence[Edges], store_ids: bool) -> G:
    """The chosen edges of each relation, among the chosen nodes of each type. It is no batch.

    The nodes must include the edges' ends. ``None`` keeps every node under its own id.
    """
    idtype = g.idtype if store_ids else None
    if nodes is None:
        tables = [unbatched(table) for table in g._nodes]
    else:
        tables = [take(t, chosen.ids, idtype) for t, chosen in zip(g._nodes, nodes, strict=True)]
    relations = []
    for relation, kept in zip(g._relations, edges, strict=True):
        if nodes is None:
            adjacency = kept.between(relation.adjacency.num_src, relation.adjacency.num_dst)
        else:
            adjacency = kept.renumbered(nodes[relation.src], nodes[relation.dst])
        table = take(relation.edges, kept.ids, idtype)
        relations.append(relation._replace(adjacency=adjacency, edges=table))
    return g._assemble(tables, relations, g.idtype)


def take(table: Table, ids: Tensor, idtype: torch.dtype | None) -> Table:
    """Some rows of a table. With an ``idtype``, their old ids become the field ``NID``."""
    fields = table.gather_all(ids)
    if idtype is not None:
        fields[NID] = ids.to(idtype, copy=True)
    return table.like(Segments([ids.shape[0]], ids.device), fields)


def edges_among(g: Graph, nodes: Sequence[Numbering]) -> list[Edges]:
    """Each relation's edges that have both ends among ``nodes``, source by source."""
    edges = []
    for relation in g._relations:
        leaving = Edges.at(relation.adjacency, "u", nodes[relation.src].ids)
        edges.append(leaving.where(nodes[relation.dst].has(leaving.dst)))
    return edges


def edges_by_id(g: Graph, ids: Sequence[Tensor]) -> list[Edges]:
    return [Edges.by_id(r.adjacency, rows) for r, rows in zip(g._relations, ids, strict=True)]


def no_ids(g: Graph) -> Tensor:
    return torch.empty(0, dtype=torch.int32, device=g.device)


def chosen_nodes(g: Graph, nodes: Any, masks: bool = False) -> list[Tensor]:
    """A user's nodes, alone or by type, as checked ids for each node table."""
    by_type = nodes if isinstance(nodes, Mapping) else {None: nodes}
    chosen = {g._node_table(ntype): ids for ntype, ids in by_type.items()}
    return [picked_rows(t, chosen[t], masks) if t in chosen else no_ids(g) for t in g._nodes]


def chosen_edges(g: Graph, edges: Any) -> list[Edges]:
    """A user's edges or masks, alone or by type, checked and for each relation."""
    by_type = edges if isinstance(edges, Mapping) else {None: edges}
    chosen = {g._relation(etype).edges: ids for etype, ids in by_type.items()}
    ids = [picked_rows(r.edges, chosen.get(r.edges, ()), masks=True) for r in g._relations]
    return edges_by_id(g, ids)


def picked_rows(table: Table, selection: Any, masks: bool = False) -> Tensor:
    """``rows_of``, where users may also try a mask. With ``masks``, one of bools is taken."""
    dtype = getattr(selection, "dtype", None)
    if dtype is torch.uint8:  # what a graph file makes of a mask, whose 0 and 1 would pass for ids
        hint = ", or a mask of bools: see Tensor.bool" if masks else ""
        raise DGLError(f"got uint8 {table.kind} ids, but expected int32 or int64 ones{hint}")
    if masks and dtype in (torch.bool, np.bool_):
        if isinstance(selection, Tensor):
            check_values(selection, "a mask")
        if selection.shape != (table.rows.total,):
            raise DGLError(
                f"a mask needs one value for each of the {table.rows.total} {table.kind}s, "
                f"but has shape {tuple(selection.shape)}"
            )
        selection = torch.where(selection)[0] if dtype is torch.bool else selection.nonzero()[0]
    return rows_of(table, selection)


def distinct(table: Table, ids: Tensor, what: str) -> Numbering:
    """Numbers a user's checked ids in the order given, which must name no row twice."""
    numbering = Numbering(ids, table.rows.total)
    if (repeated := numbering.repeated()) is not None:
        raise DGLError(f"{what} must not repeat, but {table.kind} {repeated} does")
    return numbering


def as_they_appear(table: Table, parts: Sequence[Tensor]) -> Numbering:
    """Numbers the nodes among ``parts`` in the order of first appearance."""
    return Numbering(first_seen(parts, table.rows.total), table.rows.total)
