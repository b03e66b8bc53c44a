"""Each node's edges in the order of a tag, for sampling that favours some tags."""

from typing import Any

import torch

from mpkernels._adjacency.ids import checked_ids
from mpkernels._arguments import check_choice, checked_name
from mpkernels._backends.contraction import OTHER_END, End
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.queries import pair_keys
from mpkernels._graphs.storage import EID
from mpkernels._limits import check_room


def sort_csr_by_tag(
    g: DGLGraph, tag: Any, tag_offset_name: str = "_TAG_OFFSET", tag_type: str = "node"
) -> DGLGraph:
    """The graph with each node's out-edges sorted by ``tag``, which counts from 0.

    There is a tag for each destination, or with ``tag_type="edge"`` for each edge. The sources'
    field ``tag_offset_name`` says where each tag starts among their edges, and then their number.
    A node's edges trade ids, and take their fields along. The old ids are in ``edata[EID]``, unless
    that field exists already.
    """
    return _sorted_by_tag(g, "u", tag, tag_offset_name, tag_type)


def sort_csc_by_tag(
    g: DGLGraph, tag: Any, tag_offset_name: str = "_TAG_OFFSET", tag_type: str = "node"
) -> DGLGraph:
    """As ``sort_csr_by_tag``, for in-edges.

    With ``tag_type="node"`` there is a ``tag`` for each source. The destinations get the field
    ``tag_offset_name``.
    """
    return _sorted_by_tag(g, "v", tag, tag_offset_name, tag_type)


def _sorted_by_tag(g: DGLGraph, end: End, tag: Any, name: str, tag_type: str) -> DGLGraph:
    check_choice("tag_type", tag_type, ("node", "edge"))
    g = checked_graph(g).clone()
    relation = g._relation(None)
    adjacency, edges = relation.adjacency, relation.edges
    rows, neighbours = (adjacency.src, adjacency.dst)[:: 1 if end == "u" else -1]
    tags, num_tags = checked_ids(tag, None, "tag")
    if len(tags) != (count := adjacency.count(OTHER_END[end] if tag_type == "node" else "e")):
        raise DGLError(f"there are {len(tags)} tags, but {count} {tag_type}s need one")
    tags = tags.to(g.device)
    if tag_type == "node":  # As in DGL, only the tags that edges lead to count.
        tags, num_tags = checked_ids(tags.index_select(0, neighbours), None, "tag")

    shape = adjacency.count(end), num_tags + 1
    check_room(2 * shape[0] * shape[1] * torch.int64.itemsize, "the tags' offsets", g.device)
    counts = (rows.long() * shape[1] + tags + 1).bincount(minlength=shape[0] * shape[1])
    offsets = counts.view(shape).cumsum(1, dtype=g.idtype)
    g._nodes[relation.src if end == "u" else relation.dst].write({checked_name(name): offsets})

    # A CSR lists each row by edge id, so its ids are dealt out again in the order of the tags.
    order = pair_keys(rows, tags).argsort(stable=True)
    old_ids = torch.empty_like(order).index_copy_(0, adjacency.csr(end).edge_ids.long(), order)
    edges = edges.like(edges.rows, {EID: old_ids.to(g.idtype)} | edges.gather_all(old_ids))
    g._relations = [relation._replace(adjacency=adjacency.select(old_ids), edges=edges)]
    return g
