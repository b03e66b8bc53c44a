"""UDFs, the message, reduce and node functions written in Python: what they get, how they run."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import id_range
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.lazy import LazyFields
from mpkernels._graphs.queries import endpoints
from mpkernels._graphs.storage import Fields, FieldView, Relation, Table, missing
from mpkernels._primitives.compute import Operand, compute
from mpkernels.function import BuiltinFunction, _Message


class Part(NamedTuple):
    """Some of a relation's edges, and the nodes that receive along them. Both ascend."""

    adjacency: Adjacency  # from all the sources to the places in ``receivers``
    edges: Tensor | None  # None for all
    receivers: Tensor


def lazily(table: Table, gather: Callable[..., Tensor], *rows: Any) -> Any:
    """``gather`` for each field that the UDF reads. What it sets never reaches the table."""
    table = table.copy()
    return LazyFields(table.kind, {n: partial(gather, table, n, *rows) for n in table.fields})


def lazy_copy(table: Table) -> Table:
    """A table whose fields are cloned when read, so that even edits in place stay there."""
    return table.like(table.rows, lazily(table, Table.derive, table.rows.total, Tensor.clone))


def _at_ids(table: Table, name: str, ids: Tensor | None) -> Tensor:
    return table.intact(name) if ids is None else table.gather(name, ids)


def _at_end(table: Table, name: str, adjacency: Adjacency, end: End) -> Tensor:
    return compute(adjacency, "copy", None, (end, table.read(name), name))


def _public_ids(table: Table, ids: Tensor | None, idtype: torch.dtype) -> Tensor:
    if ids is None:
        return id_range(table.rows.total, idtype, table.rows.device, f"the {table.kind} ids")
    return ids.to(idtype, copy=True)


def operands_of(
    g: Graph,
    relation: Relation,
    message: _Message,
    edges: Tensor | None,
    receivers: Tensor | None,
) -> tuple[Operand, Operand | None]:
    operands = []
    for side, name in message._operands:
        if side == "u":
            table, ids = g._nodes[relation.src], None
        elif side == "v":
            table, ids = g._nodes[relation.dst], receivers
        else:
            table, ids = relation.edges, edges
        operands.append((side, table.read(name) if ids is None else table.gather(name, ids), name))
    return operands[0], operands[1] if len(operands) > 1 else None


class _Mailbox(Fields):
    def __missing__(self, name: str) -> NoReturn:
        raise missing("message", name, self)


class EdgeBatch:
    """What a message function gets: ``src``, ``dst`` and ``data`` have a row for each edge."""

    def __init__(
        self, g: Graph, relation: Relation, adjacency: Adjacency, ids: Tensor | None
    ) -> None:
        self.src = lazily(g._nodes[relation.src], _at_end, adjacency, "u")
        self.dst = lazily(g._nodes[relation.dst], _at_end, adjacency, "v")
        # DGL programs keep a message function's by-products by setting them here.
        edges = relation.edges
        self.data = FieldView(edges) if ids is None else lazily(edges, _at_ids, ids)
        self.canonical_etype = g._canonical(relation)
        self._table, self._ids, self._idtype = relation.edges, ids, g.idtype
        self._adjacency = adjacency
        self._graph = g  # private in DGL too, but matgl reads it

    def edges(self) -> tuple[Tensor, Tensor, Tensor]:
        """The sources, destinations and ids of these edges."""
        ids = _public_ids(self._table, self._ids, self._idtype)
        return *endpoints(self._adjacency, self._idtype), ids

    def batch_size(self) -> int:
        """How many edges these are."""
        return self._adjacency.num_edges

    __len__ = batch_size


class NodeBatch:
    """What a reduce or node function gets: ``data`` has a row for each node.

    For a reduce function, ``mailbox`` has the messages, shaped ``[nodes, in-degree, ...]``.
    """

    def __init__(self, table: Table, ids: Tensor | None, idtype: torch.dtype) -> None:
        self.data = lazily(table, _at_ids, ids)
        self.mailbox: Fields = _Mailbox()
        self.ntype = table.name
        self._table, self._ids, self._idtype = table, ids, idtype

    def nodes(self) -> Tensor:
        """The ids of these nodes."""
        return _public_ids(self._table, self._ids, self._idtype)

    def batch_size(self) -> int:
        """How many nodes these are."""
        return self._table.rows.total if self._ids is None else self._ids.shape[0]

    __len__ = batch_size


def call(
    func: Any,
    role: str,
    batch: EdgeBatch | NodeBatch,
    table: Table,
    recording: AbstractContextManager[object] | None = None,
) -> Fields:
    """Runs a user's function, and checks that it gives fields with a row for each of ``batch``."""
    if not callable(func):
        raise DGLError(f"expected a {role} function, but got {shown(func)}")
    if getattr(func, "__module__", None) == BuiltinFunction.__module__:
        raise DGLError(f"a builtin takes its fields' names first, as in {func.__name__}('h', ...)")
    with recording or nullcontext():
        fields = func(batch)
    if not isinstance(fields, Mapping):
        raise DGLError(
            f"a {role} function must return a dict of tensors, but got {type(fields).__name__}"
        )
    for name, value in fields.items():
        table.check(name, value, batch.batch_size())
    return dict(fields)
