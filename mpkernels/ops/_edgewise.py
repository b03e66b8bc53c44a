"""The ops from nodes to edges that stand at the top level, where they take an edge type."""

from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._primitives.compute import Operand, compute


def copy_u(g: DGLGraph, x_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[u]``: the row of its source."""
    return _on_edges(g, etype, "copy", ("u", x_node, "x_node"))


def copy_v(g: DGLGraph, x_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[v]``: the row of its destination."""
    return _on_edges(g, etype, "copy", ("v", x_node, "x_node"))


def u_add_v(g: DGLGraph, x_node: Tensor, y_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[u] + y_node[v]``."""
    return _on_edges(g, etype, "add", ("u", x_node, "x_node"), ("v", y_node, "y_node"))


def u_sub_v(g: DGLGraph, x_node: Tensor, y_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[u] - y_node[v]``."""
    return _on_edges(g, etype, "sub", ("u", x_node, "x_node"), ("v", y_node, "y_node"))


def u_mul_v(g: DGLGraph, x_node: Tensor, y_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[u] * y_node[v]``."""
    return _on_edges(g, etype, "mul", ("u", x_node, "x_node"), ("v", y_node, "y_node"))


def u_div_v(g: DGLGraph, x_node: Tensor, y_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[u] / y_node[v]``."""
    return _on_edges(g, etype, "div", ("u", x_node, "x_node"), ("v", y_node, "y_node"))


def u_dot_v(g: DGLGraph, x_node: Tensor, y_node: Tensor, etype: EdgeType = None) -> Tensor:
    """For each edge, ``x_node[u] · y_node[v]``."""
    return _on_edges(g, etype, "dot", ("u", x_node, "x_node"), ("v", y_node, "y_node"))


def _on_edges(g: DGLGraph, etype: EdgeType, op: str, *operands: Operand) -> Tensor:
    return compute(checked_graph(g)._relation(etype).adjacency, op, None, *operands)
