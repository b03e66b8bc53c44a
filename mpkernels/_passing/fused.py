"""Runs message and reduce functions under a recording. ``None`` asks for the plain path."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import End
from mpkernels._deferring import fused_call
from mpkernels._fusion import sources
from mpkernels._fusion.deferred import Deferred, Delivery, Value
from mpkernels._fusion.mailboxes import Mail, MailboxRecording, Messages
from mpkernels._fusion.recording import Recording
from mpkernels._fusion.scope import Scope, scope_for
from mpkernels._fusion.storing import reduced
from mpkernels._fusion.terms import Unknown
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.lazy import LazyFields
from mpkernels._graphs.storage import Fields, FieldView, Relation, Table, missing
from mpkernels._passing.buckets import Buckets, reduce_by_degree
from mpkernels._passing.udf import (
    EdgeBatch,
    NodeBatch,
    Part,
    call,
    lazily,
    operands_of,
)
from mpkernels._primitives.compute import compute
from mpkernels._torch import DisableTorchFunction
from mpkernels.function import _Message, _Reduce


def messages(
    g: Graph, relation: Relation, func: Any, adjacency: Adjacency, ids: Tensor | None
) -> Fields | None:
    """What ``func`` gives for the edges ``ids``, which make up ``adjacency``."""
    if _is_deferred_anyway(adjacency):
        return None
    if scope := scope_for(adjacency, _tables(g, relation), (func,), has_mailbox=False):
        recording = Recording(scope)
        with _attempt(scope, relation), _closing(recording):
            batch = partial(_RecordedEdges, recording, g, relation, adjacency, ids, None)
            fields = call(func, "message", batch(), relation.edges, recording)
            recording.finish()
            return fields
    return None


def received(
    g: Graph, relation: Relation, message: Any, reduce: Any, part: Part | None
) -> Fields | None:
    is_builtin = isinstance(reduce, _Reduce)
    adjacency, tables = (part or relation).adjacency, _tables(g, relation)
    if is_builtin and _is_deferred_anyway(adjacency):
        return None
    if scope := scope_for(adjacency, tables, (message, reduce), has_mailbox=not is_builtin):
        whole = fused_call()
        with _attempt(scope, relation), whole.paused() if whole else nullcontext():
            sent = _sent(scope, g, relation, message, part)
            if not is_builtin:
                return _reduced(scope, g, relation, reduce, sent, part)
            if (name := reduce.msg_field) not in sent:
                raise missing("message", name, sent)
            return {reduce.out_field: reduced(scope, sent[name], reduce.name, name)}
    return None


def _is_deferred_anyway(adjacency: Adjacency) -> bool:
    """Inside ``fuse``, the plain path is recorded like the rest of the model."""
    if whole := fused_call():
        whole.meet(adjacency)
    return bool(whole)


def _tables(g: Graph, relation: Relation) -> tuple[Table, ...]:
    return g._nodes[relation.src], g._nodes[relation.dst], relation.edges


@contextmanager
def _attempt(scope: Scope, relation: Relation) -> Iterator[None]:
    """If native code meets a deferred tensor, the functions must run again, unrecorded."""
    before = relation.edges.fields.copy()
    try:
        yield
    except Exception as error:
        if not scope.gives_up_after(error):
            raise
        relation.edges.fields.clear()
        relation.edges.fields.update(before)


@contextmanager
def _closing(recording: Recording) -> Iterator[None]:
    """An error leaves no mode and no deferred tensor behind. Ctrl-C does not wait for those."""
    try:
        yield
    except BaseException as error:
        recording.close()
        if not isinstance(error, Exception):
            raise
        # A checkpoint raises once it has all that it saved, and would count whatever came after.
        if recording.reachable() and type(error).__module__ != "torch.utils.checkpoint":
            with suppress(Exception):
                recording.compute_all("an error")
        raise


def _values(fields: Fields) -> dict[str, Any]:
    """Without their deferred tensors, which then live only if the user kept them."""
    return {name: x._value if isinstance(x, Deferred) else x for name, x in fields.items()}


def _sent(scope: Scope, g: Graph, relation: Relation, func: Any, part: Part | None) -> Messages:
    _, ids, receivers = part or (None, None, None)
    if isinstance(func, _Message):
        operands = operands_of(g, relation, func, ids, receivers)
        try:
            with DisableTorchFunction():
                given = filter(None, operands)
                return {func.out_field: sources.builtin(scope, scope.adjacency, func._op, *given)}
        except Unknown:
            return {func.out_field: compute(scope.adjacency, func._op, None, *operands)}
    adjacency = relation.adjacency if ids is None else relation.adjacency.select(ids)
    with _closing(recording := Recording(scope)):
        batch = partial(_RecordedEdges, recording, g, relation, adjacency, ids, receivers)
        sent = _values(call(func, "message", batch(), relation.edges, recording))
        waiting = [x for x in sent.values() if isinstance(x, Value)]
        opaque = [x for x in waiting if not x.template.expr]
        recording.finish(opaque, waiting)
    return sent


def _reduced(
    scope: Scope, g: Graph, relation: Relation, func: Any, sent: Messages, part: Part | None
) -> Fields:
    buckets = Buckets(g, relation, part)
    mail = Mail(scope, sent, buckets.split)
    if not all(isinstance(x, Value) or sources.fits(scope, ("e", x, "")) for x in sent.values()):
        scope.note_stop("messages that cannot be recorded")
        return reduce_by_degree(g, relation, func, mail.computed(), part)

    table, recording = buckets.table, MailboxRecording(scope, mail)
    rows = cache(partial(_rows, table, receivers=part and part.receivers))
    with _closing(recording):
        for i, ids in enumerate(buckets.nodes):
            if recording.is_whole:
                batch = partial(_RecordedNodes, recording, table, ids, g.idtype, rows)
                result = _values(call(func, "reduce", batch(buckets.shapes[i]), table, recording))
                recording.end(result)
                if recording.is_whole and recording.serves_all:
                    break
                if recording.is_whole and not scope.pays_for(len(buckets.shapes)):
                    recording.compute_all("a size was read, and the buckets are small")
            else:
                mailbox = {name: mail.part(name, i) for name in sent}
                recording.results.append(buckets.reduce(func, ids, mailbox))
        fields = recording.for_all_nodes(buckets.of_nodes) if recording.is_whole else None
        if fields is not None:
            return {name: buckets.with_initial_rows(name, x) for name, x in fields.items()}
    return buckets.joined(recording.results)


def _rows(table: Table, name: str, receivers: Tensor | None) -> Tensor:
    return table.intact(name) if receivers is None else table.gather(name, receivers)


def _unwatched(read: Callable[..., Tensor], *args: Any) -> Tensor:
    """The checks of a field look at its memory, which would end a recording."""
    with DisableTorchFunction():
        return read(*args)


class _UnwatchedFields(FieldView):
    __slots__ = ()

    def __getitem__(self, name: str) -> Tensor:
        return _unwatched(self._table.read, name)


def _at_end(table: Table, name: str, recording: Recording, end: End, rows: Tensor | None) -> Tensor:
    scope = recording.scope
    operand = end, table.read(name) if rows is None else table.gather(name, rows), name
    if recording.is_open and scope.is_in_own_modes() and sources.fits(scope, operand):
        return recording.defer(sources.builtin(scope, scope.adjacency, "copy", operand))
    return compute(scope.adjacency, "copy", None, operand)


class _RecordedEdges(EdgeBatch):
    def __init__(
        self,
        recording: Recording,
        g: Graph,
        relation: Relation,
        adjacency: Adjacency,
        ids: Tensor | None,
        receivers: Tensor | None,
    ) -> None:
        super().__init__(g, relation, adjacency, ids)
        at_end, edges = partial(_unwatched, _at_end), relation.edges
        self.src = lazily(g._nodes[relation.src], at_end, recording, "u", None)
        self.dst = lazily(g._nodes[relation.dst], at_end, recording, "v", receivers)
        at_ids = partial(_unwatched, Table.gather)
        self.data = _UnwatchedFields(edges) if ids is None else lazily(edges, at_ids, ids)


class _RecordedNodes(NodeBatch):
    def __init__(
        self,
        recording: MailboxRecording,
        table: Table,
        ids: Tensor,
        idtype: torch.dtype,
        rows: Callable[[str], Tensor],
        shape: tuple[int, int],
    ) -> None:
        super().__init__(table, ids, idtype)
        self._recording = recording
        self.mailbox.update(recording.begin(*shape))
        self.data: LazyFields = lazily(table, _node_field, recording, rows, ids)

    def nodes(self) -> Tensor:
        self._recording.note_size()
        return super().nodes()

    def batch_size(self) -> int:
        self._recording.note_size()
        return super().batch_size()

    __len__ = batch_size


def _node_field(
    table: Table, name: str, recording: MailboxRecording, rows: Callable[[str], Tensor], ids: Tensor
) -> Tensor:
    return recording.node_field(partial(rows, name), Delivery(table.gather, name, ids))
