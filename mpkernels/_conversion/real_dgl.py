"""Graphs to and from real DGL, which is imported only when it is needed."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.pickling import FORMAT, State, set_state

# What DGL keeps on a graph. Any other attribute is the user's.
_ATTRIBUTES = {
    *("_graph", "_node_frames", "_edge_frames", "_batch_num_nodes", "_batch_num_edges"),
    *("_ntypes", "_is_unibipartite", "_srctypes_invmap", "_dsttypes_invmap"),
    *("_etypes", "_canonical_etypes", "_etype2canonical", "_etypes_invmap"),
}


def from_dgl(g: Any) -> DGLGraph:
    """A graph of real DGL as one of ours, with its types, fields and batch sizes.

    The structure is copied, and the fields' tensors are shared.
    """
    if isinstance(g, DGLGraph) or not isinstance(g, import_real_dgl().DGLGraph):
        raise DGLError(f"from_dgl takes a graph of real DGL, but got {type(g)}")
    edges = [edges_of(g._graph, etype) for etype in range(len(g.etypes))]
    result = object.__new__(DGLGraph)
    set_state(result, translated_state(vars(g), edges, g.is_block))
    return result


def to_dgl(g: DGLGraph) -> Any:
    """One of our graphs as a graph of real DGL, with its types, fields and batch sizes.

    The structure is copied, and the fields' tensors are shared. DGL sorts the types by name.
    """
    etypes, dgl = checked_graph(g).canonical_etypes, import_real_dgl()
    edges = {etype: g.edges(etype=etype) for etype in etypes}
    if g.is_block:
        sources = {ntype: g.num_src_nodes(ntype) for ntype in g.srctypes}
        destinations = {ntype: g.num_dst_nodes(ntype) for ntype in g.dsttypes}
        result = dgl.create_block(edges, sources, destinations, g.idtype, g.device)
    else:
        counts = {ntype: g.num_nodes(ntype) for ntype in g.ntypes}
        result = dgl.heterograph(edges, counts, g.idtype, g.device)
    views = {"u": result.srcnodes, "v": result.dstnodes, None: result.nodes}
    for table in g._nodes:
        views[table.end][table.name].data.update(table.fields)
    for etype in etypes:
        result.edges[etype].data.update(g.edges[etype].data)
    if g.batch_size != 1:
        result.set_batch_num_nodes({ntype: g.batch_num_nodes(ntype) for ntype in result.ntypes})
        result.set_batch_num_edges({t: g.batch_num_edges(t) for t in result.canonical_etypes})
    vars(result).update(vars(g))
    return result


def import_real_dgl() -> Any:
    """DGL 2 dies in its GraphBolt unless that was built for this torch, so it gets an empty one."""
    if "dgl" not in sys.modules and (spec := find_spec("dgl")) and spec.origin:
        forget_failed_import(keep="dgl.graphbolt")
        library = f"libgraphbolt_pytorch_{torch.__version__.partition('+')[0]}.*"
        folder = Path(spec.origin).with_name("graphbolt")
        if folder.is_dir() and not any(folder.glob(library)):
            sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
    dgl = importlib.import_module("dgl")
    if issubclass(dgl.DGLGraph, DGLGraph):
        raise DGLError("this needs real DGL, but in this process the name dgl is mpkernels")
    return dgl


def forget_failed_import(keep: str = "") -> None:
    """A failed import of DGL leaves the modules that it got through, and spoils the next."""
    for name in [name for name in sys.modules if name.startswith("dgl.") and name != keep]:
        del sys.modules[name]


def edges_of(index: Any, etype: int) -> tuple[Tensor, Tensor]:
    """The sources and destinations in ``index``, a DGL graph's structure object, by edge id."""
    # DGL gives this order itself only where a graph's formats include COO.
    src, dst, ids = index.edges(etype)
    ids = ids.long()
    return src.index_copy(0, ids, src), dst.index_copy(0, ids, dst)


def translated_state(
    attributes: Mapping[str, Any], edges: Sequence[tuple[Tensor, Tensor]], is_block: bool
) -> State:
    """Our pickled state, from the attributes of a DGL graph and the ids of each relation."""
    sources, destinations = attributes["_srctypes_invmap"], attributes["_dsttypes_invmap"]
    nodes = []
    for type_id, name in enumerate(attributes["_ntypes"]):
        counts = (attributes["_batch_num_nodes"] or {}).get(name)
        # DGL counts a block's nodes by name, which mixes up its two ends.
        table = _table(name, attributes["_node_frames"][type_id], None if is_block else counts)
        if is_block:
            table["end"] = "u" if type_id < len(sources) else "v"
        nodes.append(table)
    relations = []
    for type_id, etype in enumerate(attributes["_canonical_etypes"]):
        counts = (attributes["_batch_num_edges"] or {}).get(etype)
        table = _table(etype[1], attributes["_edge_frames"][type_id], counts)
        ends = sources[etype[0]], destinations[etype[2]]
        relations.append(table | {"ends": ends, "ids": torch.stack(edges[type_id])})
    return {
        "format": FORMAT,
        "idtype": edges[0][0].dtype,
        "nodes": nodes,
        "relations": relations,
        "attributes": {name: attributes[name] for name in attributes.keys() - _ATTRIBUTES},
    }


def _table(name: str, frame: Any, counts: Tensor | None) -> State:
    initializers = {None: frame._default_initializer, **frame._initializers}
    return {
        "name": name,
        "counts": [frame._num_rows] if counts is None else torch.as_tensor(counts).tolist(),
        "fields": {key: column.data for key, column in frame._columns.items()},
        "initializers": {key: make for key, make in initializers.items() if make} or None,
    }
