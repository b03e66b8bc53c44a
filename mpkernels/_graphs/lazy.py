"""Fields that are gathered when they are first read. Most fields of most blocks never are."""

from __future__ import annotations

from collections import UserDict
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.partition import Partition
from mpkernels._adjacency.tracing import built_to_last, in_transform, is_traced
from mpkernels._graphs.storage import NID, Fields, Table


class _Pending:
    """The rows ``ids`` of ``source``, or all of it, on ``device``. They are kept once gathered."""

    def __init__(self, source: Tensor | _Pending, ids: Tensor | None, device: torch.device) -> None:
        self._recipe = source, ids  # one attribute, so that no thread sees half of a change
        self._device = device

    def value(self) -> Tensor:
        if is_traced() or in_transform():  # Their tensors must not outlive them.
            return self._gather()
        value = built_to_last(self._gather)
        self._recipe = value, None
        return value

    def _gather(self) -> Tensor:
        source, ids = self._recipe
        whole = _value(source)
        return (whole if ids is None else whole.index_select(0, ids)).to(self._device)


def _value(field: Tensor | _Pending) -> Tensor:
    return field.value() if isinstance(field, _Pending) else field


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


def take_later(table: Table, ids: Tensor, idtype: torch.dtype) -> Table:
    """Some rows of a table, with their old ids as the field ``NID``. No user may hold ``ids``."""
    sources = table.fields.data if isinstance(table.fields, _LazyFields) else table.fields
    pending = {name: _Pending(source, ids, ids.device) for name, source in sources.items()}
    fields = _holding({**pending, NID: ids.to(idtype, copy=True)})
    return table.like(Partition([ids.shape[0]], ids.device), fields)


def moved(fields: Fields, device: torch.device, **kwargs: Any) -> Fields:
    """Fields on another device. A lazy one goes there only when it is read."""

    def move(field: Tensor | _Pending) -> Any:
        if isinstance(field, _Pending):
            return _Pending(field, None, device)
        return field.to(device, **kwargs)

    if isinstance(fields, _LazyFields):
        return _holding({name: move(field) for name, field in fields.data.items()})
    return {name: move(field) for name, field in fields.items()}
