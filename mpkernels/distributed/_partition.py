"""Cutting a graph into parts."""

import hashlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.selection import Edges, renumber
from mpkernels._conversion.merging import group_by
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels._files.encoding import Writer
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Relation
from mpkernels._structure.extraction import take
from mpkernels._structure.metis import checked_num_parts, metis_assignment
from mpkernels._structure.rewiring import only_relation, refuse_block
from mpkernels.distributed._block import OUT_DEGREES, PartBlock, Shard
from mpkernels.distributed._files import save_shards, write_table

_MAX_PARTS = 2**16  # Each part's file lists all parts, so the work grows with their square.


def partition(g: DGLGraph, num_parts: int, folder: Filename, assignment: Any = None) -> Tensor:
    """Writes a homogeneous graph with its fields into ``folder``, as one file for each part.

    Args:
        g: The whole graph. An edge goes to the part of its destination.
        num_parts: How many ranks will load it.
        folder: Where ``part-0.bin`` and the others go. It is made if it is missing.
        assignment: The part of each node. By default METIS chooses parts of equal size that few
            edges join, which needs the ``distributed`` extra.

    Returns:
        The part of each node.
    """
    refuse_block(checked_graph(g), "partition")
    adjacency = only_relation(g, "partition").adjacency
    num_parts = checked_num_parts(num_parts, "num_parts")
    if num_parts > _MAX_PARTS:
        raise DGLError(f"num_parts must be at most {_MAX_PARTS}, but got {num_parts}")
    if assignment is None:
        assignment = metis_assignment(adjacency, num_parts)
    owners = checked_ids(assignment, num_parts, "the parts in assignment")[0].to(g.device)
    if len(owners) != g.num_nodes():
        raise DGLError(
            f"assignment needs a part for each of the {g.num_nodes()} nodes, but has {len(owners)}"
        )
    save_shards(folder, _shards(g, owners, num_parts))
    return owners.to(g.idtype)


def _shards(g: DGLGraph, owners: Tensor, num_parts: int) -> Iterator[Shard]:
    """One by one, so that no copy of all the fields is ever in memory."""
    checksum, adjacency = _checksum(g, owners, num_parts), g._adjacency
    out_degrees = adjacency.src.bincount(minlength=g.num_nodes()).to(g.idtype)
    # Edges keep their order, so each node's messages are reduced as in the whole graph.
    nodes, edge_ids = group_by(owners, num_parts), group_by(owners[adjacency.dst], num_parts)
    for part in range(num_parts):
        edges = Edges.by_id(adjacency, edge_ids[part])
        outside = edges.src[owners[edges.src] != part].unique().long()
        halo = [outside[rows] for rows in group_by(owners[outside], num_parts)]
        block = _block(g, nodes[part], halo, edges, out_degrees)
        yield Shard(checksum, part, g.num_nodes(), list(map(len, halo)), block)


def _block(
    g: DGLGraph, own: Tensor, halo: list[Tensor], edges: Edges, out_degrees: Tensor
) -> DGLGraph:
    nodes, ids = g._node_table(None), torch.cat([own, *halo])
    sources = take(nodes.like(nodes.rows, {OUT_DEGREES: out_degrees}), ids, g.idtype)
    destinations = take(nodes, own, g.idtype)
    sources.end, destinations.end = "u", "v"
    _, (_, src, dst) = renumber([ids, edges.src, edges.dst], g.num_nodes())
    adjacency = Adjacency(src, dst, len(ids), len(own))
    relation = Relation(adjacency, take(g._relation(None).edges, edges.ids, g.idtype), 0, 1)
    return PartBlock._assemble([sources, destinations], [relation], g.idtype)


def _checksum(g: DGLGraph, owners: Tensor, num_parts: int) -> bytes:
    digest = hashlib.sha256()
    writer = Writer(digest.update)
    writer.numbers(num_parts, g.idtype.itemsize)
    writer.many(writer.tensor, [owners, g._adjacency.src, g._adjacency.dst])
    for table in g._tables():
        write_table(writer, table)
    return digest.digest()
