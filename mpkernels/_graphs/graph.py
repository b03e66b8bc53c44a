"""A graph's parts, counts and copies. ``DGLGraph`` adds the methods that build on these."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ContextDecorator
from typing import Any, Self, TypeVar

import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.lazy import moved
from mpkernels._graphs.schema import EdgeType, Schema
from mpkernels._graphs.storage import Fields, Initializers, Relation, Table
from mpkernels._tracing import undone_later

Device = torch.device | str | int | None


class Graph(Schema):
    """What message passing and the structure algorithms know of a graph."""

    __slots__ = ("__dict__", "__weakref__", "_idtype")

    _idtype: torch.dtype

    @classmethod
    def _assemble(
        cls, nodes: Sequence[Table], relations: Sequence[Relation], idtype: torch.dtype
    ) -> Self:
        g = object.__new__(cls)
        g._nodes, g._relations, g._idtype, g._type_index = nodes, relations, idtype, None
        return g

    def _with(self, nodes: Sequence[Table], relations: Sequence[Relation]) -> Self:
        """A graph of other parts, with this one's id type and the attributes that users set."""
        g = self._assemble(nodes, relations, self._idtype)
        g.__dict__.update(self.__dict__)
        return g

    @property
    def _adjacency(self) -> Adjacency:
        """What ops ask of a graph."""
        relations = self._relations
        return (relations[0] if len(relations) == 1 else self._relation(None)).adjacency

    @property
    def device(self) -> torch.device:
        """Where the structure and every field are."""
        return self._nodes[0].rows.device

    @property
    def idtype(self) -> torch.dtype:
        """The type of the ids and counts that this graph returns: int32 or int64."""
        return self._idtype

    def num_nodes(self, ntype: str | None = None) -> int:
        """How many nodes there are."""
        tables = self._nodes if ntype is None else [self._node_table(ntype)]
        return sum([table.rows.total for table in tables])

    def num_edges(self, etype: EdgeType = None) -> int:
        """How many edges there are. Parallel edges and self-loops each count."""
        relations = self._relations if etype is None else [self._relation(etype)]
        return sum([relation.adjacency.num_edges for relation in relations])

    def num_src_nodes(self, ntype: str | None = None) -> int:
        """How many nodes the source types have."""
        return self._count_at("u", ntype)

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        """How many nodes the destination types have."""
        return self._count_at("v", ntype)

    def _count_at(self, end: End, ntype: str | None) -> int:
        tables = self._node_tables(end) if ntype is None else [self._node_table(ntype, end)]
        return sum([table.rows.total for table in tables])

    @property
    def batch_size(self) -> int:
        """How many graphs this one is a batch of: 1 if it is not a batch."""
        return self._nodes[0].rows.count

    def local_scope(self) -> AbstractContextManager[None]:
        """Fields set or deleted inside the ``with`` block are restored when it ends.

        So are initialisers, and nodes and edges that were added or removed. A tensor edited in
        place stays edited.
        """
        return _LocalScope(self)

    def clone(self) -> Self:
        """A graph on which setting or deleting fields leaves this one alone. Tensors are shared."""
        relations = [relation._replace(edges=relation.edges.copy()) for relation in self._relations]
        return self._with([table.copy() for table in self._nodes], relations)

    def to(self, device: Device, **kwargs: Any) -> Self:
        """The graph and its fields on ``device``: itself, if it is there already.

        ``kwargs``, such as ``non_blocking``, go to ``Tensor.to``.
        """
        target = self.device if device is None else resolve_device(device)
        if target == self.device:
            return self

        def move(table: Table) -> Table:
            fields = moved(table.fields, target, **kwargs)
            return table.like(Segments(table.rows.lengths, target), fields)

        relations = [
            relation._replace(
                adjacency=relation.adjacency.to(target, kwargs.get("non_blocking", False)),
                edges=move(relation.edges),
            )
            for relation in self._relations
        ]
        return self._with([move(table) for table in self._nodes], relations)

    def cpu(self) -> Self:
        """The graph and its fields on the CPU."""
        return self.to("cpu")

    def astype(self, idtype: torch.dtype | None) -> Self:
        """The graph with ``idtype`` as the type of the ids that it returns."""
        if idtype is None or idtype is self.idtype:
            return self
        converted = self.clone()
        converted._idtype = checked_idtype(idtype)
        return converted


class _LocalScope(ContextDecorator):
    """A class, since a generator would cost a third as much as a small ``update_all``."""

    def __init__(self, g: Graph) -> None:
        self._graph = g

    def _recreate_cm(self) -> Self:
        """As a decorator, it gives each call a scope of its own."""
        return type(self)(self._graph)

    def __enter__(self) -> None:
        g = self._graph
        self._nodes, self._relations = g._nodes, g._relations
        self._fields = undone_later(_swap_in_copies, g)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        undone_later(_restore, self)


def _swap_in_copies(g: Graph) -> list[tuple[Table, Fields, Initializers]]:
    saved = []
    for table in g._tables():
        saved.append((table, table.fields, table.initializers))
        table.fields = table.fields.copy()
    return saved


def _restore(scope: _LocalScope) -> None:
    scope._graph._nodes, scope._graph._relations = scope._nodes, scope._relations
    for table, fields, initializers in scope._fields:
        table.fields, table.initializers = fields, initializers


G = TypeVar("G", bound=Graph)
"""For a function that returns a graph of the class that it was given."""


def checked_graph(graph: G) -> G:
    if not isinstance(graph, Graph):
        raise DGLError(
            f"Expected an mpkernels graph, but got {type(graph)}. For one of DGL's, see from_dgl"
        )
    return graph


def checked_idtype(idtype: torch.dtype) -> torch.dtype:
    if idtype is not torch.int32 and idtype is not torch.int64:
        raise DGLError(f"idtype must be torch.int32 or torch.int64, but got {idtype!r}")
    return idtype


def resolve_device(device: torch.device | str | int) -> torch.device:
    """A device as tensors report it, so that ``"cuda"`` equals ``"cuda:0"``."""
    try:
        device = torch.device(device)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DGLError(f"expected a device, but got {shown(device)}") from error
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:  # each for some missing back end
        raise DGLError(f"the device {device} cannot be used: {error!s:.120}") from error
