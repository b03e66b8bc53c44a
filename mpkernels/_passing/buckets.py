"""Runs a reduce function on buckets: all the nodes that have one in-degree."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._errors import DGLError
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.rows import derived, describe
from mpkernels._graphs.storage import Fields, Relation
from mpkernels._passing.udf import NodeBatch, Part, call
from mpkernels._primitives.compute import compute
from mpkernels._tensors import check_dense


def reduce_by_degree(
    g: Graph, relation: Relation, func: Any, messages: Fields, part: Part | None
) -> Fields:
    """Runs a reduce function once for each in-degree. Nodes with no message get initial rows."""
    for name, message in messages.items():
        check_dense(message, f"message {name!r}")
    if not (part or relation).adjacency.num_edges:
        # In a part, the leaves of a tree keep what they have.
        return _without_edges(g, relation, func, messages) if part is None else {}
    buckets = Buckets(g, relation, part)
    mail = {name: buckets.split(message) for name, message in messages.items()}
    results = [
        buckets.reduce(func, ids, {name: parts[i] for name, parts in mail.items()})
        for i, ids in enumerate(buckets.nodes)
    ]
    return buckets.joined(results)


class Buckets:
    """The nodes that get messages, by their in-degree."""

    def __init__(self, g: Graph, relation: Relation, part: Part | None) -> None:
        self.table, self._idtype = g._nodes[relation.dst], g.idtype
        self._adjacency = (part or relation).adjacency
        self._receivers, self.shapes = self._adjacency.cached(_buckets)
        ids = self._receivers if part is None else part.receivers[self._receivers]
        self.nodes = ids.split([count for count, _ in self.shapes])

    def split(self, messages: Tensor) -> list[Tensor]:
        """One gather for all mailboxes: each gather's gradient is as large as all the messages."""
        mail = compute(self._adjacency.cached(_mail_order), "copy", None, ("u", messages, "mail"))
        # The parts of a plain split may not be edited in place. These may: nothing holds the whole.
        parts = mail.unsafe_split_with_sizes([count * degree for count, degree in self.shapes])
        return [x.unflatten(0, shape) for x, shape in zip(parts, self.shapes, strict=True)]

    def reduce(self, func: Any, ids: Tensor, mailbox: Fields) -> Fields:
        return _reduce(func, NodeBatch(self.table, ids, self._idtype), mailbox)

    def of_nodes(self) -> Tensor:
        """Each node's bucket. One without messages has the first."""
        degrees = self._adjacency.degrees("v")
        return torch.bucketize(degrees, degrees.new_tensor([degree for _, degree in self.shapes]))

    def joined(self, results: list[Fields]) -> Fields:
        _check_same_fields(results)
        table, count = self.table, self._adjacency.num_dst

        def placed(name: str, first: Tensor) -> Tensor:
            value = torch.cat([result[name] for result in results])
            return table.initial_rows(name, value, 0, count).index_copy(0, self._receivers, value)

        return {
            name: derived(table.label(name), first, count, partial(placed, name))
            for name, first in results[0].items()
        }

    def with_initial_rows(self, name: str, value: Tensor) -> Tensor:
        """For a result that has zeros at the nodes without messages."""
        if not self.table.initializers:
            return value
        initial = self.table.initial_rows(name, value, 0, len(value))
        return initial.index_copy(0, self._receivers, value[self._receivers])


def _reduce(func: Any, batch: NodeBatch, mailbox: Fields) -> Fields:
    batch.mailbox.update(mailbox)
    return call(func, "reduce", batch, batch._table)


def _without_edges(g: Graph, relation: Relation, func: Any, messages: Fields) -> Fields:
    """Only the function knows which fields it makes, so it is asked with a stand-in message."""
    table, count = g._nodes[relation.dst], relation.adjacency.num_dst
    first = torch.arange(min(count, 1), device=g.device)
    stand_ins = {name: m.new_zeros((len(first), 1, *m.shape[1:])) for name, m in messages.items()}
    try:
        sample = _reduce(func, NodeBatch(table, first, g.idtype), stand_ins)
    except DGLError:
        raise
    except Exception as error:  # it may need a certain in-degree, or several nodes
        warnings.warn(
            "no field was set: the graph has no edges, and given one stand-in message the "
            f"reduce function raised {error!r}",
            stacklevel=5,
        )
        return {}
    return {n: _tied(table.initial_rows(n, x, 0, count), messages) for n, x in sample.items()}


def _tied(rows: Tensor, no_messages: Fields) -> Tensor:
    """The same rows, with the history of empty messages, so that a backward pass reaches those."""
    for empty in no_messages.values():
        if empty.requires_grad and rows.is_floating_point():
            rows = rows + empty.sum().to(rows.dtype)
    return rows


def _buckets(adjacency: Adjacency) -> tuple[Tensor, list[tuple[int, int]]]:
    """The destinations by in-degree, and how many have each."""
    degrees = adjacency.degrees("v")
    receivers = degrees.nonzero().squeeze(1)
    ascending, order = degrees[receivers].sort(stable=True)
    distinct, counts = ascending.unique_consecutive(return_counts=True)
    return receivers[order], list(zip(counts.tolist(), distinct.tolist(), strict=True))


def _mail_order(adjacency: Adjacency) -> Adjacency:
    """An edge from each message to its place among the buckets."""
    degrees, edges, count = adjacency.degrees("v"), adjacency.csr("v").edge_ids, adjacency.num_edges
    # A stable sort keeps each node's edges together and in the CSR's order, which is by id.
    edges = edges[degrees[adjacency.dst[edges]].argsort(stable=True)]
    places = torch.arange(count, dtype=torch.int32, device=edges.device)
    return Adjacency(edges, places, count, count)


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
