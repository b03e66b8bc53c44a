"""A graph as a tree of tensors, so that ``torch.export`` takes one as an input.

Its structure appears only as handles. No id leaves the graph, so none needs checking again.
"""

from ast import literal_eval
from typing import Any

import torch
from torch import Tensor

from mpkernels import _torch
from mpkernels._adjacency.adjacency import StandIn
from mpkernels._adjacency.handle import behind
from mpkernels._adjacency.segments import SegmentsStandIn
from mpkernels._dglgraph import DGLGraph
from mpkernels._graphs.storage import Relation, Table, zero_initializer
from mpkernels._tracing import is_recorded, outside_dispatch_modes, unwrapped

_PARTS = ("tables", "adjacencies", "attributes")

_Schema = tuple[str, str, tuple[Any, ...], tuple[Any, ...]]
"""The id type, the device, the node types and the edge types."""


def _flatten(g: DGLGraph) -> tuple[list[Any], _Schema]:
    """The parts that may differ between graphs, and the schema, which may not."""
    tables = [
        {
            "handle": table.rows.handle,
            "sizes": table.rows.sizes,
            "fields": dict(sorted(table.fields.items(), key=lambda field: str(field[0]))),
            "initializers": dict(table.initializers or {}),
        }
        for table in g._tables()
    ]
    schema = (
        str(g.idtype).removeprefix("torch."),
        str(g.device),
        tuple((table.name, table.end) for table in g._nodes),
        tuple((edges.name, src, dst) for _, edges, src, dst in g._relations),
    )
    adjacencies = [relation.adjacency.handle for relation in g._relations]
    return [tables, adjacencies, dict(g.__dict__)], schema


def _flatten_with_keys(g: DGLGraph) -> tuple[list[Any], _Schema]:
    parts, schema = _flatten(g)
    return list(zip(map(_torch.MappingKey, _PARTS), parts, strict=True)), schema


def _unflatten(parts: Any, schema: _Schema) -> DGLGraph:
    (tables, adjacencies, attributes), (idtype, device_name, ntypes, etypes) = parts, schema
    device, remaining = torch.device(device_name), iter(tables)

    def table(kind: Any, name: str, end: Any = None) -> Table:
        part = next(remaining)
        rows = _real(part["handle"]) or SegmentsStandIn(part["handle"], part["sizes"], device)
        return Table(kind, name, rows, part["fields"], end, part["initializers"] or None)

    nodes = [table("node", name, end) for name, end in ntypes]
    relations = []
    for handle, (name, src, dst) in zip(adjacencies, etypes, strict=True):
        edges = table("edge", name)
        counts = nodes[src].rows.total, nodes[dst].rows.total, edges.rows.total
        adjacency = _real(handle) or StandIn(handle, counts, device)
        relations.append(Relation(adjacency, edges, src, dst))
    g = DGLGraph._assemble(nodes, relations, getattr(torch, idtype))
    g.__dict__.update(attributes)
    return g


def _real(handle: Any) -> Any:
    """The object behind a handle, unless a tracer or a map over the leaves has replaced it."""
    if type(handle) is not Tensor or is_recorded():
        return None
    with outside_dispatch_modes():  # torch.export copies a model's attributes while faking.
        return behind(unwrapped(handle))


if _torch.has_pytrees:
    _torch.register_pytree_node(
        DGLGraph,
        _flatten,
        _unflatten,
        serialized_type_name="mpkernels.DGLGraph",
        to_dumpable_context=repr,
        from_dumpable_context=literal_eval,
        flatten_with_keys_fn=_flatten_with_keys,
    )
# A saved program holds its example inputs. Unpickling a graph checks all that it is given.
torch.serialization.add_safe_globals([DGLGraph, zero_initializer])
