"""UDFs, the message, reduce and node functions written in Python: what they get, how they run."""

import warnings
from collections.abc import Callable, Mapping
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
from mpkernels._graphs.rows import derived, describe
from mpkernels._graphs.storage import Fields, FieldView, Relation, Table, missing
from mpkernels._primitives.compute import compute
from mpkernels._tensors import check_dense
from mpkernels.function import BuiltinFunction


class Part(NamedTuple):
    """Some of a relation's edges, and the nodes that receive along them. Both ascend."""

    adjacency: Adjacency  # from all the sources to the places in ``receivers``
    edges: Tensor | None  # None for all
    receivers: Tensor


def _lazily(table: Table, gather: Callable[..., Tensor], *rows: Any) -> Any:
    """``gather`` for each field that the UDF reads. What it sets never reaches the table."""
    table = table.copy()
    return LazyFields(table.kind, {n: partial(gather, table, n, *rows) for n in table.fields})


def lazy_copy(table: Table) -> Table:
    """A table whose fields are cloned when read, so that even edits in place stay there."""
    return table.like(table.rows, _lazily(table, Table.derive, table.rows.total, Tensor.clone))


def _at_ids(table: Table, name: str, ids: Tensor | None) -> Tensor:
    return table.intact(name) if ids is None else table.gather(name, ids)


def _at_end(table: Table, name: str, adjacency: Adjacency, end: End) -> Tensor:
    return compute(adjacency, "copy", None, (end, table.read(name), name))


def _public_ids(table: Table, ids: Tensor | None, idtype: torch.dtype) -> Tensor:
    if ids is None:
        return id_range(table.rows.total, idtype, table.rows.device, f"the {table.kind} ids")
    return ids.to(idtype, copy=True)


class _Mailbox(Fields):
    def __missing__(self, name: str) -> NoReturn:
        raise missing("message", name, self)


class EdgeBatch:
    """What a message function gets: ``src``, ``dst`` and ``data`` have a row for each edge."""

    def __init__(
        self, g: Graph, relation: Relation, adjacency: Adjacency, ids: Tensor | None
    ) -> None:
        self.src = _lazily(g._nodes[relation.src], _at_end, adjacency, "u")
        self.dst = _lazily(g._nodes[relation.dst], _at_end, adjacency, "v")
        # DGL programs keep a message function's by-products by setting them here.
        edges = relation.edges
        self.data = FieldView(edges) if ids is None else _lazily(edges, _at_ids, ids)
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
        self.data = _lazily(table, _at_ids, ids)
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


def call(func: Any, role: str, batch: EdgeBatch | NodeBatch, table: Table) -> Fields:
    """Runs a user's function, and checks that it gives fields with a row for each of ``batch``."""
    if not callable(func):
        raise DGLError(f"expected a {role} function, but got {shown(func)}")
    if getattr(func, "__module__", None) == BuiltinFunction.__module__:
        raise DGLError(f"a builtin takes its fields' names first, as in {func.__name__}('h', ...)")
    fields = func(batch)
    if not isinstance(fields, Mapping):
        raise DGLError(
            f"a {role} function must return a dict of tensors, but got {type(fields).__name__}"
        )
    for name, value in fields.items():
        table.check(name, value, batch.batch_size())
    return dict(fields)


def reduce_by_degree(
    g: Graph, relation: Relation, func: Any, messages: Fields, part: Part | None
) -> Fields:
    """Runs a reduce function once for each in-degree. Nodes with no message get initial rows."""
    table, adjacency = g._nodes[relation.dst], (part or relation).adjacency

    def reduce(ids: Tensor, mailbox: Fields) -> Fields:
        batch = NodeBatch(table, ids if part is None else part.receivers[ids], g.idtype)
        batch.mailbox.update(mailbox)
        return call(func, "reduce", batch, table)

    def initial(name: str, like: Tensor) -> Tensor:
        return table.initial_rows(name, like, 0, adjacency.num_dst)

    for name, message in messages.items():
        check_dense(message, f"message {name!r}")
    if adjacency.num_edges == 0:
        if part is not None:  # the leaves of a tree keep what they have
            return {}
        # Only the function knows which fields it makes, so it is asked with a stand-in message.
        first = torch.arange(min(adjacency.num_dst, 1), device=g.device)
        stand_ins = {
            name: m.new_zeros((len(first), 1, *m.shape[1:])) for name, m in messages.items()
        }
        try:
            sample = reduce(first, stand_ins)
        except DGLError:
            raise
        except Exception as error:  # it may need a certain in-degree, or several nodes
            warnings.warn(
                "no field was set: the graph has no edges, and given one stand-in message the "
                f"reduce function raised {error!r}",
                stacklevel=4,
            )
            return {}
        return {name: _tied(initial(name, value), messages) for name, value in sample.items()}

    receivers, order, shapes = adjacency.cached(_buckets)
    # One gather for all buckets: each gather's gradient is as large as all the messages.
    sizes = [count * degree for count, degree in shapes]
    # The parts of a plain split may not be edited in place. These may, as nothing holds the whole.
    mail = {
        name: compute(order, "copy", None, ("u", m, name)).unsafe_split_with_sizes(sizes)
        for name, m in messages.items()
    }
    results = [
        reduce(ids, {name: parts[i].unflatten(0, shapes[i]) for name, parts in mail.items()})
        for i, ids in enumerate(receivers.split([count for count, _ in shapes]))
    ]
    _check_same_fields(results)

    def placed(name: str) -> Tensor:
        def place(first: Tensor) -> Tensor:
            value = torch.cat([result[name] for result in results])
            return initial(name, value).index_copy(0, receivers, value)

        return derived(table.label(name), results[0][name], adjacency.num_dst, place)

    return {name: placed(name) for name in results[0]}


def _tied(rows: Tensor, no_messages: Fields) -> Tensor:
    """The same rows, with the history of empty messages, so that a backward pass reaches those."""
    for empty in no_messages.values():
        if empty.requires_grad and rows.is_floating_point():
            rows = rows + empty.sum().to(rows.dtype)
    return rows


def _buckets(adjacency: Adjacency) -> tuple[Tensor, Adjacency, list[tuple[int, int]]]:
    """Destinations by in-degree, an edge from each message to its place, and bucket shapes."""
    degrees, edges = adjacency.degrees("v"), adjacency.csr("v").edge_ids
    receivers = degrees.nonzero().squeeze(1)
    ascending, order = degrees[receivers].sort(stable=True)
    distinct, counts = ascending.unique_consecutive(return_counts=True)
    # A stable sort keeps each node's edges together and in the CSR's order, which is by id.
    edges = edges[degrees[adjacency.dst[edges]].argsort(stable=True)]
    count, shapes = len(edges), list(zip(counts.tolist(), distinct.tolist(), strict=True))
    places = torch.arange(count, dtype=torch.int32, device=edges.device)
    return receivers[order], Adjacency(edges, places, count, count), shapes


def _check_same_fields(results: list[Fields]) -> None:
    def row_shapes(fields: Fields) -> dict[str, torch.Size]:
        return {name: value.shape[1:] for name, value in fields.items()}

    for other in results[1:]:
        if row_shapes(other) != row_shapes(results[0]):
            one, two = ({k: describe(v) for k, v in r.items()} for r in (results[0], other))
            raise DGLError(
                "a reduce function must give the same fields and row shapes for every in-degree, "
                f"but gave {one} and then {two}"
            )
