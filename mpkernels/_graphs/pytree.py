"""A graph as a tree of tensors and sizes, so that ``torch.export`` takes one as an input.

Its structure appears only as handles. No id leaves the graph, so none needs checking again.
"""

import json
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from mpkernels._adjacency.adjacency import StandIn
from mpkernels._adjacency.handle import behind
from mpkernels._adjacency.partition import PartitionStandIn
from mpkernels._adjacency.tracing import is_traced, unwrapped
from mpkernels._graphs.graph import DGLGraph
from mpkernels._graphs.storage import Relation, Table

_PARTS = ("tables", "adjacencies", "attributes")


def _flatten(g: DGLGraph) -> tuple[list[Any], str]:
    """The parts that may differ between graphs, and the schema, which may not."""
    tables = [
        {
            "rows": (table.rows.handle, table.rows.count, table.rows.total),
            "fields": dict(sorted(table.fields.items(), key=lambda field: str(field[0]))),
            "initializers": dict(table.initializers or {}),
        }
        for table in g._tables()
    ]
    schema = {
        "idtype": str(g.idtype).removeprefix("torch."),
        "device": str(g.device),
        "nodes": [(table.name, table.end) for table in g._nodes],
        "edges": [(edges.name, src, dst) for _, edges, src, dst in g._relations],
    }
    adjacencies = [relation.adjacency.handle for relation in g._relations]
    return [tables, adjacencies, dict(g.__dict__)], json.dumps(schema)


def _flatten_with_keys(g: DGLGraph) -> tuple[list[Any], str]:
    parts, schema = _flatten(g)
    return list(zip(map(pytree.MappingKey, _PARTS), parts, strict=True)), schema


def _unflatten(parts: Any, context: str) -> DGLGraph:
    (tables, adjacencies, attributes), schema = parts, json.loads(context)
    device, remaining = torch.device(schema["device"]), iter(tables)

    def table(kind: Any, name: str, end: Any = None) -> Table:
        part = next(remaining)
        handle, count, total = part["rows"]
        rows = _restored(PartitionStandIn, handle, count, total, device)
        return Table(kind, name, rows, part["fields"], end, part["initializers"] or None)

    nodes = [table("node", name, end) for name, end in schema["nodes"]]
    relations = []
    for handle, (name, src, dst) in zip(adjacencies, schema["edges"], strict=True):
        edges = table("edge", name)
        counts = nodes[src].rows.total, nodes[dst].rows.total, edges.rows.total
        relations.append(Relation(_restored(StandIn, handle, counts, device), edges, src, dst))
    g = DGLGraph._assemble(nodes, relations, getattr(torch, schema["idtype"]))
    g.__dict__.update(attributes)
    return g


def _restored(stand_in: Any, handle: Any, *known: Any) -> Any:
    """The real object, unless a tracer, or a map over the leaves, has replaced its handle."""
    if isinstance(handle, Tensor):
        handle = unwrapped(handle)
        if type(handle) is Tensor and not is_traced():
            return behind(handle)
    return stand_in(handle, *known)


pytree.register_pytree_node(
    DGLGraph,
    _flatten,
    _unflatten,
    serialized_type_name="mpkernels.DGLGraph",
    flatten_with_keys_fn=_flatten_with_keys,
)
