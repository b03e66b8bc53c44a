"""Graphs from SciPy matrices and from NetworkX graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import FORMATS, Formats
from mpkernels._arguments import as_names, checked_name
from mpkernels._conversion.construct import by_edge_id, graph
from mpkernels._conversion.heterograph import bipartite
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Device
from mpkernels._graphs.storage import Fields
from mpkernels._limits import check_room
from mpkernels._tensors import check_values


def from_scipy(
    sp_mat: Any,
    eweight_name: str | None = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
) -> DGLGraph:
    """A graph with an edge from row to column for each stored entry of a square sparse matrix.

    The edges are those of ``sp_mat.tocoo()``, in its order, so repeated entries and stored zeros
    count. The entries' values become the edge field ``eweight_name``, if that is given.
    """
    entries = entries_of(sp_mat, "from_scipy")
    if entries.shape[0] != entries.shape[1]:
        raise DGLError(f"from_scipy takes a square matrix, but got shape {entries.shape}")
    g = graph((entries.row, entries.col), num_nodes=entries.shape[0], idtype=idtype)
    return _completed(g, sp_mat.format, entries, eweight_name).to(device)


def bipartite_from_scipy(
    sp_mat: Any,
    utype: str,
    etype: str,
    vtype: str,
    eweight_name: str | None = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
) -> DGLGraph:
    """A graph of the one relation ``(utype, etype, vtype)``, from a sparse matrix of any shape.

    It has a node of ``utype`` for each row and of ``vtype`` for each column. The edges and
    ``eweight_name`` are as in ``from_scipy``.
    """
    entries = entries_of(sp_mat, "bipartite_from_scipy")
    g = bipartite((utype, etype, vtype), (entries.row, entries.col), entries.shape, idtype)
    g = g[utype, etype, vtype]  # Slicing puts the source type first, as DGL does here.
    return _completed(g, sp_mat.format, entries, eweight_name).to(device)


def from_networkx(
    nx_graph: Any,
    node_attrs: Sequence[str] | None = None,
    edge_attrs: Sequence[str] | None = None,
    edge_id_attr_name: str | None = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
) -> DGLGraph:
    """A graph from a NetworkX graph, with its nodes numbered in the sorted order of their labels.

    Args:
        nx_graph: Any kind of NetworkX graph. An undirected edge becomes two, but a loop one.
        node_attrs: The attributes that become node fields. Every node must have them.
        edge_attrs: The same for the edges of a directed graph.
        edge_id_attr_name: An attribute that holds each edge's id, in a directed graph. By default
            the edges are in NetworkX's order.
    """
    directed, edge_attrs = _is_directed(nx_graph, "from_networkx"), as_names(edge_attrs, "attrs")
    if not directed and (edge_attrs or edge_id_attr_name is not None):
        raise DGLError("edge_attrs and edge_id_attr_name need a directed graph: see to_directed()")
    number = _numbered(nx_graph)
    # NetworkX orders a copy's neighbours afresh, and DGL's edge ids are those of a copy.
    edges = _edges(nx_graph if directed else _fresh_directed(nx_graph), edge_id_attr_name)
    ends = [number[u] for u, _, _ in edges], [number[v] for _, v, _ in edges]
    g = graph(ends, num_nodes=len(number), idtype=idtype)
    g.ndata.update(_fields([nx_graph.nodes[n] for n in number], "node", node_attrs, g.device))
    g.edata.update(_fields([data for _, _, data in edges], "edge", edge_attrs, g.device))
    return g.to(device)


def bipartite_from_networkx(
    nx_graph: Any,
    utype: str,
    etype: str,
    vtype: str,
    u_attrs: Sequence[str] | None = None,
    e_attrs: Sequence[str] | None = None,
    v_attrs: Sequence[str] | None = None,
    edge_id_attr_name: str | None = None,
    idtype: torch.dtype | None = None,
    device: Device = None,
) -> DGLGraph:
    """A graph of the one relation ``(utype, etype, vtype)``, from a directed NetworkX graph.

    Each edge must lead from a node whose attribute ``bipartite`` is 0 to one where it is 1. Each
    side is numbered in the sorted order of its labels. ``u_attrs``, ``e_attrs`` and ``v_attrs``
    name the attributes that become fields of the sources, the edges and the destinations, and
    ``edge_id_attr_name`` one that holds each edge's id.
    """
    if not _is_directed(nx_graph, "bipartite_from_networkx"):
        raise DGLError("bipartite_from_networkx takes a directed graph")
    sides = dict(nx_graph.nodes(data="bipartite"))
    if strays := [label for label, side in sides.items() if not _is_side(side)]:
        raise DGLError(f"node {strays[0]!r} needs the attribute 'bipartite', as 0 or 1")
    src, dst = (_numbered(label for label in sides if sides[label] == side) for side in (0, 1))
    edges = _edges(nx_graph, edge_id_attr_name)
    if strays := [(u, v) for u, v, _ in edges if u not in src or v not in dst]:
        raise DGLError(f"edge {strays[0]} does not lead from bipartite=0 to bipartite=1")
    ends = [src[u] for u, _, _ in edges], [dst[v] for _, v, _ in edges]
    g = bipartite((utype, etype, vtype), ends, (len(src), len(dst)), idtype)[utype, etype, vtype]
    g.srcdata.update(_fields([nx_graph.nodes[n] for n in src], "node", u_attrs, g.device))
    g.dstdata.update(_fields([nx_graph.nodes[n] for n in dst], "node", v_attrs, g.device))
    g.edata.update(_fields([data for _, _, data in edges], "edge", e_attrs, g.device))
    return g.to(device)


def _is_side(mark: Any) -> bool:
    return getattr(mark, "ndim", 0) == 0 and not getattr(mark, "is_meta", False) and mark in (0, 1)


def entries_of(matrix: Any, caller: str) -> Any:
    """A SciPy matrix in COO form. SciPy does not check offsets, and can crash on bad ones."""
    if not hasattr(matrix, "tocoo"):
        raise DGLError(f"{caller} takes a SciPy sparse matrix, but got {type(matrix).__name__}")
    if len(matrix.shape) != 2:
        raise DGLError(f"{caller} takes two dimensions, but got shape {matrix.shape}")
    try:
        if hasattr(matrix, "indptr"):
            # The constructor checks the arrays' lengths and the offsets' ends, but no more.
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
            if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
                raise ValueError("its offsets do not rise")
        return matrix.tocoo()
    except ValueError as error:
        raise DGLError(f"{caller} got a damaged matrix: {error}") from error


def _completed(g: DGLGraph, form: str, entries: Any, name: str | None) -> DGLGraph:
    """``g`` with the matrix's format, and its values as the field ``name``."""
    if form in FORMATS:
        g._adjacency.formats = Formats(given=(form,))
    if name is not None:
        try:
            weights = torch.from_numpy(entries.data.copy())
        except (TypeError, ValueError) as error:
            raise DGLError(f"the matrix holds {entries.dtype}, which torch lacks") from error
        g.edata[name] = weights
    return g


def _is_directed(nx_graph: Any, caller: str) -> bool:
    if not (hasattr(nx_graph, "is_directed") and hasattr(nx_graph, "adjacency")):
        raise DGLError(f"{caller} takes a NetworkX graph, but got {type(nx_graph).__name__}")
    return nx_graph.is_directed()


def _numbered(labels: Iterable[Any]) -> dict[Any, int]:
    try:
        return {label: i for i, label in enumerate(sorted(labels))}
    except TypeError as error:
        raise DGLError(f"the node labels must be sortable, but {error}") from None


def _edges(nx_graph: Any, id_attribute: str | None) -> list[tuple[Any, Any, dict[str, Any]]]:
    edges = list(nx_graph.edges(data=True))
    if id_attribute is None:
        return edges
    ids = _stack([data for _, _, data in edges], "edge", checked_name(id_attribute))
    ids = ids.squeeze(-1)  # An id may be an array of one number, like the edge's features.
    return [edges[i] for i in by_edge_id(ids, len(edges)).tolist()]


def _fresh_directed(nx_graph: Any) -> Any:
    bare = nx_graph.__class__()
    bare.add_nodes_from(nx_graph)
    bare.add_edges_from(nx_graph.edges())
    return bare.to_directed(as_view=True)


def _fields(
    records: list[dict[str, Any]], kind: str, names: Sequence[str] | None, device: torch.device
) -> Fields:
    return {name: _stack(records, kind, name).to(device) for name in as_names(names, "attrs")}


def _stack(records: list[dict[str, Any]], kind: str, name: str) -> Tensor:
    """One attribute of every node or edge, as a tensor."""
    if lacking := sum(name not in record for record in records):
        raise DGLError(f"{lacking} of {len(records)} {kind}s have no attribute {name!r}")
    values = [record[name] for record in records]
    what = f"{kind} attribute {name!r}"
    check_room(sum(_checked_size(value, what) for value in values), what)
    try:
        if values and isinstance(values[0], Tensor):
            return torch.stack(values)
        if values and isinstance(values[0], np.ndarray):
            return torch.from_numpy(np.stack(values))
        return torch.tensor(values, device="cpu")
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise DGLError(f"{what} does not make a tensor: {error}") from error


def _checked_size(value: Any, what: str) -> int:
    """The bytes that a value may take in a tensor. A view or a range holds far fewer itself."""
    if isinstance(value, Tensor):
        check_values(value, what)
    if isinstance(value, range):
        return len(value) * torch.int64.itemsize
    return getattr(value, "nbytes", 0)
