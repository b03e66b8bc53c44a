"""Self-loops and reversal. Each gives a new graph, and leaves its argument alone."""

from collections.abc import Sequence
from numbers import Real

from torch import Tensor

from mpkernels._arguments import as_names
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import G, Graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Relation, Table
from mpkernels._primitives.compute import REDUCERS, compute
from mpkernels._structure.mutation import remove_edges
from mpkernels._structure.rewiring import (
    joined,
    refuse_block,
    rewired,
    self_loops,
    single_graph,
    square_relation,
    unbatched,
    unbatched_relation,
)


def add_self_loop(
    g: G,
    edge_feat_names: Sequence[str] | None = None,
    fill_data: float | str | None = 1.0,
    etype: EdgeType = None,
) -> G:
    """The graph with one more edge from each node to itself, after the others. It is not a batch.

    In the fields ``edge_feat_names`` (all by default) the new edges get ``fill_data``: a number,
    or the ``"sum"``, ``"mean"``, ``"max"`` or ``"min"`` over the node's in-edges. In the other
    fields they get what the initializer gives, which is zeros by default.
    """
    relation = square_relation(g, etype, "add_self_loop")
    looped = with_self_loops(g, relation, edge_feat_names, fill_data)
    return single_graph(
        g, [looped if other is relation else unbatched_relation(other) for other in g._relations]
    )


def with_self_loops(
    g: Graph, relation: Relation, names: Sequence[str] | None, fill_data: float | str | None
) -> Relation:
    if not (
        fill_data in REDUCERS if isinstance(fill_data, str) else isinstance(fill_data, Real | None)
    ):
        raise DGLError(
            f"fill_data must be a number or one of {REDUCERS}, but got {shown(fill_data)}"
        )
    adjacency, edges, count = relation.adjacency, relation.edges, relation.adjacency.num_dst
    named = edges.fields if names is None else as_names(names, "edge_feat_names")
    filled = {name: edges.read(name) for name in named}

    def loop_rows(name: str) -> Tensor:
        value = edges.intact(name)
        if name not in filled or fill_data is None:
            return edges.initial_rows(name, value, adjacency.num_edges, count)
        if not isinstance(fill_data, str):
            return _constant(edges, name, fill_data).expand(count, *value.shape[1:])
        rows = compute(adjacency, "copy", fill_data, ("e", value, name))
        if rows.dtype != value.dtype:
            raise DGLError(
                f"edge field {name!r} is {value.dtype}, but its {fill_data} is {rows.dtype}: "
                "convert it first, or leave it out of edge_feat_names"
            )
        return rows

    with_loops = joined(adjacency, self_loops(g._nodes[relation.dst]))
    fields = {name: edges.extended(name, x, loop_rows(name)) for name, x in edges.fields.items()}
    return rewired(relation, with_loops, fields)


def _constant(table: Table, name: str, number: float) -> Tensor:
    field = table.dense(name)
    try:
        return field.new_full((), number)
    except (RuntimeError, OverflowError, TypeError):
        raise DGLError(
            f"{table.label(name)} is {field.dtype}, which cannot hold {shown(number)}"
        ) from None


def remove_self_loop(g: G, etype: EdgeType = None) -> G:
    """The graph without the edges from a node to itself. A batch stays a batch."""
    return remove_edges(g, self_loop_ids(square_relation(g, etype, "remove_self_loop")), etype)


def self_loop_ids(relation: Relation) -> Tensor:
    return (relation.adjacency.src == relation.adjacency.dst).nonzero().squeeze(1)


def reverse(
    g: G,
    copy_ndata: bool = True,
    copy_edata: bool = False,
    *,
    share_ndata: bool | None = None,
    share_edata: bool | None = None,
) -> G:
    """The graph with every edge reversed, under the same id. It is not a batch.

    ``share_ndata`` and ``share_edata`` are old names for ``copy_ndata`` and ``copy_edata``.
    """
    refuse_block(g, "reverse")
    copy_ndata = copy_ndata if share_ndata is None else share_ndata
    copy_edata = copy_edata if share_edata is None else share_edata
    relations = [
        Relation(adjacency.reversed(), unbatched(edges, copy_edata), dst, src)
        for adjacency, edges, src, dst in g._relations
    ]
    return single_graph(g, relations, copy_ndata)
