"""Fields that are gathered when they are first read. Most fields of most blocks never are."""

from __future__ import annotations

from collections import UserDict
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from mpkernels._adjacency.segments import Segments
from mpkernels._adjacency.streams import build_for_streams, wait_for_builds
from mpkernels._arguments import checked_name
from mpkernels._errors import DGLError
from mpkernels._graphs.rows import derived, gathered
from mpkernels._graphs.storage import NID, Fields, Kind, Table, missing
from mpkernels._torch import InferenceMode, in_transform
from mpkernels._tracing import is_traced, sizes_differ


class Pending:
    """The rows ``ids`` of ``source``, or all of it, on ``device``. They are kept once gathered."""

    def __init__(self, source: Tensor | Pending, ids: Tensor | None, device: torch.device) -> None:
        # One attribute, so that no thread sees half of a change.
        self._recipe = source, ids, source.shape[0] if isinstance(source, Tensor) else None
        self._device = device

    def value(self) -> Tensor:
        if is_traced() or in_transform():  # Their tensors must not outlive them.
            return self._gather()
        value, ids, _ = self._recipe
        if ids is not None or isinstance(value, Pending):
            value = build_for_streams(self._device, self._gather)
            self._recipe = value, None, None
        wait_for_builds(self._device)
        return value

    def origin(self) -> Tensor:
        """The tensor that the rows will come from in the end."""
        source = self._recipe[0]
        return source.origin() if isinstance(source, Pending) else source

    def _gather(self) -> Tensor:
        source, ids, count = self._recipe
        whole, what = _value(source), "the tensor that this field is gathered from"
        if ids is not None:
            if count is not None and (not whole.dim() or sizes_differ(whole.shape[0], count)):
                raise DGLError(f"{what} had {count} rows, but now has shape {tuple(whole.shape)}")
            whole = gathered(what, whole, ids)
        return _sent(what, whole, self._device)


def _sent(what: str, field: Tensor, device: torch.device, **kwargs: Any) -> Tensor:
    if field.device == device:
        return field
    return derived(what, field, 0, lambda x: x.to(device, **kwargs))


def _value(field: Tensor | Pending) -> Tensor:
    return field.value() if isinstance(field, Pending) else field


class LazyFields(UserDict[str, Any]):
    """A dictionary of fields, in which some are gathered at their first read.

    Such a field is ``Pending``, which copies share, or a ``partial``, which is for one reader.
    """

    kind: Kind = "node"

    def __init__(self, kind: Kind, data: dict[str, Any]) -> None:
        self.kind, self.data = kind, data

    def __getitem__(self, name: str) -> Tensor:
        if (name if type(name) is str else checked_name(name)) not in self.data:
            raise missing(f"{self.kind} field", name, self.data)
        if isinstance(self.data[name], partial):
            self.data[name] = self.data[name]()
        return _value(self.data[name])

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> LazyFields:
        return LazyFields(self.kind, self.data.copy())


def _entries(table: Table) -> dict[str, Any]:
    return table.fields.data if isinstance(table.fields, LazyFields) else table.fields


def row_models(table: Table) -> Fields:
    """For each field, a tensor whose rows have its shape and type. Nothing is gathered."""
    return {n: x.origin() if isinstance(x, Pending) else x for n, x in _entries(table).items()}


def take_later(table: Table, ids: Tensor, idtype: torch.dtype) -> Table:
    """Some rows of a table, with their old ids as the field ``NID``. No user may hold ``ids``."""
    if not is_traced() and ids.is_inference():  # A learned field's gather saves them for backward.
        with InferenceMode(False):
            ids = ids.clone()
    pending = {
        name: Pending(x if isinstance(x, Pending) else table.intact(name), ids, ids.device)
        for name, x in _entries(table).items()
    }
    fields: Any = LazyFields(table.kind, {**pending, NID: ids.to(idtype, copy=True)})
    return table.like(Segments([ids.shape[0]], ids.device), fields)


def add_later(table: Table, name: str, source: Tensor, ids: Tensor) -> None:
    """Makes the rows ``ids`` of ``source`` a field. No user may hold ``ids``."""
    entries = {**_entries(table), name: Pending(source, ids, table.rows.device)}
    table.fields = cast("Fields", LazyFields(table.kind, entries))


def moved(fields: Fields, device: torch.device, **kwargs: Any) -> Any:
    """Fields on another device. A lazy one goes there only when it is read."""

    def move(name: str, field: Tensor | Pending) -> Any:
        if isinstance(field, Pending):
            return Pending(field, None, device)
        return _sent(f"field {name!r}", field, device, **kwargs)

    if isinstance(fields, LazyFields):
        return LazyFields(fields.kind, {name: move(name, x) for name, x in fields.data.items()})
    return {name: move(name, field) for name, field in fields.items()}
