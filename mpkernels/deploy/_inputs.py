"""A model's arguments as named tensors, and the same arguments made again from other tensors."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import StandIn
from mpkernels._adjacency.segments import SegmentsStandIn
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.storage import Relation, Table
from mpkernels.deploy._plain_ops import check_equal, checked_ids, segments

_CONSTANTS = (type(None), int, float, str, torch.dtype, torch.device)


class _Walk:
    """Visits all that is in an argument, and names each part after the way to it."""

    def visit(self, name: str, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.tensor(_identifier(name), value)
        if isinstance(value, DGLGraph):
            g = self.graph(name, value)
            g.__dict__.update(self.visit(name, value.__dict__))
            return g
        if isinstance(value, Mapping):
            return {key: self.visit(f"{name}.{key}", part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            parts = [self.visit(f"{name}.{i}", part) for i, part in enumerate(value)]
            return getattr(value, "_make", type(value))(parts)
        return self.constant(name, value)

    def tensor(self, name: str, value: Tensor) -> Tensor:
        raise NotImplementedError

    def graph(self, name: str, g: DGLGraph) -> DGLGraph:
        raise NotImplementedError

    def constant(self, name: str, value: object) -> object:
        return value


class Flattened(_Walk):
    """The ``tensors`` of a call, and the ``constants`` that a program would keep for good."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.constants: dict[str, object] = {}
        self.structure: set[str] = set()  # The last dimension of each of these is a count.
        self.fields: set[str] = set()
        for name, value in arguments.items():
            self.visit(name, value)

    def tensor(self, name: str, value: Tensor) -> Tensor:
        if name in self.tensors:
            raise DGLError(f"two inputs would be called {name!r}: rename a field or an argument")
        self.tensors[name] = value.detach().contiguous()
        return value

    def graph(self, name: str, g: DGLGraph) -> DGLGraph:
        edges = [torch.stack([r.adjacency.src, r.adjacency.dst]).long() for r in g._relations]
        nodes = [torch.arange(table.rows.total, device=g.device) for table in g._nodes]
        for table, ids in zip(g._tables(), nodes + edges, strict=True):
            of_ids, of_lengths, of_fields = _names(name, g, table)
            self.tensor(of_ids, ids)
            self.tensor(of_lengths, table.rows.offsets.diff())
            for field, of_field in of_fields.items():
                self.tensor(of_field, table.dense(field))
            self.structure |= {of_ids, of_lengths}
            self.fields.update(of_fields.values())
        return g.clone()

    def constant(self, name: str, value: object) -> object:
        if not isinstance(value, _CONSTANTS):
            raise DGLError(
                f"{name} is of type {type(value).__name__}, whose contents cannot become inputs. "
                "Pass graphs, tensors, numbers and strings, or lists and dictionaries of them"
            )
        self.constants[name] = value
        return value


class Rebuilt(_Walk):
    """Puts a tracer's ``tensors`` in the places of the example's."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors

    def tensor(self, name: str, value: Tensor) -> Tensor:
        return self._tensors[name]

    def graph(self, name: str, g: DGLGraph) -> DGLGraph:
        nodes = [self._table(name, g, table)[0] for table in g._nodes]
        relations = []
        for _, table, src, dst in g._relations:
            edges, ids = self._table(name, g, table)
            counts = nodes[src].rows.total, nodes[dst].rows.total, edges.rows.total
            checked_ids(ids[0], counts[0], "the sources")
            checked_ids(ids[1], counts[1], "the destinations")
            relations.append(Relation(StandIn(ids, counts, g.device), edges, src, dst))
        return g._assemble(nodes, relations, g.idtype)

    def _table(self, name: str, g: DGLGraph, table: Table) -> tuple[Table, Tensor]:
        of_ids, of_lengths, of_fields = _names(name, g, table)
        ids, lengths = self._tensors[of_ids], self._tensors[of_lengths]
        total, fields = ids.shape[-1], {}
        for field, of_field in of_fields.items():
            if of_field in self._tensors:
                fields[field] = self._tensors[of_field]
                check_equal(fields[field].shape[0], total)
            else:  # The model never reads it, but may ask whether it is there.
                like = table.fields[field]
                fields[field] = ids.new_zeros(total, *like.shape[1:], dtype=like.dtype)
        sizes = ids.new_empty(lengths.shape[0], total, 0)
        rows = SegmentsStandIn(segments(lengths, total, g.device), sizes, g.device)
        return table.like(rows, fields), ids


def _names(graph: str, g: DGLGraph, table: Table) -> tuple[str, str, dict[str, str]]:
    """The inputs that hold a table's ids, its lengths in the batch, and each of its fields."""
    parts, kind = [graph], table.kind
    if kind == "edge" and len(g._relations) > 1:
        parts += next(g._canonical(r) for r in g._relations if r.edges is table)
    if table.end:
        parts.append("src" if table.end == "u" else "dst")
    if kind == "node" and len(set(g.ntypes)) > 1:
        parts.append(table.name)
    prefix = _identifier("_".join(parts))
    fields = {field: _identifier(f"{prefix}_{kind[0]}data_{field}") for field in table.fields}
    return f"{prefix}_{kind}s", f"{prefix}_batch_num_{kind}s", fields


def _identifier(name: str) -> str:
    """As ``torch.export`` would spell it."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
