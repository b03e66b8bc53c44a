"""The edges of several graphs, among the same nodes."""

from collections.abc import Iterable

import torch

from mpkernels._adjacency.segments import Segments
from mpkernels._conversion.batching import aligned, listed
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import concat_fields, tables_to_concat
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Relation, Table
from mpkernels._structure.rewiring import connect, refuse_block, rewired


def merge(graphs: Iterable[DGLGraph]) -> DGLGraph:
    """One graph with the edges of all ``graphs`` in order, in which a node keeps its id.

    They must have the same types. A node's row in a field comes from the last graph that has both.
    The edge fields and the id type are those of the first graph.
    """
    members = [checked_graph(g) for g in listed(graphs, "merge")]
    first = members[0]
    for position, g in enumerate(members):
        refuse_block(g, "merge")
        if g.device != first.device:
            raise DGLError(f"graph {position} is on {g.device}, but graph 0 on {first.device}")
    members = aligned(members)
    nodes = [_overlaid(tables) for tables in zip(*[g._nodes for g in members], strict=True)]
    by_type = zip(*[g._relations for g in members], strict=True)
    return DGLGraph._assemble(nodes, [_joined(parts, nodes) for parts in by_type], first.idtype)


def _overlaid(tables: tuple[Table, ...]) -> Table:
    device = tables[0].rows.device
    result = tables[0].like(Segments([max(table.rows.total for table in tables)], device), {})
    for table in tables:
        if fields := {name: table.intact(name) for name in table.fields}:
            result.write(fields, torch.arange(table.rows.total, device=device))
    return result


def _joined(parts: tuple[Relation, ...], nodes: list[Table]) -> Relation:
    first, tables = parts[0], [part.edges for part in parts]
    src = torch.cat([part.adjacency.src for part in parts])
    dst = torch.cat([part.adjacency.dst for part in parts])
    adjacency = connect(src, dst, nodes[first.src].rows.total, nodes[first.dst].rows.total)
    holders = tables_to_concat(tables)
    fields = concat_fields(holders, holders[0].fields, lambda t: f"graph {tables.index(t)}")
    return rewired(first, adjacency, fields)
