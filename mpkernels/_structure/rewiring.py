"""Helpers of transforms: checks on a graph's kind, and the parts of a graph with new edges."""

from itertools import pairwise

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import G, Graph, checked_graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Fields, Relation, Table
from mpkernels._limits import check_room_for_ids


def refuse_block(g: Graph, caller: str) -> None:
    if checked_graph(g).is_block:
        raise DGLError(f"{caller} does not take a block: see block_to_graph")


def square_relation(g: Graph, etype: EdgeType, caller: str) -> Relation:
    """The edges of type ``etype``, which must have the same nodes at both ends."""
    refuse_block(g, caller)
    relation = g._relation(etype)
    if relation.src != relation.dst:
        raise DGLError(
            f"{caller} needs edges within one node type, but {g._canonical(relation)} is bipartite"
        )
    return relation


def only_relation(g: Graph, caller: str) -> Relation:
    """The edges of a graph that must be homogeneous."""
    if not checked_graph(g).is_homogeneous:
        raise DGLError(
            f"{caller} needs a homogeneous graph, but this one has {len(g._nodes)} node types and "
            f"{len(g._relations)} edge types: see to_homogeneous"
        )
    return g._relations[0]


def connect(src: Tensor, dst: Tensor, num_src: int, num_dst: int) -> Adjacency:
    src, dst = checked_ids(src, num_src, "edges")[0], checked_ids(dst, num_dst, "edges")[0]
    return Adjacency(src, dst, num_src, num_dst)


def joined(first: Adjacency, second: Adjacency) -> Adjacency:
    """The edges of one and then of the other, between the same nodes."""
    src, dst = torch.cat([first.src, second.src]), torch.cat([first.dst, second.dst])
    return connect(src, dst, first.num_src, first.num_dst)


def self_loops(nodes: Table) -> Adjacency:
    check_room_for_ids(nodes.rows.total, "a self-loop on each node", nodes.rows.device)
    ids = torch.arange(nodes.rows.total, dtype=torch.int32, device=nodes.rows.device)
    return connect(ids, ids, len(ids), len(ids))


def new_relation(name: str, adjacency: Adjacency, src: int, dst: int, fields: Fields) -> Relation:
    """Edges that are not divided among the members of a batch."""
    rows = Segments([adjacency.num_edges], adjacency.device)
    return Relation(adjacency, Table("edge", name, rows, fields), src, dst)


def rewired(relation: Relation, adjacency: Adjacency, fields: Fields) -> Relation:
    """Other edges, under the same type."""
    rows = Segments([adjacency.num_edges], adjacency.device)
    return relation._replace(adjacency=adjacency, edges=relation.edges.like(rows, fields))


def homogeneous_parts(adjacency: Adjacency, ndata: Fields) -> tuple[list[Table], list[Relation]]:
    rows = Segments([adjacency.num_src], adjacency.device)
    return [Table("node", "_N", rows, ndata)], [new_relation("_E", adjacency, 0, 0, {})]


def unbatched(table: Table, keep_fields: bool = True) -> Table:
    rows = Segments([table.rows.total], table.rows.device)
    return table.like(rows, table.fields.copy() if keep_fields else {})


def unbatched_relation(relation: Relation) -> Relation:
    return relation._replace(edges=unbatched(relation.edges))


def single_graph(g: G, relations: list[Relation], copy_ndata: bool = True) -> G:
    """The nodes of ``g`` with other edges. It is not a batch."""
    return g._with([unbatched(table, copy_ndata) for table in g._nodes], relations)


def with_sorted_types(g: G, relations: list[Relation], copy_ndata: bool = True) -> G:
    """``single_graph``, with the types in the order that ``heterograph`` gives them."""
    relations = sorted(relations, key=g._canonical)
    for first, second in pairwise(map(g._canonical, relations)):
        if first == second:
            raise DGLError(f"cannot add the edge type {first}, which the graph has already")
    order = sorted(range(len(g._nodes)), key=g.ntypes.__getitem__)
    moved = [r._replace(src=order.index(r.src), dst=order.index(r.dst)) for r in relations]
    return g._with([unbatched(g._nodes[place], copy_ndata) for place in order], moved)
