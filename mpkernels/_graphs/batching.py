"""Many graphs as one, and back."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import torch

from mpkernels._adjacency import concat
from mpkernels._adjacency.ids import ALL, as_integer, is_all
from mpkernels._adjacency.partition import Partition
from mpkernels._errors import DGLError
from mpkernels._graphs import queries
from mpkernels._graphs.graph import DGLGraph
from mpkernels._graphs.storage import NID, Fields, Relation, Table, describe

FieldNames = Sequence[str] | None


def batch(graphs: Iterable[DGLGraph], ndata: FieldNames = ALL, edata: FieldNames = ALL) -> DGLGraph:
    """One graph of all of ``graphs``, whose nodes and edges follow each other in order.

    ``ndata`` and ``edata`` list the fields to keep: all by default, none for ``None``. A batch
    among ``graphs`` adds each of its members.
    """
    members = _checked_members(graphs)
    nodes = [
        _concat_tables(tables, ndata) for tables in zip(*[g._nodes for g in members], strict=True)
    ]
    relations = []
    for parts in zip(*[g._relations for g in members], strict=True):
        edges = _concat_tables([part.edges for part in parts], edata)
        adjacency = concat.Concatenation([part.adjacency for part in parts])
        relations.append(parts[0]._replace(adjacency=adjacency, edges=edges))
    return DGLGraph._assemble(nodes, relations, members[0].idtype)


def unbatch(g: DGLGraph, node_split: Any = None, edge_split: Any = None) -> list[DGLGraph]:
    """The members of a batch. Their fields are views of the batch's.

    ``node_split`` and ``edge_split`` give the members' sizes in place of the batch's own.
    """
    node_rows = [table.rows for table in g._nodes]
    edge_rows = [relation.edges.rows for relation in g._relations]
    if node_split is not None:
        node_rows = queries.node_partitions(g, node_split)
    if edge_split is not None:
        edge_rows = queries.edge_partitions(g, edge_split)
    _check_member_counts(node_rows + edge_rows)

    nodes = map(_split_table, g._nodes, node_rows)
    relations = []
    for (adjacency, edges, src, dst), rows in zip(g._relations, edge_rows, strict=True):
        blocks = concat.split(adjacency, node_rows[src], node_rows[dst], rows)
        pieces = zip(blocks, _split_table(edges, rows), strict=True)
        relations.append([Relation(block, table, src, dst) for block, table in pieces])
    members = zip(zip(*nodes, strict=True), zip(*relations, strict=True), strict=True)
    return [DGLGraph._assemble(*parts, g._idtype) for parts in members]


def slice_batch(g: DGLGraph, gid: int, store_ids: bool = False) -> DGLGraph:
    """Member ``gid`` of a batch. Its fields are views of the batch's.

    ``store_ids`` adds the ids that it has in the batch, as ``ndata[NID]`` and ``edata[EID]``.
    """
    _check_member_counts([table.rows for table in g._tables()])
    member = as_integer(gid, "gid")
    if not 0 <= member < g.batch_size:
        raise DGLError(f"gid must be at least 0 and below {g.batch_size}, but got {member}")

    def piece(table: Table) -> Table:
        span = table.rows.span(member)
        fields = {name: value[span] for name, value in table.fields.items()}
        if store_ids:
            fields[NID] = torch.arange(span.start, span.stop, dtype=g.idtype, device=g.device)
        return table.like(Partition([span.stop - span.start], g.device), fields)

    relations = []
    for adjacency, edges, src, dst in g._relations:
        spans = [table.rows.span(member) for table in (g._nodes[src], g._nodes[dst], edges)]
        relations.append(Relation(concat.block(adjacency, *spans), piece(edges), src, dst))
    return DGLGraph._assemble([piece(table) for table in g._nodes], relations, g.idtype)


def _checked_members(graphs: Iterable[DGLGraph]) -> list[DGLGraph]:
    listed = isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")
    if not listed or isinstance(graphs, DGLGraph):
        raise DGLError(f"batch takes a list of graphs, but got {type(graphs).__name__}")
    members = list(graphs)
    if not members:
        raise DGLError("batch needs at least one graph")
    for position, g in enumerate(members):
        if not isinstance(g, DGLGraph):
            raise DGLError(f"batch takes graphs, but item {position} is a {type(g).__name__}")
        if position == 0:
            idtype, device = g.idtype, g.device
        elif g._idtype is not idtype or g._nodes[0].rows.device != device:
            raise DGLError(
                f"graph {position} has {g.idtype} ids on {g.device}, "
                f"but graph 0 has {idtype} ids on {device}"
            )
    return members


def _check_member_counts(partitions: list[Partition]) -> None:
    counts = [len(rows.lengths) for rows in partitions]
    if min(counts) != max(counts):
        raise DGLError(
            f"the node counts and the edge counts are for different numbers of members: {counts}"
        )


def _concat_tables(tables: Sequence[Table], names: FieldNames) -> Table:
    lengths = [length for table in tables for length in table.rows.lengths]
    fields = {} if names is None else _concat_fields(tables, names)
    return tables[0].like(Partition(lengths, tables[0].rows.device), fields)


def _concat_fields(tables: Sequence[Table], names: Sequence[str]) -> Fields:
    # A member with no rows adds nothing to a field, so it need not have it.
    members = {i: table.fields for i, table in enumerate(tables) if table.rows.total}
    if not members:
        fullest = max(range(len(tables)), key=lambda i: len(tables[i].fields))
        members = {fullest: tables[fullest].fields}
    kind = tables[0].kind
    if is_all(names):
        names = list(dict.fromkeys(chain.from_iterable(members.values())))
    elif not isinstance(names, list | tuple):
        raise DGLError(f"{kind[0]}data must be a list of field names or None, but got {names!r}")
    joined = {}
    for name in names:
        # torch.cat notices unequal shapes for free, so the cause is sought only after a failure.
        try:
            values = [fields[name] for fields in members.values()]
            joined[name] = torch.cat(values)
        except (KeyError, RuntimeError):
            _check_alike(f"{kind} field", name, members)
            raise
        if len({value.dtype for value in values}) > 1:
            _check_alike(f"{kind} field", name, members)
    return joined


def _check_alike(what: str, name: str, members: dict[int, Fields]) -> None:
    first = next(iter(members))
    for position, fields in members.items():
        if name not in fields:
            raise DGLError(f"graph {position} has no {what} {name!r}, only {list(fields)}")
        value, model = fields[name], members[first][name]
        if (value.dtype, value.shape[1:]) != (model.dtype, model.shape[1:]):
            raise DGLError(
                f"{what} {name!r} is {describe(model)} in graph {first}, "
                f"but {describe(value)} in graph {position}"
            )


def _split_table(table: Table, rows: Partition) -> list[Table]:
    pieces = [table.like(Partition([length], rows.device), {}) for length in rows.lengths]
    for name, value in table.fields.items():
        for piece, part in zip(pieces, value.split_with_sizes(rows.lengths), strict=True):
            piece.fields[name] = part
    return pieces
