"""Message passing frontier by frontier, in the order of a traversal."""

from collections.abc import Iterable
from typing import Any

from mpkernels._graphs.graph import Graph, checked_graph
from mpkernels._passing import partial
from mpkernels._structure.traversal import (
    bfs_nodes_generator,
    dfs_labeled_edges_generator,
    topological_nodes_generator,
)

_UNSET = "default"  # as in DGL's signatures


def prop_nodes(
    graph: Graph,
    nodes_generator: Iterable[Any],
    message_func: Any = _UNSET,
    reduce_func: Any = _UNSET,
    apply_node_func: Any = _UNSET,
) -> None:
    """The method ``prop_nodes``, as a function. Only ``apply_node_func`` may be left out."""
    partial.prop_nodes(
        checked_graph(graph), nodes_generator, message_func, reduce_func, _optional(apply_node_func)
    )


def prop_edges(
    graph: Graph,
    edges_generator: Iterable[Any],
    message_func: Any = _UNSET,
    reduce_func: Any = _UNSET,
    apply_node_func: Any = _UNSET,
) -> None:
    """The method ``prop_edges``, as a function. Only ``apply_node_func`` may be left out."""
    partial.prop_edges(
        checked_graph(graph), edges_generator, message_func, reduce_func, _optional(apply_node_func)
    )


def prop_nodes_topo(
    graph: Graph,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    apply_node_func: Any = None,
) -> None:
    """``pull``, with its functions, for each frontier of ``topological_nodes_generator``."""
    frontiers = topological_nodes_generator(graph, reverse)
    partial.prop_nodes(graph, frontiers, message_func, reduce_func, apply_node_func)


def prop_nodes_bfs(
    graph: Graph,
    source: Any,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    apply_node_func: Any = None,
) -> None:
    """``pull``, with its functions, for each frontier of ``bfs_nodes_generator``."""
    frontiers = bfs_nodes_generator(graph, source, reverse)
    partial.prop_nodes(graph, frontiers, message_func, reduce_func, apply_node_func)


def prop_edges_dfs(
    graph: Graph,
    source: Any,
    message_func: Any,
    reduce_func: Any,
    reverse: bool = False,
    has_reverse_edge: bool = False,
    has_nontree_edge: bool = False,
    apply_node_func: Any = None,
) -> None:
    """``send_and_recv`` along each frontier of ``dfs_labeled_edges_generator``."""
    frontiers = dfs_labeled_edges_generator(
        graph, source, reverse, has_reverse_edge, has_nontree_edge, return_labels=False
    )
    partial.prop_edges(graph, frontiers, message_func, reduce_func, apply_node_func)


def _optional(func: Any) -> Any:
    return None if isinstance(func, str) and func == _UNSET else func
