"""Readouts: from the nodes or edges of a batch to one row for each member graph, and back.

Each node or edge sends a message to its member, so these run on the kernels of ``update_all``.
"""

import math

import torch
from torch import Tensor

from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import as_integer, at_least, check_choice
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph, checked_graph
from mpkernels._graphs.rows import describe
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Table
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._primitives.compute import REDUCERS, Operand, compute
from mpkernels._primitives.softmax import softmax
from mpkernels._tensors import check_dense


def readout_nodes(
    graph: Graph,
    feat: str,
    weight: str | None = None,
    *,
    op: str = "sum",
    ntype: str | None = None,
) -> Tensor:
    """For each member, ``op`` over the node field ``feat``, times the field ``weight`` if given.

    ``op`` is ``"sum"``, ``"mean"``, ``"max"`` or ``"min"``. A member with no nodes gets 0.
    """
    return _reduce(checked_graph(graph)._node_table(ntype), feat, weight, op)


def readout_edges(
    graph: Graph,
    feat: str,
    weight: str | None = None,
    *,
    op: str = "sum",
    etype: EdgeType = None,
) -> Tensor:
    """For each member, ``op`` over the edge field ``feat``, times the field ``weight`` if given.

    ``op`` is ``"sum"``, ``"mean"``, ``"max"`` or ``"min"``. A member with no edges gets 0.
    """
    return _reduce(checked_graph(graph)._relation(etype).edges, feat, weight, op)


def sum_nodes(
    graph: Graph, feat: str, weight: str | None = None, *, ntype: str | None = None
) -> Tensor:
    """Each member's sum of a node field, times the field ``weight`` if given."""
    return _reduce(checked_graph(graph)._node_table(ntype), feat, weight, "sum")


def sum_edges(
    graph: Graph, feat: str, weight: str | None = None, *, etype: EdgeType = None
) -> Tensor:
    """Each member's sum of an edge field, times the field ``weight`` if given."""
    return _reduce(checked_graph(graph)._relation(etype).edges, feat, weight, "sum")


def mean_nodes(
    graph: Graph, feat: str, weight: str | None = None, *, ntype: str | None = None
) -> Tensor:
    """Each member's mean of a node field, times the field ``weight`` if given."""
    return _reduce(checked_graph(graph)._node_table(ntype), feat, weight, "mean")


def mean_edges(
    graph: Graph, feat: str, weight: str | None = None, *, etype: EdgeType = None
) -> Tensor:
    """Each member's mean of an edge field, times the field ``weight`` if given."""
    return _reduce(checked_graph(graph)._relation(etype).edges, feat, weight, "mean")


def max_nodes(
    graph: Graph, feat: str, weight: str | None = None, *, ntype: str | None = None
) -> Tensor:
    """Each member's maximum of a node field, times the field ``weight`` if given."""
    return _reduce(checked_graph(graph)._node_table(ntype), feat, weight, "max")


def max_edges(
    graph: Graph, feat: str, weight: str | None = None, *, etype: EdgeType = None
) -> Tensor:
    """Each member's maximum of an edge field, times the field ``weight`` if given."""
    return _reduce(checked_graph(graph)._relation(etype).edges, feat, weight, "max")


def softmax_nodes(graph: Graph, feat: str, *, ntype: str | None = None) -> Tensor:
    """The softmax of a node field over each member's nodes."""
    return _softmax(checked_graph(graph)._node_table(ntype), feat)


def softmax_edges(graph: Graph, feat: str, *, etype: EdgeType = None) -> Tensor:
    """The softmax of an edge field over each member's edges."""
    return _softmax(checked_graph(graph)._relation(etype).edges, feat)


def broadcast_nodes(graph: Graph, graph_feat: Tensor, *, ntype: str | None = None) -> Tensor:
    """Each member's row of ``graph_feat``, repeated for each of its nodes."""
    return _broadcast(checked_graph(graph)._node_table(ntype), graph_feat)


def broadcast_edges(graph: Graph, graph_feat: Tensor, *, etype: EdgeType = None) -> Tensor:
    """Each member's row of ``graph_feat``, repeated for each of its edges."""
    return _broadcast(checked_graph(graph)._relation(etype).edges, graph_feat)


def topk_nodes(
    graph: Graph,
    feat: str,
    k: int,
    *,
    descending: bool = True,
    sortby: int | None = None,
    ntype: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each member's ``k`` top values of a node field, and their nodes' ids within the member.

    Each column is ranked on its own, or whole rows by the column ``sortby``. The top values are the
    largest, or without ``descending`` the smallest. Zeros pad a member that has too few.
    """
    return _topk(checked_graph(graph)._node_table(ntype), feat, k, descending, sortby)


def topk_edges(
    graph: Graph,
    feat: str,
    k: int,
    *,
    descending: bool = True,
    sortby: int | None = None,
    etype: EdgeType = None,
) -> tuple[Tensor, Tensor]:
    """Each member's ``k`` top values of an edge field, and their edges' ids within the member.

    Each column is ranked on its own, or whole rows by the column ``sortby``. The top values are the
    largest, or without ``descending`` the smallest. Zeros pad a member that has too few.
    """
    return _topk(checked_graph(graph)._relation(etype).edges, feat, k, descending, sortby)


def _reduce(table: Table, feat: str, weight: str | None, op: str) -> Tensor:
    check_choice("op", op, REDUCERS)
    segments = table.rows.adjacency
    values: Operand = ("e", table.read(feat), feat)
    if weight is None:
        return compute(segments, "copy", op, values)
    return compute(segments, "mul", op, values, ("e", table.read(weight), weight))


def _softmax(table: Table, feat: str) -> Tensor:
    return softmax(table.rows.adjacency, table.read(feat), feat)


def _broadcast(table: Table, values: Tensor) -> Tensor:
    members = table.rows.count
    check_dense(values, "graph_feat")
    if values.shape[:1] != (members,):
        if members != 1:
            raise DGLError(
                f"graph_feat needs {members} rows, one for each member, but is {describe(values)}"
            )
        values = values.unsqueeze(0)  # A single graph's row may lack the batch dimension.
    return compute(table.rows.adjacency, "copy", None, ("v", values, "graph_feat"))


def _topk(
    table: Table, feat: str, k: int, descending: bool, sortby: int | None
) -> tuple[Tensor, Tensor]:
    keys, k = _sort_keys(table.dense(feat), feat, sortby), at_least(0, k, "k")
    check_count(k, "the top values")
    count, width = table.rows.total + table.rows.count * k, math.prod(keys.shape[1:])
    check_room_for_ids(count * max(width, 1) + k, "the top values and their ids", keys.device)
    return table.derive(feat, count, lambda x: _top(x, keys, table.rows, k, bool(descending)))


def _top(
    values: Tensor, keys: Tensor, rows: Segments, k: int, descending: bool
) -> tuple[Tensor, Tensor]:
    # Sorting by key and then stably by member avoids padding each member to the largest's size.
    order = keys.argsort(dim=0, descending=descending, stable=True)
    order = order.gather(0, rows.owners[order].argsort(dim=0, stable=True))

    # Ranks beyond a member's last row point at one extra row of zeros.
    ranks = torch.arange(k, device=rows.device)
    starts, stops = rows.offsets[:-1, None], rows.offsets[1:, None]
    slots = (starts + ranks).where(starts + ranks < stops, rows.total)
    chosen = torch.cat([order, order.new_full((1, *order.shape[1:]), rows.total)])[slots]
    padded = torch.cat([values, values.new_zeros((1, *values.shape[1:]))])
    if keys.dim() == 1:
        top = padded[chosen]
    else:
        top = padded.gather(0, chosen.flatten(0, 1)).view(chosen.shape)
        starts, ranks = starts[..., None], ranks[:, None]
    return top, (chosen - starts).where(chosen < rows.total, ranks)


def _sort_keys(values: Tensor, feat: str, sortby: int | None) -> Tensor:
    if values.dim() > 2:
        raise DGLError(f"topk takes one or two dimensions, but {feat!r} is {describe(values)}")
    if sortby is None:
        return values.detach()
    columns = values.shape[1] if values.dim() == 2 else 0
    if not -columns <= (column := as_integer(sortby, "sortby")) < columns:
        raise DGLError(f"{feat!r} is {describe(values)}, so it has no column {sortby} to sort by")
    return values.detach().select(1, column)
