"""Each node's edges in the order of a tag, for sampling that favours some tags."""

from typing import Any

import torch

from mpkernels._adjacency.ids import checked_ids
from mpkernels._arguments import check_choice, checked_name
from mpkernels._backends.contraction import OTHER_END, End
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._limits import check_room
from mpkernels._structure.tags import TAG_FIELDS


def sort_csr_by_tag(
    g: DGLGraph, tag: Any, tag_offset_name: str = "_TAG_OFFSET", tag_type: str = "node"
) -> DGLGraph:
    """The graph with each node's out-edges sorted by ``tag``, which counts from 0.

    There is a tag for each destination, or with ``tag_type="edge"`` for each edge. The sources'
    field ``tag_offset_name`` says where each tag starts among their edges, and then their number.
    Edges keep their ids. The order is that of ``adj_tensors``, ``adj_external`` and
    ``sample_neighbors_biased``, which read it from the edge field ``"_CSR_TAG"``.
    """
    return _sorted_by_tag(g, "u", tag, tag_offset_name, tag_type)


def sort_csc_by_tag(
    g: DGLGraph, tag: Any, tag_offset_name: str = "_TAG_OFFSET", tag_type: str = "node"
) -> DGLGraph:
    """As ``sort_csr_by_tag``, for in-edges.

    With ``tag_type="node"`` there is a ``tag`` for each source. The destinations get the field
    ``tag_offset_name``, and the edges ``"_CSC_TAG"``.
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
    edges.write({TAG_FIELDS[end]: tags})
    return g
