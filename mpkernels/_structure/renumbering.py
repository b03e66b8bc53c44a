"""The same edges under other ids: compacted, as a block, or reordered. No result is a batch."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.selection import Edges, Numbering
from mpkernels._arguments import as_iterator, check_choice
from mpkernels._backends.contraction import End
from mpkernels._backends.cpu.sampling import Renumbering
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import G, Graph, checked_graph
from mpkernels._graphs.lazy import take_later
from mpkernels._graphs.queries import rows_of
from mpkernels._graphs.storage import Relation, Table
from mpkernels._limits import check_room
from mpkernels._structure.export import adj_external
from mpkernels._structure.metis import checked_num_parts, metis_assignment
from mpkernels._structure.pieces import (
    as_they_appear,
    chosen_nodes,
    distinct,
    no_ids,
    piece,
    take,
)
from mpkernels._structure.rewiring import only_relation, refuse_block, unbatched
from mpkernels._tracing import build_for_cache, outside_inference, unwrapped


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
    ends = [
        [ids] for ids in chosen_nodes(graphs[0], {} if always_preserve is None else always_preserve)
    ]
    for position, g in enumerate(graphs):
        refuse_block(g, "compact_graphs")
        if _node_set(g) != _node_set(graphs[0]):
            raise DGLError(
                f"graph {position} has {_node_set(g)}, but graph 0 has {_node_set(graphs[0])}"
            )
        for relation in g._relations:
            ends[relation.src].append(relation.adjacency.src)
            ends[relation.dst].append(relation.adjacency.dst)
    nodes = list(map(as_they_appear, graphs[0]._nodes, ends))
    return [_compacted(g, nodes, copy_ndata, copy_edata) for g in graphs]


def _all(adjacency: Adjacency) -> Edges:
    ids = torch.arange(adjacency.num_edges, device=adjacency.device)
    return Edges(ids, adjacency.src, adjacency.dst)


def _node_set(g: Graph) -> str:
    counts = {table.name: table.rows.total for table in g._nodes}
    return f"the nodes {counts} with {g.idtype} ids on {g.device}"


def _compacted(g: G, nodes: list[Numbering], copy_ndata: bool, copy_edata: bool) -> G:
    tables = [
        take(unbatched(table, copy_ndata), kept.ids, g.idtype if copy_ndata else None)
        for table, kept in zip(g._nodes, nodes, strict=True)
    ]
    relations = [
        r._replace(
            adjacency=_all(r.adjacency).renumbered(nodes[r.src], nodes[r.dst]),
            edges=unbatched(r.edges, copy_edata),
        )
        for r in g._relations
    ]
    return g._assemble(tables, relations, g.idtype)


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
    dst_ids = _destinations(g, dst_nodes)
    kept = [
        r.adjacency if len(dst_ids[r.dst]) else r.adjacency.select(no_ids(g)) for r in g._relations
    ]
    leading = dst_ids if include_dst_in_src else [no_ids(g)] * len(dst_ids)
    src_ids = leading if src_nodes is None else chosen_nodes(g, src_nodes)
    if not all(ids[: len(first)].equal(first) for ids, first in zip(src_ids, leading, strict=True)):
        raise DGLError("with include_dst_in_src, src_nodes must start with the destinations")
    dst_ids, dst = build_for_cache(_numbered, g, "v", kept, dst_ids, True)
    src_ids, src = build_for_cache(_numbered, g, "u", kept, src_ids, src_nodes is not None)
    with outside_inference():
        relations = []
        for r, u, v in zip(g._relations, src, dst, strict=True):
            adjacency = Adjacency(u, v, len(src_ids[r.src]), len(dst_ids[r.dst]))
            edges = take_later(r.edges, _all(adjacency).ids, g.idtype)
            relations.append(r._replace(adjacency=adjacency, edges=edges))
        return block_of(g, src_ids, dst_ids, relations)


def block_of(
    g: G, sources: list[Tensor], destinations: list[Tensor], relations: list[Relation]
) -> G:
    """A block among some nodes of each type. The relations name node types as ``g`` does."""
    tables = _side(g, "u", sources) + _side(g, "v", destinations)
    return g._assemble(tables, [r._replace(dst=len(sources) + r.dst) for r in relations], g.idtype)


def _side(g: Graph, end: End, nodes: list[Tensor]) -> list[Table]:
    tables = [take_later(t, ids, g.idtype) for t, ids in zip(g._nodes, nodes, strict=True)]
    for table in tables:
        table.end = end
    return tables


def _destinations(g: Graph, dst_nodes: Any) -> list[Tensor]:
    ids = chosen_nodes(g, {} if dst_nodes is None else dst_nodes)
    if dst_nodes is None:
        for relation in g._relations:
            ids[relation.dst] = torch.cat([ids[relation.dst], relation.adjacency.dst]).unique()
    return ids


def _numbered(
    g: Graph, end: End, kept: list[Adjacency], first: list[Tensor], is_complete: bool
) -> tuple[list[Tensor], list[Tensor]]:
    """One side of a block: the old ids of each type's nodes, and that end of each relation's edges.

    It starts with the nodes ``first``. Numbering is sequential, so it runs on the host.
    """
    what, first = "src_nodes" if end == "u" else "dst_nodes", list(map(unwrapped, first))
    types = [relation.src if end == "u" else relation.dst for relation in g._relations]
    ends = [(adjacency.src if end == "u" else adjacency.dst).cpu() for adjacency in kept]
    numberings = start_numberings(g, first, types, list(map(len, ends)))
    for numbering, ids in zip(numberings, first, strict=True):
        if (repeated := numbering.append(ids.cpu())) is not None:
            raise DGLError(f"{what} must not repeat, but node {repeated} does")
    ends = [numberings[t].number(ids).to(g.device) for t, ids in zip(types, ends, strict=True)]
    nodes = [numbering.old_ids().to(g.device) for numbering in numberings]
    for found, given in zip(nodes, first, strict=True):
        if is_complete and len(found) > len(given):
            absent = int(found[len(given)])
            raise DGLError(f"{what} must hold that end of every edge, but lacks node {absent}")
    return nodes, ends


def start_numberings(
    g: Graph, first: list[Tensor], types: list[int], counts: list[int]
) -> list[Renumbering]:
    """One for each node type, with room for ``first``, and for ``counts`` more of ``types``."""
    more = [0] * len(first)
    for place, count in zip(types, counts, strict=True):
        more[place] += count
    return [
        Renumbering(table.rows.total, len(ids) + min(count, table.rows.total))
        for table, ids, count in zip(g._nodes, first, more, strict=True)
    ]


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
    check_room(64 * g.num_nodes(), "a new order of the nodes", g.device)
    nodes = _node_order(g, node_permute_algo, permute_config)
    if edge_permute_algo == "custom":
        order = _permutation(relation.edges, permute_config, "edges_perm")
        edges = Edges.by_id(relation.adjacency, order.ids)
    else:
        end: End = "u" if edge_permute_algo == "src" else "v"
        edges = Edges.at(relation.adjacency, end, nodes.ids)
    return piece(g, [nodes], [edges], store_ids)


def _node_order(g: Graph, algorithm: str | None, config: Mapping[str, Any] | None) -> Numbering:
    table = g._node_table(None)
    if algorithm == "custom":
        return _permutation(table, config, "nodes_perm")
    if algorithm == "metis":
        if config is None or "k" not in config:
            raise DGLError("a 'metis' order of nodes needs permute_config['k']")
        parts = metis_assignment(
            g._adjacency, checked_num_parts(config["k"], "permute_config['k']")
        )
        return Numbering(parts.argsort(stable=True), table.rows.total)
    if algorithm is None or not table.rows.total:
        return Numbering(torch.arange(table.rows.total, device=g.device), table.rows.total)

    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    order = reverse_cuthill_mckee(adj_external(g, scipy_fmt="csr"))
    return Numbering(rows_of(table, order), table.rows.total)


def _permutation(table: Table, config: Mapping[str, Any] | None, key: str) -> Numbering:
    if config is None or key not in config:
        raise DGLError(f"a 'custom' order of {table.kind}s needs permute_config[{key!r}]")
    ids = rows_of(table, config[key])
    if len(ids) != table.rows.total:
        raise DGLError(f"{key} must list all {table.rows.total} {table.kind}s, but has {len(ids)}")
    return distinct(table, ids, key)
