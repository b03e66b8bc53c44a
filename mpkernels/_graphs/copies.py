"""The same structure under other fields, on another device or with another id type."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from mpkernels._adjacency.partition import Partition
from mpkernels._adjacency.tracing import undone_later
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.lazy import moved
from mpkernels._graphs.storage import Fields, Table

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph


@contextmanager
def local_scope(g: DGLGraph) -> Iterator[None]:
    """Fields set or deleted inside the ``with`` block are restored when it ends.

    So are nodes and edges that were added or removed. A tensor edited in place stays edited.
    """
    nodes, relations = g._nodes, g._relations
    saved = [(table, table.fields) for table in g._tables()]

    def install(fields_of: list[tuple[Table, Fields]]) -> None:
        g._nodes, g._relations = nodes, relations
        for table, fields in fields_of:
            table.fields = fields

    undone_later(install, [(table, fields.copy()) for table, fields in saved])
    try:
        yield
    finally:
        undone_later(install, saved)


def clone(g: DGLGraph) -> DGLGraph:
    """A graph on which setting or deleting fields leaves this one alone. Tensors are shared."""
    relations = [relation._replace(edges=relation.edges.copy()) for relation in g._relations]
    return g._with([table.copy() for table in g._nodes], relations)


def to(g: DGLGraph, device: torch.device | str | int | None, **kwargs: Any) -> DGLGraph:
    """The graph and its fields on ``device``: itself, if it is there already.

    ``kwargs``, such as ``non_blocking``, go to ``Tensor.to``.
    """
    target = g.device if device is None else resolve_device(device)
    if target == g.device:
        return g

    def move(table: Table) -> Table:
        fields = moved(table.fields, target, **kwargs)
        return table.like(Partition(table.rows.lengths, target), fields)

    relations = [
        relation._replace(
            adjacency=relation.adjacency.to(target, kwargs.get("non_blocking", False)),
            edges=move(relation.edges),
        )
        for relation in g._relations
    ]
    return g._with([move(table) for table in g._nodes], relations)


def cpu(g: DGLGraph) -> DGLGraph:
    """The graph and its fields on the CPU."""
    return to(g, "cpu")


def astype(g: DGLGraph, idtype: torch.dtype | None) -> DGLGraph:
    """The graph with ``idtype`` as the type of the ids that it returns."""
    if idtype is None or idtype is g.idtype:
        return g
    converted = clone(g)
    converted._idtype = checked_idtype(idtype)
    return converted


def as_int32(g: DGLGraph) -> DGLGraph:
    """The graph with int32 ids."""
    return astype(g, torch.int32)


def as_int64(g: DGLGraph) -> DGLGraph:
    """The graph with int64 ids."""
    return astype(g, torch.int64)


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
