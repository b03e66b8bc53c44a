"""Graph to graph. Each gives a new graph, and leaves its argument alone."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import check_count
from mpkernels._adjacency.partition import Partition
from mpkernels._errors import DGLError
from mpkernels._graphs.queries import key_pairs, pair_keys
from mpkernels._graphs.storage import Fields, Relation, Table
from mpkernels.ops._messages import REDUCERS, compute

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph, EdgeType


def add_self_loop(
    g: DGLGraph,
    edge_feat_names: Sequence[str] | None = None,
    fill_data: float | str | None = 1.0,
    etype: EdgeType = None,
) -> DGLGraph:
    """The graph with one more edge from each node to itself, after the others. It is no batch.

    In the fields ``edge_feat_names`` (all by default) the new edges get ``fill_data``: a number,
    or the ``"sum"``, ``"mean"``, ``"max"`` or ``"min"`` over the node's in-edges. In the other
    fields they get zeros.
    """
    if not isinstance(fill_data, Real) and fill_data not in (*REDUCERS, None):
        raise DGLError(f"fill_data must be a number or one of {REDUCERS}, but got {fill_data!r}")
    relation = g._relation(etype)
    adjacency, edges, count = relation.adjacency, relation.edges, relation.adjacency.num_dst
    check_count(adjacency.num_edges + count, "edges")
    named = edges.fields if edge_feat_names is None else edge_feat_names
    filled = {name: edges.read(name) for name in named}

    def loop_rows(name: str, value: Tensor) -> Tensor:
        fill = fill_data if name in filled else None
        if not isinstance(fill, str):
            return value.new_full((count, *value.shape[1:]), fill or 0)
        rows = compute(adjacency, "copy", fill, ("e", value, name))
        if rows.dtype != value.dtype:
            raise DGLError(
                f"edge field {name!r} is {value.dtype}, but its {fill} is {rows.dtype}: "
                "convert it first, or leave it out of edge_feat_names"
            )
        return rows

    fields = {name: torch.cat([x, loop_rows(name, x)]) for name, x in edges.fields.items()}
    with torch.inference_mode(False):
        loops = torch.arange(count, dtype=torch.int32, device=g.device)
        src, dst = torch.cat([adjacency.src, loops]), torch.cat([adjacency.dst, loops])
    looped = _rewired(relation, Adjacency(src, dst, count, count), fields)
    return g._with([_unbatched(table, True) for table in g._nodes], [looped])


def remove_self_loop(g: DGLGraph, etype: EdgeType = None) -> DGLGraph:
    """The graph without the edges from a node to itself. A batch stays a batch."""
    adjacency, edges, src, dst = g._relation(etype)
    kept = (adjacency.src != adjacency.dst).nonzero().squeeze(1)
    rows = Partition(torch.searchsorted(kept, edges.rows.offsets).diff().tolist(), g.device)
    fields = {name: value.index_select(0, kept) for name, value in edges.fields.items()}
    relation = Relation(adjacency.select(kept), edges.like(rows, fields), src, dst)
    return g._with([table.copy() for table in g._nodes], [relation])


def reverse(
    g: DGLGraph,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    *,
    share_ndata: bool | None = None,
    share_edata: bool | None = None,
) -> DGLGraph:
    """The graph with every edge turned round, under the same id. It is no batch.

    ``share_ndata`` and ``share_edata`` are old names for ``copy_ndata`` and ``copy_edata``.
    """
    copy_ndata = copy_ndata if share_ndata is None else share_ndata
    copy_edata = copy_edata if share_edata is None else share_edata
    relations = [
        Relation(adjacency.reversed(), _unbatched(edges, copy_edata), dst, src)
        for adjacency, edges, src, dst in g._relations
    ]
    return g._with([_unbatched(table, copy_ndata) for table in g._nodes], relations)


def to_bidirected(g: DGLGraph, copy_ndata: bool = False, readonly: bool | None = None) -> DGLGraph:
    """The graph with exactly one edge each way between any nodes that were joined.

    Edges are sorted by source and destination, and have no fields. It is no batch.
    """
    if readonly is not None:
        warnings.warn("readonly has no effect", DeprecationWarning, stacklevel=2)
    relation = g._relation(None)
    old = relation.adjacency
    with torch.inference_mode(False):
        keys = torch.cat([pair_keys(old.src, old.dst), pair_keys(old.dst, old.src)]).unique()
        check_count(len(keys), "edges")
        adjacency = Adjacency(*key_pairs(keys), old.num_src, old.num_dst)
    nodes = [_unbatched(table, copy_ndata) for table in g._nodes]
    return g._with(nodes, [_rewired(relation, adjacency, {})])


def _rewired(relation: Relation, adjacency: Adjacency, fields: Fields) -> Relation:
    rows = Partition([adjacency.num_edges], adjacency.device)
    return relation._replace(adjacency=adjacency, edges=relation.edges.like(rows, fields))


def _unbatched(table: Table, keep_fields: bool) -> Table:
    rows = Partition([table.rows.total], table.rows.device)
    return table.like(rows, dict(table.fields) if keep_fields else {})
