"""A graph as other libraries hold it: tensors, sparse matrices and NetworkX."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._arguments import as_names, check_choice, checked_name
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph, checked_graph, resolve_device
from mpkernels._graphs.queries import endpoints
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.slicing import merged_adjacency
from mpkernels._graphs.storage import Table, missing
from mpkernels._limits import check_room
from mpkernels._structure.tags import csr_by_tag


def adj_tensors(g: Graph, fmt: str, etype: EdgeType = None) -> tuple[Tensor, ...]:
    """``(src, dst)`` for ``"coo"``; ``(offsets, indices, edge_ids)`` for ``"csr"`` and ``"csc"``.

    CSR has a row for each source, and CSC for each destination. A row is in edge-id order,
    unless the graph is sorted by tag.
    """
    check_choice("fmt", fmt, ("coo", "csr", "csc"))
    adjacency, edges, _, _ = g._relation(etype)
    if fmt == "coo":
        return endpoints(adjacency, g.idtype)
    csr = csr_by_tag(adjacency, edges, "u" if fmt == "csr" else "v")
    return tuple(ids.to(g.idtype, copy=True) for ids in csr)


def adj_external(
    g: Graph,
    transpose: bool = False,
    ctx: torch.device | str = "cpu",
    scipy_fmt: str | None = None,
    etype: EdgeType = None,
) -> Any:
    """The adjacency matrix, with a 1 for each edge and a row for each source.

    It is a sparse COO tensor on the device ``ctx``, or a SciPy matrix if ``scipy_fmt`` is
    ``"coo"`` or ``"csr"``. With ``transpose``, rows are destinations. Parallel edges stay
    separate entries.
    """
    adjacency, edges, _, _ = g._relation(etype)
    rows, columns = (adjacency.dst, adjacency.src) if transpose else (adjacency.src, adjacency.dst)
    shape = (adjacency.num_src, adjacency.num_dst)[:: -1 if transpose else 1]
    if scipy_fmt is None:
        ctx = resolve_device(ctx)
        indices = torch.stack([rows, columns]).to(ctx, torch.int64)
        ones = torch.ones(adjacency.num_edges, dtype=torch.float32, device=ctx)
        return torch.sparse_coo_tensor(indices, ones, shape, device=ctx, check_invariants=False)

    import scipy.sparse  # slow to import, and few programs need it

    check_choice("scipy_fmt", scipy_fmt, ("coo", "csr"))
    data = torch.ones(adjacency.num_edges, dtype=g.idtype, device="cpu").numpy()
    if scipy_fmt == "coo":
        coordinates = rows.cpu().numpy(), columns.cpu().numpy()
        return scipy.sparse.coo_matrix((data, coordinates), shape, copy=True)
    offsets, neighbours, _ = csr_by_tag(adjacency, edges, "v" if transpose else "u")
    arrays = data, neighbours.cpu().numpy(), offsets.cpu().numpy()
    return scipy.sparse.csr_matrix(arrays, shape, copy=True)


def inc(g: Graph, typestr: str, ctx: torch.device | str = "cpu", etype: EdgeType = None) -> Tensor:
    """The incidence matrix: a sparse COO tensor on the device ``ctx``, with a column for each edge.

    For ``"in"`` the column has a 1 at the edge's destination, and for ``"out"`` at its source. For
    ``"both"`` it has -1 at the source and 1 at the destination, and nothing for a self-loop.
    """
    check_choice("typestr", typestr, ("in", "out", "both"))
    relation, ctx = g._relation(etype), resolve_device(ctx)
    adjacency = relation.adjacency
    src, dst = adjacency.src.to(ctx, torch.int64), adjacency.dst.to(ctx, torch.int64)
    edges = torch.arange(adjacency.num_edges, device=ctx)
    values = torch.ones(adjacency.num_edges, dtype=torch.float32, device=ctx)
    nodes = src if typestr == "out" else dst
    if typestr == "both":
        if relation.src != relation.dst:
            raise DGLError("the incidence matrix 'both' needs edges within one node type")
        edges = edges[src != dst]
        nodes, ones = torch.cat([src[edges], dst[edges]]), values[edges]
        edges, values = edges.repeat(2), torch.cat([-ones, ones])
    shape = adjacency.count("u" if typestr == "out" else "v"), adjacency.num_edges
    indices = torch.stack([nodes, edges])
    return torch.sparse_coo_tensor(indices, values, shape, device=ctx, check_invariants=False)


def to_networkx(
    g: Graph,
    node_attrs: Sequence[str] | None = None,
    edge_attrs: Sequence[str] | None = None,
    ntype_attr: str = "ntype",
    etype_attr: str = "etype",
    eid_attr: str = "id",
) -> Any:
    """The graph as a ``networkx.MultiDiGraph``, with the named fields as attributes.

    Each edge has its id in ``eid_attr``. Several types are numbered as by ``to_homogeneous``, and
    named in ``ntype_attr`` and ``etype_attr``. A type may then lack a field.
    """
    import networkx  # not a dependency

    is_heterogeneous, places = not checked_graph(g).is_homogeneous, range(len(g._nodes))
    dicts = 4 * (g.num_nodes() + g.num_edges())  # a record, its copy, and those that link it
    check_room(dicts * sys.getsizeof({"id": 0}), "a NetworkX graph")
    ntype_attr, etype_attr, eid_attr = map(checked_name, (ntype_attr, etype_attr, eid_attr))
    node_marks = [{ntype_attr: name} if is_heterogeneous else {} for name in g.ntypes]
    edge_marks = [{etype_attr: etype} if is_heterogeneous else {} for etype in g.canonical_etypes]
    nodes = _records(g._nodes, node_marks, as_names(node_attrs, "node_attrs"))
    tables = [relation.edges for relation in g._relations]
    edges = _records(tables, edge_marks, as_names(edge_attrs, "edge_attrs"))
    adjacency = merged_adjacency(g, g._relations, places, places)
    src, dst = adjacency.src.tolist(), adjacency.dst.tolist()
    result = networkx.MultiDiGraph()
    result.add_nodes_from(enumerate(nodes))
    result.add_edges_from((src[i], dst[i], {eid_attr: i} | data) for i, data in enumerate(edges))
    return result


def _records(
    tables: Sequence[Table], marks: Sequence[dict[str, Any]], names: Sequence[str]
) -> list[dict[str, Any]]:
    """For each row, its table's mark and its values of the named fields."""
    present = {name: None for table in tables for name in table.fields}
    if lacking := [name for name in names if name not in present]:
        raise missing(f"{tables[0].kind} field", lacking[0], present)
    records = []
    for table, mark in zip(tables, marks, strict=True):
        columns = {
            name: table.derive(name, table.rows.total, lambda field: field.clone().unbind())
            for name in names
            if name in table.fields
        }
        records += [
            mark | {name: rows[i] for name, rows in columns.items()}
            for i in range(table.rows.total)
        ]
    return records
