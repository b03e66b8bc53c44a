"""Fields that are gathered when they are first read. Most fields of most blocks never are."""

from __future__ import annotations

from collections import UserDict
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.partition import Partition
from mpkernels._adjacency.tracing import built_to_last, in_transform, is_traced
from mpkernels._graphs.storage import NID, Fields, Table


class Pending:
    """The rows ``ids`` of ``source``, or all of it, on ``device``. They are kept once gathered."""

    def __init__(self, source: Tensor | Pending, ids: Tensor | None, device: torch.device) -> None:
        self._recipe = source, ids  # one attribute, so that no thread sees half of a change
        self._device = device

    def value(self) -> Tensor:
        if is_traced() or in_transform():  # Their tensors must not outlive them.
            return self._gather()
        value = built_to_last(self._gather)
        self._recipe = value, None
        return value

    def origin(self) -> Tensor:
        """The tensor that the rows will come from in the end."""
        source = self._recipe[0]
        return source.origin() if isinstance(source, Pending) else source

    def _gather(self) -> Tensor:
        source, ids = self._recipe
        whole = _value(source)
        return (whole if ids is None else whole.index_select(0, ids)).to(self._device)


def _value(field: Tensor | Pending) -> Tensor:
    return field.value() if isinstance(field, Pending) else field


class _LazyFields(UserDict[str, Any]):
    """Stands in for a table's dictionary. Copies share what is pending, so it is gathered once."""

    def __getitem__(self, name: str) -> Tensor:
        return _value(self.data[name])

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> _LazyFields:
        return _holding(self.data.copy())


def _holding(entries: dict[str, Any]) -> Any:
    fields = _LazyFields()
    fields.data = entries
    return fields


def _entries(table: Table) -> dict[str, Any]:
    return table.fields.data if isinstance(table.fields, _LazyFields) else table.fields


def take_later(table: Table, ids: Tensor, idtype: torch.dtype) -> Table:
    """Some rows of a table, with their old ids as the field ``NID``. No user may hold ``ids``."""
    pending = {name: Pending(source, ids, ids.device) for name, source in _entries(table).items()}
    fields = _holding({**pending, NID: ids.to(idtype, copy=True)})
    return table.like(Partition([ids.shape[0]], ids.device), fields)


def add_later(table: Table, name: str, source: Tensor, ids: Tensor) -> None:
    """Makes the rows ``ids`` of ``source`` a field. No user may hold ``ids``."""
    table.fields = _holding({**_entries(table), name: Pending(source, ids, table.rows.device)})


def moved(fields: Fields, device: torch.device, **kwargs: Any) -> Fields:
    """Fields on another device. A lazy one goes there only when it is read."""

    def move(field: Tensor | Pending) -> Any:
        if isinstance(field, Pending):
            return Pending(field, None, device)
        return field.to(device, **kwargs)

    if isinstance(fields, _LazyFields):
        return _holding({name: move(field) for name, field in fields.data.items()})
    return {name: move(field) for name, field in fields.items()}
