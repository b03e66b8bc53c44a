"""Softmax over each node's edges."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from mpkernels._adjacency.ids import ALL, checked_ids, is_all
from mpkernels._arguments import check_choice
from mpkernels._graphs.graph import checked_graph
from mpkernels._passing import all_types
from mpkernels._primitives.compute import adjacency_of
from mpkernels._primitives.softmax import softmax
from mpkernels._tracing import is_traced


def edge_softmax(graph: Any, logits: Any, eids: Any = ALL, norm_by: str = "dst") -> Any:
    """The softmax of ``logits`` over the edges that share a destination, or a source.

    Each column is normalised on its own. A node whose scores are all ``-inf`` gets zeros.

    Args:
        logits: A row for each edge. On a heterogeneous graph, it and the result are dictionaries
            by edge type.
        eids: The only edges that take part. ``logits`` then has a row for each of these.
        norm_by: The end that the edges share, ``"dst"`` or ``"src"``.
    """
    check_choice("norm_by", norm_by, ("dst", "src"))
    if not isinstance(logits, Tensor) and isinstance(logits, Mapping):  # the cheap test first
        return all_types.edge_softmax(checked_graph(graph), logits, eids, norm_by)
    adjacency = adjacency_of(graph)
    if not is_all(eids):
        chosen = checked_ids(eids, adjacency.num_edges, "eids")[0].to(adjacency.device)
        adjacency = adjacency.select(chosen)
    if norm_by == "src":
        if not is_traced():
            adjacency.csr("u")  # Built here, it stays with the graph.
        adjacency = adjacency.reversed()
    return softmax(adjacency, logits, "logits")
