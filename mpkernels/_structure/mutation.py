"""Adding and removing nodes and edges.

Nothing that a graph is made of is edited, since clones, batches and pending backward passes may
share it. New tables and relations are built aside, and swapped in once nothing can fail.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._adjacency.selection import complement
from mpkernels._arguments import as_integer
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import G, Graph, checked_graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Relation, Table
from mpkernels._limits import MAX_COUNT, check_count
from mpkernels._structure.extraction import extract, induced_edges, picked_rows, take
from mpkernels._structure.rewiring import refuse_block, unbatched

Data = Mapping[str, Tensor] | None


def add_nodes(g: G, num: int, data: Data = None, ntype: str | None = None) -> G:
    """The graph with ``num`` more nodes, whose fields are ``data``. It is not a batch.

    Rows that ``data`` and the old fields leave open come from the initialiser: zeros by default.
    """
    g = checked_graph(g).clone()
    add_nodes_in_place(g, num, data, ntype)
    return g


def add_edges(g: G, u: Any, v: Any, data: Data = None, etype: EdgeType = None) -> G:
    """The graph with more edges, from ``u`` to ``v``, whose fields are ``data``. It is not a batch.

    One node pairs with many, and nodes that do not exist yet are added. Rows that ``data`` and the
    old fields leave open come from the initialiser: zeros by default.
    """
    g = checked_graph(g).clone()
    add_edges_in_place(g, u, v, data, etype)
    return g


def remove_nodes(g: G, nids: Any, ntype: str | None = None, store_ids: bool = False) -> G:
    """The graph without the nodes ``nids`` and their edges. A batch stays a batch.

    The other nodes keep their order, and the other edges stand by source and then by id.
    ``store_ids`` keeps the old ids in ``ndata[NID]`` and ``edata[EID]``.
    """
    g = checked_graph(g).clone()
    remove_nodes_in_place(g, nids, ntype, store_ids)
    return g


def remove_edges(g: G, eids: Any, etype: EdgeType = None, store_ids: bool = False) -> G:
    """The graph without the edges ``eids``. The others keep their order. A batch stays a batch.

    ``store_ids`` keeps the old ids in ``edata[EID]``.
    """
    g = checked_graph(g).clone()
    remove_edges_in_place(g, eids, etype, store_ids)
    return g


def add_nodes_in_place(g: Graph, num: int, data: Data = None, ntype: str | None = None) -> None:
    """Changes this graph as ``mpkernels.add_nodes`` describes."""
    table, count = g._node_table(ntype), as_integer(num, "num")
    check_count(count, "new nodes")
    grown = _grown(table, count, data)
    if count:
        _grow(g, [grown if old is table else unbatched(old) for old in g._nodes], g._relations)


def add_edges_in_place(g: Graph, u: Any, v: Any, data: Data = None, etype: EdgeType = None) -> None:
    """Changes this graph as ``mpkernels.add_edges`` describes."""
    relation = g._relation(etype)
    old = relation.adjacency
    with torch.inference_mode(False):
        src, num_src = _new_ends(u, old.device, "source ids")
        dst, num_dst = _new_ends(v, old.device, "destination ids")
        if src.shape != dst.shape:
            if 1 not in (len(src), len(dst)):
                raise DGLError(f"got {len(src)} source ids but {len(dst)} destination ids")
            src, dst = torch.broadcast_tensors(src, dst)
        count = src.shape[0]
        check_count(old.num_edges + count, "edges")
        src, dst = torch.cat([old.src, src]), torch.cat([old.dst, dst])
    edges = _grown(relation.edges, count, data)
    if not count:
        return
    totals = [table.rows.total for table in g._nodes]
    totals[relation.src] = max(totals[relation.src], num_src)
    totals[relation.dst] = max(totals[relation.dst], num_dst)
    nodes = [
        _grown(t, total - t.rows.total, None) for t, total in zip(g._nodes, totals, strict=True)
    ]
    adjacency = Adjacency(src, dst, totals[relation.src], totals[relation.dst])
    grown = relation._replace(adjacency=adjacency, edges=edges)
    _grow(g, nodes, [grown if other is relation else other for other in g._relations])


def remove_nodes_in_place(
    g: Graph, nids: Any, ntype: str | None = None, store_ids: bool = False
) -> None:
    """Changes this graph as ``mpkernels.remove_nodes`` describes."""
    refuse_block(g, "remove_nodes")
    table = g._node_table(ntype)
    removed = picked_rows(table, nids)
    drop_nodes(g, [removed if each is table else removed[:0] for each in g._nodes], store_ids)


def drop_nodes(g: Graph, removed: Sequence[Tensor], store_ids: bool = False) -> None:
    """Removes nodes of every type at once, by their checked ids."""
    if any(map(len, removed)):
        kept = [complement(ids, t.rows.total) for t, ids in zip(g._nodes, removed, strict=True)]
        edges = induced_edges(g, kept)
        rest = extract(g, kept, edges, store_ids)
        kept += [some.ids for some in edges]
        for old, new, ids in zip(g._tables(), rest._tables(), kept, strict=True):
            new.rows = old.rows.select(ids)
        g._nodes, g._relations = rest._nodes, rest._relations


def remove_edges_in_place(
    g: Graph, eids: Any, etype: EdgeType = None, store_ids: bool = False
) -> None:
    """Changes this graph as ``mpkernels.remove_edges`` describes."""
    place, relations = g.get_etype_id(etype), list(g._relations)
    removed = picked_rows(relations[place].edges, eids)
    if len(removed):
        for i in range(len(relations)) if store_ids else [place]:
            adjacency, edges, src, dst = relations[i]
            kept = complement(removed if i == place else removed[:0], edges.rows.total)
            rest = take(edges, kept, g.idtype if store_ids else None)
            rest.rows = edges.rows.select(kept)
            relations[i] = Relation(adjacency.select(kept), rest, src, dst)
        g._relations = relations


def _new_ends(ids: Any, device: torch.device, what: str) -> tuple[Tensor, int]:
    """Checked ids, and how many nodes they need."""
    # Many programs add one edge at a time, and one number needs no tensor operation to check it.
    if type(ids) is int and 0 <= ids < MAX_COUNT:
        return torch.full((1,), ids, dtype=torch.int32, device=device), ids + 1
    checked, count = checked_ids(ids, None, what)
    return checked.to(device), count


def _grown(table: Table, count: int, data: Data) -> Table:
    """A table with ``count`` more rows, which is not a batch."""
    if data is None:
        data = {}
    elif not isinstance(data, Mapping):
        raise DGLError(f"data must map field names to tensors, but got {type(data).__name__}")
    for name, value in data.items():
        table.check(name, value, count)
    if not count:
        return unbatched(table)
    start, stop = table.rows.total, table.rows.total + count
    check_count(stop, f"{table.kind}s")
    fields = {}
    for name in dict.fromkeys([*table.fields, *data]):
        is_old = name in table.fields
        old = table.intact(name) if is_old else table.initial_rows(name, data[name], 0, start)
        new = data[name] if name in data else table.initial_rows(name, old, start, count)
        fields[name] = table.extended(name, old, new)
    return table.like(Segments([stop], table.rows.device), fields)


def _grow(g: Graph, nodes: list[Table], relations: Sequence[Relation]) -> None:
    """Swaps in larger tables. A relation whose ends have not grown keeps its CSRs."""

    def fitted(relation: Relation) -> Relation:
        adjacency = relation.adjacency
        shape = nodes[relation.src].rows.total, nodes[relation.dst].rows.total
        if shape != (adjacency.num_src, adjacency.num_dst):
            adjacency = Adjacency(adjacency.src, adjacency.dst, *shape)
        return relation._replace(adjacency=adjacency, edges=unbatched(relation.edges))

    g._nodes, g._relations = nodes, [fitted(relation) for relation in relations]
