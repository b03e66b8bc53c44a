"""Many graphs as one, and back."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from mpkernels._adjacency import concat
from mpkernels._adjacency.ids import ALL, is_all
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import as_integer, as_iterator, as_names
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs import queries
from mpkernels._graphs.fields import concat_fields, tables_to_concat
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import NID, Relation, Table
from mpkernels._limits import check_count

FieldNames = Sequence[str] | None


def batch(graphs: Iterable[DGLGraph], ndata: FieldNames = ALL, edata: FieldNames = ALL) -> DGLGraph:
    """One graph of all of ``graphs``, whose nodes and edges follow each other in order.

    ``ndata`` and ``edata`` list the fields to keep: all by default, none for ``None``. A batch
    among ``graphs`` adds each of its members.
    """
    members = listed(graphs, "batch")
    tables, parts = _checked_parts(members)
    if len(tables) + len(parts) > 2 * len(members):  # Some graph has several types.
        tables, parts = _checked_parts(aligned(members))
    first = members[0]
    ntypes, etypes = len(first._nodes), len(first._relations)
    nodes = [_concat_tables(tables[place::ntypes], ndata) for place in range(ntypes)]
    relations = []
    for place, model in enumerate(first._relations):
        own = parts[place::etypes]
        edges = _concat_tables([part.edges for part in own], edata)
        adjacency = concat.Concatenation([part.adjacency for part in own])
        relations.append(Relation(adjacency, edges, model.src, model.dst))
    return DGLGraph._assemble(nodes, relations, first.idtype)


def unbatch(g: DGLGraph, node_split: Any = None, edge_split: Any = None) -> list[DGLGraph]:
    """The members of a batch. Their fields are views of the batch's.

    ``node_split`` and ``edge_split`` give the members' sizes in place of the batch's own.
    """
    node_rows = [table.rows for table in checked_graph(g)._nodes]
    edge_rows = [relation.edges.rows for relation in g._relations]
    if node_split is not None:
        node_rows = queries.node_segments(g, node_split)
    if edge_split is not None:
        edge_rows = queries.edge_segments(g, edge_split)
    _check_member_counts(node_rows + edge_rows)

    nodes = map(_split_table, g._nodes, node_rows)
    relations = []
    for (adjacency, edges, src, dst), rows in zip(g._relations, edge_rows, strict=True):
        blocks = concat.split(adjacency, node_rows[src], node_rows[dst], rows)
        parts = zip(blocks, _split_table(edges, rows), strict=True)
        relations.append([Relation(block, table, src, dst) for block, table in parts])
    members = zip(zip(*nodes, strict=True), zip(*relations, strict=True), strict=True)
    return [DGLGraph._assemble(*parts, g._idtype) for parts in members]


def slice_batch(g: DGLGraph, gid: int, store_ids: bool = False) -> DGLGraph:
    """Member ``gid`` of a batch. Its fields are views of the batch's.

    ``store_ids`` adds the ids that it has in the batch, as ``ndata[NID]`` and ``edata[EID]``.
    """
    _check_member_counts([table.rows for table in checked_graph(g)._tables()])
    member = as_integer(gid, "gid")
    if not 0 <= member < g.batch_size:
        raise DGLError(f"gid must be at least 0 and below {g.batch_size}, but got {member}")

    def member_rows(table: Table) -> Table:
        span = table.rows.span(member)
        fields = {name: table.dense(name)[span] for name in table.fields}
        if store_ids:
            fields[NID] = torch.arange(span.start, span.stop, dtype=g.idtype, device=g.device)
        return table.like(Segments([span.stop - span.start], g.device), fields)

    relations = []
    for adjacency, edges, src, dst in g._relations:
        spans = [table.rows.span(member) for table in (g._nodes[src], g._nodes[dst], edges)]
        relations.append(Relation(concat.block(adjacency, *spans), member_rows(edges), src, dst))
    return DGLGraph._assemble([*map(member_rows, g._nodes)], relations, g.idtype)


def listed(graphs: Iterable[DGLGraph], caller: str) -> list[DGLGraph]:
    if isinstance(graphs, DGLGraph):
        raise DGLError(f"{caller} takes a list of graphs, but got a DGLGraph")
    members = list(as_iterator(graphs, f"{caller} takes a list of graphs"))
    if not members:
        raise DGLError(f"{caller} needs at least one graph")
    return members


def _checked_parts(members: list[DGLGraph]) -> tuple[list[Table], list[Relation]]:
    """The node tables and the relations of each member in turn."""
    tables: list[Table] = []
    relations: list[Relation] = []
    for position, g in enumerate(members):
        if not isinstance(g, DGLGraph):
            raise DGLError(f"batch takes graphs, but item {position} is a {type(g).__name__}")
        tables += g._nodes
        relations += g._relations
        if position == 0:
            idtype, device = g.idtype, g.device
        elif g._idtype is not idtype or tables[-1].rows.device != device:
            raise DGLError(
                f"graph {position} has {g.idtype} ids on {g.device}, "
                f"but graph 0 has {idtype} ids on {device}"
            )
    return tables, relations


def aligned(members: list[DGLGraph]) -> list[DGLGraph]:
    """The graphs with their types in the order of the first."""
    first = members[0]
    ntypes, etypes = first.ntypes, first.canonical_etypes
    results = []
    for position, g in enumerate(members):
        if g.is_block:
            raise DGLError(f"blocks cannot be batched, but graph {position} is one")
        if g.ntypes != ntypes or g.canonical_etypes != etypes:
            if set(g.ntypes) != set(ntypes) or set(g.canonical_etypes) != set(etypes):
                raise DGLError(
                    f"graph {position} has the types {g.ntypes} and {g.canonical_etypes}, "
                    f"but graph 0 has {ntypes} and {etypes}"
                )
            relations = [
                g._relation(etype)._replace(src=model.src, dst=model.dst)
                for etype, model in zip(etypes, first._relations, strict=True)
            ]
            g = g._with([g._node_table(ntype) for ntype in ntypes], relations)
        results.append(g)
    return results


def _check_member_counts(segments: list[Segments]) -> None:
    counts = [rows.count for rows in segments]
    if min(counts) != max(counts):
        raise DGLError(
            f"the node counts and the edge counts are for different numbers of members: {counts}"
        )


def _concat_tables(tables: Sequence[Table], names: FieldNames) -> Table:
    lengths: list[int] = []
    for table in tables:
        lengths += table.rows.lengths
    rows = Segments(lengths, tables[0].rows.device)
    check_count(rows.total, f"the {tables[0].kind}s of a batch")
    parts = tables if all(lengths) else tables_to_concat(tables)
    if is_all(names):
        # A graph with any other field lacks one of these, and is refused for that.
        fullest = max([table.fields for table in parts], key=len)
        names = list(fullest)
    elif not isinstance(names, list | tuple | None):
        what = f"{tables[0].kind[0]}data"
        raise DGLError(f"{what} must be a list of field names or None, but got {shown(names)}")
    fields = concat_fields(parts, as_names(names, "fields"), lambda t: f"graph {tables.index(t)}")
    return tables[0].like(rows, fields)


def _split_table(table: Table, rows: Segments) -> list[Table]:
    members = [table.like(Segments([length], rows.device), {}) for length in rows.lengths]
    for name in table.fields:
        parts = table.dense(name).split_with_sizes(rows.lengths)
        for member, part in zip(members, parts, strict=True):
            member.fields[name] = part
    return members
