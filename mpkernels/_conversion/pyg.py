"""Graphs to and from PyTorch Geometric, which is imported only when it is needed."""

import importlib
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mpkernels._conversion.batching import unbatch
from mpkernels._conversion.construct import graph
from mpkernels._conversion.heterograph import heterograph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, DGLWarning
from mpkernels._graphs.storage import Table
from mpkernels._structure.rewiring import refuse_block

_STRUCTURE = "edge_index", "num_nodes", "batch", "ptr"
"""The keys under which PyG keeps what a graph knows by itself."""


def from_pyg(data: Any) -> DGLGraph:
    """PyG's ``Data``, ``HeteroData`` or a ``Batch`` of either as a graph, with its batch sizes.

    The tensors that PyG takes to be of nodes or edges become fields, and are shared. Any other
    value of ``data``, such as a graph's label, becomes an attribute: ``g.y``. If a ``HeteroData``
    has no edge type, each node type ``t`` gets an empty one, ``(t, "_E", t)``.
    """
    pyg = _import_pyg()
    if not isinstance(data, pyg.data.Data | pyg.data.HeteroData):
        raise DGLError(f"from_pyg takes PyG's Data, HeteroData or Batch, but got {type(data)}")
    if isinstance(data, pyg.data.HeteroData):
        nodes, edges = dict(data.node_items()), dict(data.edge_items())
        if not (nodes or edges):
            raise DGLError("a graph needs at least one node type, but this HeteroData has none")
        ends = {etype: _ends(store, data) for etype, store in edges.items()}
        ends = ends or {(ntype, "_E", ntype): _ends({}, data) for ntype in nodes}
        g = heterograph(ends)  # Only its edges tell the size of a type that has no attributes.
        counts = {ntype: g.num_nodes(ntype) for ntype in g.ntypes}
        counts |= {t: store.num_nodes for t, store in nodes.items() if store.num_nodes is not None}
        g = heterograph(ends, counts)
    else:
        g = graph(_ends(data.stores[0], data), num_nodes=data.num_nodes)
        nodes, edges = {"_N": data.stores[0]}, {g.canonical_etypes[0]: data.stores[0]}
        _warn_of_guesses(data.stores[0], g)

    taken = {id(store): set(_STRUCTURE) for store in data.stores}
    for table, store in [
        *[(g._node_table(ntype), store) for ntype, store in nodes.items()],
        *[(g._relation(etype).edges, store) for etype, store in edges.items()],
    ]:
        names = [n for n in store if n not in taken[id(store)] and _is_field(store, n, table)]
        table.write({name: store[name] for name in names})
        taken[id(store)].update(names)
    for store in data.stores:
        for name in [name for name in store if name not in taken[id(store)]]:
            if hasattr(DGLGraph, name):
                raise DGLError(f"{name!r} is no field, and a graph cannot have it as an attribute")
            by_type = store._key and {**vars(g).get(name, {}), store._key: store[name]}
            setattr(g, name, by_type or store[name])
    if isinstance(data, pyg.data.Batch):
        _divide(g, nodes)
    return g


def _ends(store: Any, data: Any) -> tuple[Tensor, Tensor]:
    if "edge_index" not in store:
        if "adj_t" in store or "adj" in store:
            raise DGLError("from_pyg needs the edges as edge_index, and not as a sparse matrix")
        tensors = [x for part in data.stores for x in part.values() if isinstance(x, Tensor)]
        ids = torch.empty(2, 0, dtype=torch.int64, device=tensors[0].device if tensors else "cpu")
    else:
        ids = store.edge_index
        ids = ids.as_tensor() if isinstance(ids, _import_pyg().EdgeIndex) else ids
    if not isinstance(ids, Tensor) or ids.shape[:-1] != (2,):
        raise DGLError("edge_index must be a tensor of shape (2, num_edges)")
    return ids[0], ids[1]


def _is_field(store: Any, name: str, table: Table) -> bool:
    value = store[name]
    if not isinstance(value, Tensor) or value.shape[:1] != (table.rows.total,):
        return False
    return store.is_node_attr(name) if table.kind == "node" else store.is_edge_attr(name)


def _warn_of_guesses(store: Any, g: DGLGraph) -> None:
    """PyG tells the nodes' tensors from the edges' by their length, and failing that by name."""
    if g.num_nodes() == g.num_edges() > 0:
        plain = [n for n in store if n not in ("x", "pos", *_STRUCTURE) and "node" not in n]
        if names := [n for n in plain if _is_field(store, n, g._nodes[0])]:
            message = f"there are as many nodes as edges, and {names} are taken to be the nodes'"
            warnings.warn(f"{message}. Start an edge field's name with 'edge_'", DGLWarning, 3)


def _divide(g: DGLGraph, nodes: Mapping[str, Any]) -> None:
    """Gives ``g`` the batch sizes of PyG's node stores. PyG keeps none for edges."""
    if lacking := [ntype for ntype in g.ntypes if "ptr" not in nodes.get(ntype, ())]:
        raise DGLError(f"the batch does not say which graph each node of type {lacking[0]!r} is in")
    g.set_batch_num_nodes({ntype: store.ptr.diff() for ntype, store in nodes.items()})
    counts = {}
    for relation in g._relations:
        members = g._nodes[relation.src].rows.owners[relation.adjacency.src]
        ends_in = g._nodes[relation.dst].rows.owners[relation.adjacency.dst]
        if (members != ends_in).any() or (members.diff() < 0).any():
            raise DGLError("a batch's edges must stay within its graphs, and follow their order")
        counts[g._canonical(relation)] = members.bincount(minlength=g.batch_size)
    g.set_batch_num_edges(counts)


def to_pyg(g: DGLGraph) -> Any:
    """The graph as PyG's ``Data``, as ``HeteroData`` if its types have names, or as a ``Batch``.

    Fields and attributes keep their names. ``Data`` has one set of names, so there an edge field
    that is named like a node field gets ``"edge_"`` in front.
    """
    refuse_block(g, "to_pyg")
    if g.batch_size == 1:
        data = _as_data(g, in_batch=False)
    elif g.batch_size:
        members = [_as_data(member, in_batch=True) for member in unbatch(g)]
        data = _import_pyg().data.Batch.from_data_list(members)
    else:
        raise DGLError("PyG has no batch of no graphs")
    for name, value in vars(g).items():
        _put(data.stores[0], name, value)
    return data


def _as_data(g: DGLGraph, in_batch: bool) -> Any:
    is_plain = (g.ntypes, g.etypes) == (["_N"], ["_E"])
    data = _import_pyg().data.Data() if is_plain else _import_pyg().data.HeteroData()

    def filled(key: object, table: Table) -> Any:
        store = data.stores[0] if is_plain else data[key]
        for name in table.fields:
            value = table.intact(name)
            _put(store, f"edge_{name}" if name in store else name, value)
            if in_batch and (data.__cat_dim__(name, value, store) or "batch" in name):
                raise DGLError(f"PyG would batch {table.label(name)} as ids: rename it")
        return store

    for table in g._nodes:
        filled(table.name, table).num_nodes = table.rows.total
    for etype, relation in zip(g.canonical_etypes, g._relations, strict=True):
        filled(etype, relation.edges).edge_index = torch.stack(g.edges(etype=etype)).long()
    return data


def _put(store: Any, name: object, value: object) -> None:
    if not isinstance(name, str) or name in store or name in _STRUCTURE:
        raise DGLError(f"PyG cannot hold {name!r}, since that name is taken or is not a string")
    store[name] = value


def _import_pyg() -> Any:
    try:
        return importlib.import_module("torch_geometric")
    except ImportError as error:
        raise DGLError("this needs PyTorch Geometric: pip install torch_geometric") from error
