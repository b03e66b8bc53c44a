"""``g[etype]``: one relation as a graph, or several merged into one."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.fields import concat_fields, tables_to_concat
from mpkernels._graphs.graph import G, Graph
from mpkernels._graphs.storage import NID, NTYPE, Fields, Relation, Table
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._tracing import outside_inference

_ANY = slice(None)


def relation_slice(g: G, key: Any) -> G:
    """The graph of the edge types that match a name or a triple, in which ``:`` matches all.

    One match shares its fields with ``g``, new ones too. Several are merged, with copies of the
    fields that they all have, and each row's old type and id in ``NTYPE`` and ``NID``, or
    ``ETYPE`` and ``EID``. The result is no batch.
    """
    places = (key is not None and g._edge_places(key)) or _matching(g, key)
    if len(places) > 1:
        return _merged(g, places)
    adjacency, edges, src, dst = g._relations[places[0]]
    nodes = [_sharing(g._nodes[place]) for place in dict.fromkeys((src, dst))]
    return g._assemble(nodes, [Relation(adjacency, _sharing(edges), 0, len(nodes) - 1)], g.idtype)


def merged_adjacency(
    g: Graph, relations: Sequence[Relation], sources: Sequence[int], destinations: Sequence[int]
) -> Adjacency:
    """The edges of ``relations`` in turn, between the nodes of the listed types in turn."""

    def starts(places: Sequence[int]) -> tuple[dict[int, int], int]:
        *firsts, total = accumulate((g._nodes[place].rows.total for place in places), initial=0)
        check_count(total, "nodes")
        return dict(zip(places, firsts, strict=True)), total

    (src_starts, num_src), (dst_starts, num_dst) = starts(sources), starts(destinations)
    check_count(sum(relation.adjacency.num_edges for relation in relations), "edges")
    with outside_inference():
        src = torch.cat([r.adjacency.src + src_starts[r.src] for r in relations])
        dst = torch.cat([r.adjacency.dst + dst_starts[r.dst] for r in relations])
    return Adjacency(src, dst, num_src, num_dst)


def merged_table(name: str, tables: Sequence[Table], field_names: Iterable[str]) -> Table:
    """The rows of ``tables`` in turn, with the named fields."""
    fields = concat_fields(tables_to_concat(tables), field_names)
    rows = Segments([sum(table.rows.total for table in tables)], tables[0].rows.device)
    return Table(tables[0].kind, name, rows, fields)


def origins(tables: Sequence[Table]) -> tuple[Tensor, Tensor]:
    """For each row of a merged table, which of ``tables`` it is from and its id there."""
    runs = Segments([table.rows.total for table in tables], tables[0].rows.device)
    check_count(runs.total, f"{tables[0].kind}s")
    check_room_for_ids(runs.total, f"the old ids of the {tables[0].kind}s", runs.device)
    ids = torch.arange(runs.total, device=runs.device) - runs.spread(runs.offsets)
    return runs.owners.long(), ids


def _matching(g: Graph, key: Any) -> list[int]:
    pattern = key if isinstance(key, tuple) else (_ANY, key, _ANY)
    if len(pattern) == 3 and all(isinstance(part, str | slice) for part in pattern):
        src, name, dst = pattern
        places = [
            place
            for place, relation in enumerate(g._relations)
            if name in (relation.edges.name, _ANY)
            and src in (g._nodes[relation.src].name, _ANY)
            and dst in (g._nodes[relation.dst].name, _ANY)
        ]
        if places:
            return places
    raise DGLError(f"no edge type matches {shown(key)}; those that exist: {g.canonical_etypes}")


def _sharing(table: Table) -> Table:
    """A table of one member, whose very dict of fields is that of ``table``."""
    rows = table.rows
    if rows.count != 1:
        rows = Segments([rows.total], rows.device)
    return table.like(rows, table.fields)


def _merged(g: G, places: list[int]) -> G:
    relations = [g._relations[place] for place in places]
    sources = sorted({relation.src for relation in relations})
    destinations = sorted({relation.dst for relation in relations})
    sides = [sources] if sources == destinations else [sources, destinations]
    nodes = [_combined(g._nodes, side, torch.int64) for side in sides]
    edges = _combined([relation.edges for relation in g._relations], places, g.idtype)
    adjacency = merged_adjacency(g, relations, sources, destinations)
    return g._assemble(nodes, [Relation(adjacency, edges, 0, len(nodes) - 1)], g.idtype)


def _combined(all_tables: Sequence[Table], places: list[int], dtype: torch.dtype) -> Table:
    tables = [all_tables[place] for place in places]
    first, *others = [table.fields for table in tables_to_concat(tables)]
    common = [name for name in first if all(name in fields for fields in others)]
    merged = merged_table("+".join(sorted(table.name for table in tables)), tables, common)
    which, ids = origins(tables)
    marks: Fields = {NTYPE: which.new_tensor(places, dtype=dtype)[which], NID: ids.to(dtype)}
    merged.fields |= marks
    merged.end = tables[0].end
    return merged
