"""Queries for the edges at some nodes, or between them. Each uses an index that is cached."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import as_integers
from mpkernels._adjacency.selection import Edges, concat_ranges
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.queries import check_form, key_pairs, pair_keys, rows_of
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Relation
from mpkernels._tensors import is_readable

_MANY = 2**15
"""From this many integers on, torch sorts by radix."""


def in_edges(g: Graph, v: Any, form: str = "uv", etype: EdgeType = None) -> Any:
    """The edges that end at each of the nodes ``v`` in turn, in a form of ``all_edges``."""
    return _incident(g, "v", v, form, etype)


def out_edges(g: Graph, u: Any, form: str = "uv", etype: EdgeType = None) -> Any:
    """The edges that start at each of the nodes ``u`` in turn, in a form of ``all_edges``."""
    return _incident(g, "u", u, form, etype)


def predecessors(g: Graph, v: Any, etype: EdgeType = None) -> Tensor:
    """The source of each edge that ends at the one node ``v``."""
    return _incident(g, "v", _one_node(v), "uv", etype)[0]


def successors(g: Graph, v: Any, etype: EdgeType = None) -> Tensor:
    """The destination of each edge that starts at the one node ``v``."""
    return _incident(g, "u", _one_node(v), "uv", etype)[1]


def has_nodes(g: Graph, vid: Any, ntype: str | None = None) -> Any:
    """Whether each of the ids ``vid`` is a node's. One integer gives one bool."""
    ids = as_integers(vid, "node ids").to(g.device)
    if (ids < 0).any():
        raise DGLError(f"node ids must be at least 0, but found {int(ids.min())}")
    found = ids < g._node_table(ntype).rows.total
    return bool(found) if isinstance(vid, Integral) else found


def has_edges_between(g: Graph, u: Any, v: Any, etype: EdgeType = None) -> Any:
    """Whether an edge leads from each of ``u`` to its ``v``. Two integers give one bool."""
    relation = g._relation(etype)
    _, found = _first_matches(relation.adjacency, *_pairs(g, relation, u, v))
    return bool(found) if _are_single(u, v) else found


def edge_ids(g: Graph, u: Any, v: Any, return_uv: bool = False, etype: EdgeType = None) -> Any:
    """The lowest id of an edge from each of ``u`` to its ``v``. Two integers give one integer.

    With ``return_uv``, the sources, destinations and ids of all such edges, however many or few.
    """
    relation = g._relation(etype)
    src, dst = _pairs(g, relation, u, v)
    if return_uv:
        (keys, ids), wanted = relation.adjacency.cached(_sorted_pairs), pair_keys(src, dst)
        starts, stops = _search(keys, wanted), _search(keys, wanted + 1)
        owners, places = concat_ranges(starts, stops, "the edges found")
        columns = [*key_pairs(wanted.index_select(0, owners)), ids.index_select(0, places)]
        return tuple(column.to(g.idtype) for column in columns)
    ids = edges_between(relation.adjacency, src, dst)
    return int(ids) if _are_single(u, v) else ids.to(g.idtype)


def is_multigraph(g: Graph) -> bool:
    """Whether two edges of one type have the same source and the same destination."""
    return any(relation.adjacency.cached(_has_parallel_edges) for relation in g._relations)


def selected_edges(g: Graph, relation: Relation, edges: Any) -> Tensor:
    """A user's edge ids, or the ids for a tuple of sources and destinations, checked."""
    if not isinstance(edges, tuple):
        return rows_of(relation.edges, edges)
    if len(edges) != 2:
        raise DGLError(f"a tuple of edges must be (sources, destinations), not {len(edges)} items")
    adjacency = relation.adjacency
    is_all = all(map(_are_same_ids, edges, (adjacency.src, adjacency.dst)))
    if is_all and not adjacency.cached(_has_parallel_edges):  # as g.edges() gave them
        return torch.arange(adjacency.num_edges, dtype=torch.int32, device=adjacency.device)
    return edges_between(adjacency, *_pairs(g, relation, *edges))


def _are_same_ids(given: Any, ids: Tensor) -> bool:
    """Then they need no other check."""
    is_like = is_readable(given) and given.device == ids.device
    return is_like and given.dtype in (torch.int32, torch.int64) and given.equal(ids)


def edges_between(adjacency: Adjacency, src: Tensor, dst: Tensor) -> Tensor:
    """The lowest id of an edge from each checked source to its destination."""
    places, found = _first_matches(adjacency, src, dst)
    if not found.all():
        u, v = (int(ends[~found][0]) for ends in torch.broadcast_tensors(src, dst))
        raise DGLError(f"there is no edge from node {u} to node {v}")
    return adjacency.cached(_sorted_pairs)[1].index_select(0, places)


def _incident(g: Graph, end: End, nodes: Any, form: str, etype: EdgeType) -> Any:
    check_form(form)
    adjacency, _, src, dst = g._relation(etype)
    nodes = rows_of(g._nodes[src if end == "u" else dst], nodes)
    edges = Edges.at(adjacency, end, nodes)
    if form == "eid":
        return edges.ids.to(g.idtype)
    ends = edges.src.to(g.idtype), edges.dst.to(g.idtype)
    return ends if form == "uv" else (*ends, edges.ids.to(g.idtype))


def _pairs(g: Graph, relation: Relation, u: Any, v: Any) -> tuple[Tensor, Tensor]:
    """Checked sources and destinations. One node pairs with many."""
    src, dst = rows_of(g._nodes[relation.src], u), rows_of(g._nodes[relation.dst], v)
    if len(src) != len(dst) and 1 not in (len(src), len(dst)):
        raise DGLError(f"got {len(src)} sources but {len(dst)} destinations")
    return src, dst


def _first_matches(adjacency: Adjacency, src: Tensor, dst: Tensor) -> tuple[Tensor, Tensor]:
    """Each pair's position among the sorted pairs of the edges, and whether it is there."""
    keys, wanted = adjacency.cached(_sorted_pairs)[0], pair_keys(src, dst)
    places = _search(keys, wanted)
    return places, keys.index_select(0, places) == wanted


def _search(keys: Tensor, wanted: Tensor) -> Tensor:
    """``searchsorted``. Many searches go in order, so that each finds its path in the cache."""
    if len(wanted) < _MANY or not wanted.is_cpu:
        return torch.searchsorted(keys, wanted)
    ascending, order = wanted.sort()
    return torch.empty_like(order).index_copy_(0, order, torch.searchsorted(keys, ascending))


def _sorted_pairs(adjacency: Adjacency) -> tuple[Tensor, Tensor]:
    """The edges' sorted keys, with a sentinel at the end, and their ids."""
    keys, ids = pair_keys(adjacency.src, adjacency.dst).sort(stable=True)
    return torch.cat([keys, keys.new_full((1,), torch.iinfo(keys.dtype).max)]), ids.int()


def _has_parallel_edges(adjacency: Adjacency) -> bool:
    return len(pair_keys(adjacency.src, adjacency.dst).unique()) < adjacency.num_edges


def _are_single(u: Any, v: Any) -> bool:
    return isinstance(u, Integral) and isinstance(v, Integral)


def _one_node(node: Any) -> Tensor:
    ids = as_integers(node, "node ids")
    if len(ids) != 1:
        raise DGLError(f"expected one node, but got {len(ids)}")
    return ids
