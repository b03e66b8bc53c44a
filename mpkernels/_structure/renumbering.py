"""The same edges under other ids: compacted, as a block, or reordered. No result is a batch."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import Edges, renumber
from mpkernels._arguments import as_iterator, check_choice
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import G, Graph, checked_graph
from mpkernels._graphs.lazy import take_later
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import Relation, Table
from mpkernels._limits import check_room_for_ids
from mpkernels._structure.export import adj_external
from mpkernels._structure.extraction import (
    block_of,
    check_distinct,
    chosen_nodes,
    extract,
    no_ids,
    relabel_ends,
    renumber_by_type,
    take,
)
from mpkernels._structure.metis import checked_num_parts, metis_assignment
from mpkernels._structure.rewiring import only_relation, refuse_block, unbatched
from mpkernels._tracing import outside_inference


def compact_graphs(
    graphs: Graph | Iterable[Graph],
    always_preserve: Any = None,
    copy_ndata: bool = True,
    copy_edata: bool = True,
) -> Any:
    """Graphs over the same nodes, without the nodes that have no edge in any of them.

    One graph gives one graph, and several a list. The nodes ``always_preserve`` (by type, if there
    are several) stay and come first, and the rest follow in the order of first appearance. With
    ``copy_ndata``, the old ids are in ``ndata[NID]``.
    """
    if not isinstance(graphs, Iterable):
        return compact_graphs([graphs], always_preserve, copy_ndata, copy_edata)[0]
    graphs = list(
        map(checked_graph, as_iterator(graphs, "compact_graphs takes a graph or a list of graphs"))
    )
    if not graphs:
        return []
    first = chosen_nodes(graphs[0], {} if always_preserve is None else always_preserve)
    for position, g in enumerate(graphs):
        refuse_block(g, "compact_graphs")
        if _node_set(g) != _node_set(graphs[0]):
            raise DGLError(
                f"graph {position} has {_node_set(g)}, but graph 0 has {_node_set(graphs[0])}"
            )
    relations = [relation for g in graphs for relation in g._relations]
    nodes, edges = relabel_ends(graphs[0], first, relations, [_all(r.adjacency) for r in relations])
    remaining, idtype = iter(edges), graphs[0].idtype if copy_ndata else None

    def compacted(g: G) -> G:
        chosen = zip(g._nodes, nodes, strict=True)
        tables = [take(unbatched(table, copy_ndata), ids, idtype) for table, ids in chosen]
        relations = [
            r._replace(
                adjacency=next(remaining).between(len(nodes[r.src]), len(nodes[r.dst])),
                edges=unbatched(r.edges, copy_edata),
            )
            for r in g._relations
        ]
        return g._assemble(tables, relations, g.idtype)

    return list(map(compacted, graphs))


def _all(adjacency: Adjacency) -> Edges:
    ids = torch.arange(adjacency.num_edges, device=adjacency.device)
    return Edges(ids, adjacency.src, adjacency.dst)


def _node_set(g: Graph) -> str:
    counts = {table.name: table.rows.total for table in g._nodes}
    return f"the nodes {counts} with {g.idtype} ids on {g.device}"


def to_block(
    g: G, dst_nodes: Any = None, include_dst_in_src: bool = True, src_nodes: Any = None
) -> G:
    """The graph's edges as a block, with the old ids in the fields ``NID`` and ``EID``.

    The destinations are ``dst_nodes``, or else the nodes with in-edges, in id order. The sources
    are ``src_nodes``, or else the nodes with out-edges, in the order of first appearance. With
    ``include_dst_in_src`` they start with the destinations. Give nodes by type if there are
    several types. An edge type that ends at a type with no destinations loses its edges. Fields are
    gathered when they are first read.
    """
    refuse_block(g, "to_block")
    dst_ids = chosen_nodes(g, {} if dst_nodes is None else dst_nodes)
    if dst_nodes is None:
        for r in g._relations:
            dst_ids[r.dst] = torch.cat([dst_ids[r.dst], r.adjacency.dst]).unique()
    kept = [
        r if len(dst_ids[r.dst]) else r._replace(adjacency=r.adjacency.select(no_ids(g)))
        for r in g._relations
    ]
    leading = dst_ids if include_dst_in_src else chosen_nodes(g, {})
    src_ids = leading if src_nodes is None else chosen_nodes(g, src_nodes)
    if not all(ids[: len(first)].equal(first) for ids, first in zip(src_ids, leading, strict=True)):
        raise DGLError("with include_dst_in_src, src_nodes must start with the destinations")
    dst_ids, dst = _among(g, dst_ids, [(r.dst, r.adjacency.dst) for r in kept], "dst_nodes")
    ends = [(r.src, r.adjacency.src) for r in kept]
    if src_nodes is None:
        src_ids, src = renumber_by_type(g, leading, ends)
    else:
        src_ids, src = _among(g, src_ids, ends, "src_nodes")
    with outside_inference():
        relations = []
        for r, u, v in zip(kept, src, dst, strict=True):
            adjacency = Adjacency(u, v, len(src_ids[r.src]), len(dst_ids[r.dst]))
            edges = take_later(r.edges, _all(adjacency).ids, g.idtype)
            relations.append(Relation(adjacency, edges, r.src, r.dst))
        return block_of(g, src_ids, dst_ids, relations)


def _among(
    g: Graph, nodes: list[Tensor], ends: list[tuple[int, Tensor]], what: str
) -> tuple[list[Tensor], list[Tensor]]:
    """``renumber_by_type`` for a user's ``nodes``, which must be distinct and hold all ``ends``."""
    old_ids, new_ids = renumber_by_type(g, nodes, ends)
    for table, given, found in zip(g._nodes, nodes, old_ids, strict=True):
        check_distinct(table, given, found, what)
        if len(found) > len(given):
            absent = int(found[len(given)])
            raise DGLError(f"{what} must hold that end of every edge, but lacks node {absent}")
    return old_ids, new_ids


def reorder_graph(
    g: G,
    node_permute_algo: str | None = None,
    edge_permute_algo: str = "src",
    store_ids: bool = True,
    permute_config: Mapping[str, Any] | None = None,
) -> G:
    """A homogeneous graph with its nodes and edges in another order.

    By ``node_permute_algo``, nodes stay (``None``), or go by reverse Cuthill-McKee (``"rcmk"``), by
    which of ``permute_config["k"]`` parts METIS gives them (``"metis"``), or by
    ``permute_config["nodes_perm"]`` (``"custom"``). By ``edge_permute_algo``, edges go by their new
    ``"src"`` or ``"dst"``, or by ``permute_config["edges_perm"]`` (``"custom"``). A permutation
    lists old ids in their new order, and ``store_ids`` keeps it in ``NID`` or ``EID``.
    """
    relation = only_relation(g, "reorder_graph")
    check_choice("edge_permute_algo", edge_permute_algo, ("src", "dst", "custom"))
    if node_permute_algo is not None:
        check_choice("node_permute_algo", node_permute_algo, ("rcmk", "metis", "custom"))
    if not isinstance(permute_config, Mapping | None):
        raise DGLError(f"permute_config must be a dict, but got {shown(permute_config)}")
    check_room_for_ids(g.num_nodes(), "a new order of the nodes", g.device)
    nodes = _node_order(g, node_permute_algo, permute_config)
    if edge_permute_algo == "custom":
        order = _permutation(relation.edges, permute_config, "edges_perm")
        edges = Edges.by_id(relation.adjacency, order)
    else:
        edges = Edges.at(relation.adjacency, "u" if edge_permute_algo == "src" else "v", nodes)
    return extract(g, *relabel_ends(g, [nodes], [relation], [edges]), store_ids)


def _node_order(g: Graph, algorithm: str | None, config: Mapping[str, Any] | None) -> Tensor:
    table = g._node_table(None)
    if algorithm == "custom":
        return _permutation(table, config, "nodes_perm")
    if algorithm == "metis":
        if config is None or "k" not in config:
            raise DGLError("a 'metis' order of nodes needs permute_config['k']")
        count = checked_num_parts(config["k"], "permute_config['k']")
        return metis_assignment(g._adjacency, count).argsort(stable=True)
    if algorithm is None or not table.rows.total:
        return torch.arange(table.rows.total, device=g.device)

    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    return rows_of(table, reverse_cuthill_mckee(adj_external(g, scipy_fmt="csr")))


def _permutation(table: Table, config: Mapping[str, Any] | None, key: str) -> Tensor:
    if config is None or key not in config:
        raise DGLError(f"a 'custom' order of {table.kind}s needs permute_config[{key!r}]")
    ids = rows_of(table, config[key])
    if len(ids) != table.rows.total:
        raise DGLError(f"{key} must list all {table.rows.total} {table.kind}s, but has {len(ids)}")
    check_distinct(table, ids, renumber([ids], len(ids))[0], key)
    return ids
