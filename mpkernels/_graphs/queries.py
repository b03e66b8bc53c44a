"""Counts, ids and degrees. Each tensor that comes back is a copy, in the graph's id type."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import ALL, checked_ids, is_all
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import check_choice
from mpkernels._backends.contraction import End
from mpkernels._deferring import fused_call
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Table


def edges(g: Graph, form: str = "uv", order: str | None = "eid", etype: EdgeType = None) -> Any:
    """All edges, as ``(src, dst)``, as ids (``form="eid"``) or as all three (``"all"``).

    They stand in id order, or with ``order="srcdst"`` by source, destination and id.
    """
    check_form(form)
    if order is not None:
        check_choice("order", order, ("eid", "srcdst"))
    adjacency = g._relation(etype).adjacency
    if order == "srcdst":
        ids = pair_keys(adjacency.src, adjacency.dst).argsort(stable=True)
        return in_form(adjacency, ids, form, g.idtype)
    if form == "uv":
        return endpoints(adjacency, g.idtype)
    ids = torch.arange(adjacency.num_edges, dtype=g.idtype, device=g.device)
    return ids if form == "eid" else (*endpoints(adjacency, g.idtype), ids)


def find_edges(g: Graph, eid: Any, etype: EdgeType = None) -> tuple[Tensor, Tensor]:
    """The sources and the destinations of the edges ``eid``."""
    relation = g._relation(etype)
    return in_form(relation.adjacency, rows_of(relation.edges, eid), "uv", g.idtype)


def in_degrees(g: Graph, v: Any = ALL, etype: EdgeType = None) -> Any:
    """How many edges end at each of the nodes ``v``. One integer gives one integer."""
    return _degrees(g, "v", v, etype)


def out_degrees(g: Graph, u: Any = ALL, etype: EdgeType = None) -> Any:
    """How many edges start at each of the nodes ``u``. One integer gives one integer."""
    return _degrees(g, "u", u, etype)


def _degrees(g: Graph, end: End, selection: Any, etype: EdgeType) -> Tensor | int:
    relation = g._relation(etype)
    if is_all(selection):
        return relation.adjacency.degrees(end).to(g.idtype)
    ids = rows_of(g._nodes[relation.src if end == "u" else relation.dst], selection)
    degrees = relation.adjacency.degrees_at(end, ids)
    return int(degrees) if isinstance(selection, Integral) else degrees.to(g.idtype)


def batch_num_nodes(g: Graph, ntype: str | None = None) -> Tensor:
    """How many nodes each member of the batch has."""
    return g._node_table(ntype).rows.offsets.diff().to(g.idtype)


def batch_num_edges(g: Graph, etype: EdgeType = None) -> Tensor:
    """How many edges each member of the batch has."""
    return g._relation(etype).edges.rows.offsets.diff().to(g.idtype)


def set_batch_num_nodes(g: Graph, val: Any) -> None:
    """Declares how many nodes each member has. The counts must add up to all the nodes."""
    for table, rows in zip(g._nodes, node_segments(g, val), strict=True):
        table.rows = rows


def set_batch_num_edges(g: Graph, val: Any) -> None:
    """Declares how many edges each member has. The counts must add up to all the edges."""
    for relation, rows in zip(g._relations, edge_segments(g, val), strict=True):
        relation.edges.rows = rows


def node_segments(g: Graph, counts: Any) -> list[Segments]:
    """A user's node counts, alone or by type, as segments for each node table."""
    by_type = counts if isinstance(counts, Mapping) else {None: counts}
    return _segments(g._nodes, {g._node_table(key): by_type[key] for key in by_type})


def edge_segments(g: Graph, counts: Any) -> list[Segments]:
    """A user's edge counts, alone or by type, as segments for each relation."""
    by_type = counts if isinstance(counts, Mapping) else {None: counts}
    tables = [relation.edges for relation in g._relations]
    return _segments(tables, {g._relation(key).edges: by_type[key] for key in by_type})


def _segments(tables: Sequence[Table], counts: dict[Table, Any]) -> list[Segments]:
    if lacking := [table.name for table in tables if table not in counts]:
        raise DGLError(f"every {tables[0].kind} type needs counts, but {lacking} got none")
    return [
        Segments.checked(
            counts[table], table.rows.total, table.rows.device, f"the {table.kind} counts"
        )
        for table in tables
    ]


def rows_of(table: Table, ids: Any) -> Tensor:
    """A user's node or edge ids, checked and on the table's device."""
    return checked_ids(ids, table.rows.total, f"{table.kind} ids")[0].to(table.rows.device)


def check_form(form: str) -> None:
    check_choice("form", form, ("uv", "eid", "all"))


def in_form(adjacency: Adjacency, ids: Tensor, form: str, idtype: torch.dtype) -> Any:
    """The edges ``ids`` as ``edges`` gives them. The result may hold ``ids`` itself."""
    if form == "eid":
        return ids.to(idtype)
    ends = [nodes.index_select(0, ids).to(idtype) for nodes in (adjacency.src, adjacency.dst)]
    return tuple(ends) if form == "uv" else (*ends, ids.to(idtype))


def endpoints(adjacency: Adjacency, idtype: torch.dtype) -> tuple[Tensor, Tensor]:
    if call := fused_call():
        call.meet(adjacency)
    return adjacency.src.to(idtype, copy=True), adjacency.dst.to(idtype, copy=True)


def pair_keys(src: Tensor, dst: Tensor) -> Tensor:
    """One int64 for each pair of nodes, which sorts by source and then by destination."""
    return src.long() << 32 | dst


def key_pairs(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of ``pair_keys``."""
    return (keys >> 32).int(), (keys & 0xFFFFFFFF).int()
