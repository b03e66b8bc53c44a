"""Extracting nodes and edges as a new graph: the steps that subgraphs and blocks share.

Nodes are given as a tensor of ids for each node type, and edges as ``Edges`` for each relation.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.segments import Segments
from mpkernels._adjacency.selection import Edges, renumber
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import G, Graph
from mpkernels._graphs.lazy import take_later
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import NID, Relation, Table
from mpkernels._structure.rewiring import unbatched
from mpkernels._tensors import check_values


def extract(g: G, nodes: Sequence[Tensor] | None, edges: Sequence[Edges], store_ids: bool) -> G:
    """The subgraph of ``nodes`` and ``edges``, whose ends are positions in ``nodes``.

    With no ``nodes``, every node stays under its own id. The result is not a batch.
    """
    idtype = g.idtype if store_ids else None
    if nodes is None:
        tables = [unbatched(table) for table in g._nodes]
    else:
        tables = [take(table, ids, idtype) for table, ids in zip(g._nodes, nodes, strict=True)]
    relations = []
    for r, kept in zip(g._relations, edges, strict=True):
        adjacency = kept.between(tables[r.src].rows.total, tables[r.dst].rows.total)
        relations.append(Relation(adjacency, take(r.edges, kept.ids, idtype), r.src, r.dst))
    return g._assemble(tables, relations, g.idtype)


def block_of(g: G, sources: list[Tensor], targets: list[Tensor], relations: list[Relation]) -> G:
    """A block with lazy node fields. The relations number the node types as ``g`` does."""
    nodes = zip([*g._nodes, *g._nodes], sources + targets, strict=True)
    tables = [take_later(table, ids, g.idtype) for table, ids in nodes]
    for place, table in enumerate(tables):
        table.end = "u" if place < len(sources) else "v"
    return g._assemble(tables, [r._replace(dst=len(sources) + r.dst) for r in relations], g.idtype)


def take(table: Table, ids: Tensor, idtype: torch.dtype | None) -> Table:
    """Some rows of a table. With an ``idtype``, their old ids become the field ``NID``."""
    fields = table.gather_all(ids)
    if idtype is not None:
        fields[NID] = ids.to(idtype, copy=True)
    return table.like(Segments([ids.shape[0]], ids.device), fields)


def renumber_by_type(
    g: Graph, first: Sequence[Tensor], parts: Sequence[tuple[int, Tensor]]
) -> tuple[list[Tensor], list[Tensor]]:
    """``renumber`` for each node type, starting with its nodes ``first``.

    A part is the id of a node type, and nodes of that type. The results are the old ids of each
    type, and the new ids of each part.
    """
    grouped = [[ids] for ids in first]
    for ntype, ids in parts:
        grouped[ntype].append(ids)
    results = [renumber(ids, t.rows.total) for t, ids in zip(g._nodes, grouped, strict=True)]
    new_ids = [iter(renumbered[1:]) for _, renumbered in results]
    return [old_ids for old_ids, _ in results], [next(new_ids[ntype]) for ntype, _ in parts]


def relabel_ends(
    g: Graph, first: Sequence[Tensor], relations: Sequence[Relation], edges: Sequence[Edges]
) -> tuple[list[Tensor], list[Edges]]:
    """The nodes ``first`` and then the other ends of ``edges``, and the edges under the new ids."""
    parts: list[tuple[int, Tensor]] = []
    for r, some in zip(relations, edges, strict=True):
        parts += (r.src, some.src), (r.dst, some.dst)
    nodes, ends = renumber_by_type(g, first, parts)
    return nodes, [Edges(some.ids, *ends[2 * i : 2 * i + 2]) for i, some in enumerate(edges)]


def induced_edges(g: Graph, nodes: Sequence[Tensor]) -> list[Edges]:
    """The edges among the distinct ``nodes``, by source. Their ends are positions in ``nodes``."""
    return [Edges.among(r.adjacency, nodes[r.src], nodes[r.dst]) for r in g._relations]


def refuse_repeats(g: Graph, nodes: Sequence[Tensor], what: str) -> None:
    for checked in zip(g._nodes, nodes, renumber_by_type(g, nodes, [])[0], strict=True):
        check_distinct(*checked, what)


def edges_by_id(g: Graph, ids: Sequence[Tensor]) -> list[Edges]:
    return [Edges.by_id(r.adjacency, rows) for r, rows in zip(g._relations, ids, strict=True)]


def no_ids(g: Graph) -> Tensor:
    return torch.empty(0, dtype=torch.int32, device=g.device)


def by_type(values: Any) -> Mapping[Any, Any]:
    """An argument as a dictionary by type. One that came alone is under ``None``."""
    return values if isinstance(values, Mapping) else {None: values}


def chosen_nodes(g: Graph, nodes: Any, masks: bool = False) -> list[Tensor]:
    """A user's nodes, alone or by type, as checked ids for each node table."""
    chosen = {g._node_table(ntype): ids for ntype, ids in by_type(nodes).items()}
    return [picked_rows(t, chosen[t], masks) if t in chosen else no_ids(g) for t in g._nodes]


def chosen_edges(g: Graph, edges: Any) -> list[Edges]:
    """A user's edges or masks, alone or by type, checked and for each relation."""
    chosen = {g._relation(etype).edges: ids for etype, ids in by_type(edges).items()}
    ids = [picked_rows(r.edges, chosen.get(r.edges, ()), masks=True) for r in g._relations]
    return edges_by_id(g, ids)


def picked_rows(table: Table, selection: Any, masks: bool = False) -> Tensor:
    """``rows_of``, which with ``masks`` also accepts a mask of bools."""
    dtype = getattr(selection, "dtype", None)
    if dtype is torch.uint8:  # Graph files store masks so, and 0 and 1 would pass for ids.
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


def check_distinct(table: Table, ids: Tensor, old_ids: Tensor, what: str) -> None:
    """Raises if ``ids`` repeat. ``old_ids`` come from a ``renumber`` that started with them."""
    if not old_ids[: ids.shape[0]].equal(ids.int()):
        repeated = int(ids.mode().values)
        raise DGLError(f"{what} must not repeat, but {table.kind} {repeated} does")
