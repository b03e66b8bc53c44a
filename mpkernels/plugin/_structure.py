"""The structure of DGL's graphs, in our form.

It is cached on an ``index``, the structure object of a DGL graph. DGL never changes one: a
mutation makes a new index, which starts with an empty cache. Pickles leave the cache out.
"""

from collections.abc import Callable
from typing import Any

import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments
from mpkernels._conversion.real_dgl import edges_of
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.storage import Table
from mpkernels._structure.rewiring import new_relation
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


def graph_of(index: Any) -> Graph:
    """A graph of all the relations, with no fields. Its types are named by their ids."""
    if "mpkernels" not in index._cache:
        counts = map(index.num_nodes, range(index.number_of_ntypes()))
        relations = []
        for etype in range(index.number_of_etypes()):
            src, dst = index.metagraph.find_edge(etype)
            adjacency = relation_of(index, etype)._adjacency
            relations.append(new_relation(str(etype), adjacency, src, dst, {}))
        device = relations[0].adjacency.device
        nodes = [Table("node", str(i), Segments([n], device), {}) for i, n in enumerate(counts)]
        index._cache["mpkernels"] = Graph._assemble(nodes, relations, torch.int64)
    return index._cache["mpkernels"]


def _adjacency(index: Any, etype: int) -> Adjacency:
    (src, dst), types = edges_of(index, etype), index.metagraph.find_edge(etype)
    src, num_src = checked_ids(src, index.num_nodes(types[0]), "source ids")
    dst, num_dst = checked_ids(dst, index.num_nodes(types[1]), "destination ids")
    return Adjacency(src, dst, num_src, num_dst)
