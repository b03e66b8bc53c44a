"""Our adjacencies of DGL's graphs.

They are kept on an ``index``, the structure object of a DGL graph. DGL never changes one: a
mutation makes a new index, which starts with nothing cached. Pickles leave the cache out.
"""

from collections.abc import Callable
from typing import Any

import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._backends.contraction import End
from mpkernels._conversion.real_dgl import edges_of
from mpkernels._limits import check_count
from mpkernels._tracing import build_for_cache


class Relation:
    """One edge type, in the form that our ops take for a graph."""

    __slots__ = ("_adjacency",)

    _adjacency: Adjacency  # unset until a kernel needs it


def _cached(index: Any, etype: int) -> Relation:
    return index._cache.setdefault(("mpkernels", etype), Relation())


def one_relation(original: Callable[[Any, int], Any], index: Any, etype: int) -> Any:
    """DGL slices a fresh index out of the graph for each ``update_all``. It shares the cache."""
    part = original(index, etype)
    part._cache["mpkernels", 0] = _cached(index, int(etype))
    return part


def relation_of(index: Any, etype: int = 0) -> Relation:
    relation = _cached(index, etype)
    if not hasattr(relation, "_adjacency"):
        relation._adjacency = build_for_cache(_adjacency, index, etype)
    return relation


def end_types(index: Any, etype: int) -> dict[str, int]:
    src, dst = index.metagraph.find_edge(etype)
    return {"u": src, "v": dst}


def joined(index: Any, etypes: tuple[int, ...], end: End) -> Adjacency:
    """The edges of relations that share a node type at ``end``, as loops on the node there."""
    key = "mpkernels", etypes, end
    if key not in index._cache:
        parts = [relation_of(index, etype)._adjacency for etype in etypes]
        index._cache[key] = build_for_cache(_loops, parts, end)
    return index._cache[key]


def _adjacency(index: Any, etype: int) -> Adjacency:
    (src, dst), types = edges_of(index, etype), end_types(index, etype)
    src, num_src = checked_ids(src, index.num_nodes(types["u"]), "source ids")
    dst, num_dst = checked_ids(dst, index.num_nodes(types["v"]), "destination ids")
    return Adjacency(src, dst, num_src, num_dst)


def _loops(parts: list[Adjacency], end: End) -> Adjacency:
    check_count(sum(part.num_edges for part in parts), "edges")
    nodes = torch.cat([part.src if end == "u" else part.dst for part in parts])
    return Adjacency(nodes, nodes, parts[0].count(end), parts[0].count(end))
