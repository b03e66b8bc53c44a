"""What a graph is made of: a table for each node type, and a relation for each edge type.

A homogeneous graph has one of each. A block is one relation between two different tables.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import checked_name
from mpkernels._backends.contraction import End
from mpkernels._deferring import Unstored
from mpkernels._errors import DGLError
from mpkernels._graphs.rows import derived, describe, gathered, with_rows
from mpkernels._limits import check_room
from mpkernels._tensors import check_dense, check_storage, is_cut_short
from mpkernels._tracing import sizes_differ

Kind = Literal["node", "edge"]
Fields = dict[str, Tensor]
Canonical = tuple[str, str, str]
Initializer = Callable[[tuple[int, ...], torch.dtype, torch.device, slice], Tensor]
Initializers = Mapping[str | None, Initializer] | None
_Made = TypeVar("_Made")

NID = EID = "_ID"
"""The field in which a subgraph keeps the ids that it had in the whole."""

NTYPE = ETYPE = "_TYPE"
"""The field in which a graph that merges several types keeps the id of each row's type."""


def zero_initializer(
    shape: tuple[int, ...], dtype: torch.dtype, ctx: torch.device, id_range: slice
) -> Tensor:
    """The default initialiser: zeros of ``shape`` and ``dtype``, on the device ``ctx``.

    ``shape`` starts with the number of rows, and ``id_range`` is the slice of their ids.
    """
    return torch.zeros(shape, dtype=dtype, device=ctx)


class MissingField(DGLError, KeyError):
    """Also a ``KeyError``, so that ``get`` and ``pop`` work on fields as on any mapping."""

    __str__ = Exception.__str__


def missing(what: str, name: object, present: Iterable[str]) -> MissingField:
    names = ", ".join(map(repr, present)) or "none"
    return MissingField(f"there is no {what} {name!r}; those that exist: {names}")


class Table:
    """The nodes or edges of one type: their fields, and how they divide among a batch's members.

    ``end`` is set only in a block: ``"u"`` for sources, which stand first, and ``"v"`` for
    destinations. ``initializers`` are by field, with the default under ``None``. Tables share
    them, so they are replaced and never edited.
    """

    __slots__ = ("end", "fields", "initializers", "kind", "name", "rows")

    def __init__(
        self,
        kind: Kind,
        name: str,
        rows: Segments,
        fields: Fields,
        end: End | None = None,
        initializers: Initializers = None,
    ) -> None:
        self.kind: Kind = kind
        self.end: End | None = end
        self.name, self.rows, self.fields = name, rows, fields
        self.initializers = initializers

    def like(self, rows: Segments, fields: Fields) -> Table:
        return Table(self.kind, self.name, rows, fields, self.end, self.initializers)

    def copy(self) -> Table:
        """A table with the same tensors, whose set of fields is its own."""
        return self.like(self.rows, self.fields.copy())

    def read(self, name: str) -> Tensor:
        if (name if type(name) is str else checked_name(name)) not in self.fields:
            raise missing(f"{self.kind} field", name, self.fields)
        return self.fields[name]

    def label(self, name: str) -> str:
        return f"{self.kind} field {name!r}"

    def intact(self, name: str) -> Tensor:
        """A field that is checked again, since its tensor may have been resized in place."""
        value = self.read(name)
        self.check(name, value, self.rows.total)
        return value

    def dense(self, name: str) -> Tensor:
        """An intact field that is not sparse."""
        value = self.intact(name)
        check_dense(value, self.label(name))
        return value

    def derive(self, name: str, rows: int, make: Callable[[Tensor], _Made]) -> _Made:
        """What ``make`` gives for a field. It needs memory for ``rows`` rows."""
        return derived(self.label(name), self.intact(name), rows, make)

    def gather(self, name: str, ids: Tensor) -> Tensor:
        """The rows ``ids`` of a field. They are in range."""
        return gathered(self.label(name), self.intact(name), ids)

    def gather_all(self, ids: Tensor) -> Fields:
        return {name: self.gather(name, ids) for name in self.fields}

    def extended(self, name: str, old: Tensor, new: Tensor) -> Tensor:
        """Two runs of rows for a field, end to end."""
        if (old.dtype, old.shape[1:]) != (new.dtype, new.shape[1:]):
            raise DGLError(
                f"{self.label(name)} is {describe(old)}, so its new rows cannot be {describe(new)}"
            )
        odd = old if new.layout == torch.strided else new
        rows = old.shape[0] + new.shape[0]
        return derived(self.label(name), odd, rows, lambda _: torch.cat([old, new]))

    def write(self, fields: Mapping[str, Tensor], ids: Tensor | None = None) -> None:
        """Sets whole fields, or their rows ``ids``. An error leaves every field as it was."""
        for name, value in fields.items():
            self.check(name, value, self.rows.total if ids is None else ids.shape[0])
        if ids is not None:
            fields = {name: self._patched(name, ids, value) for name, value in fields.items()}
        self.fields.update(fields)

    def check(self, name: str, value: Tensor, count: int) -> None:
        """Raises unless ``value`` can be read as ``count`` rows of a field."""
        self.check_fits(name, value, count)
        if not isinstance(value, Unstored) and is_cut_short(value):
            raise DGLError(
                f"{self.label(name)} is {describe(value)}, but its storage was resized to less"
            )

    def check_fits(self, name: str, value: object, count: int) -> None:
        """Enough to store ``value``. Its storage may yet be resized, so each reader checks that."""
        if type(name) is not str:
            checked_name(name)
        if not isinstance(value, Tensor):
            problem = f"must be a tensor, but got {type(value).__name__}"
        elif value.is_nested:
            problem = "must have rows of one shape, but is a nested tensor"
        elif not (shape := value.shape) or sizes_differ(shape[0], count):
            problem = f"needs {count} rows, one for each {self.kind}, "
            problem += f"but has shape {tuple(value.shape)}"
        elif value.device != self.rows.device:
            problem = f"is on {value.device}, but the graph is on {self.rows.device}"
        else:
            return
        raise DGLError(f"{self.label(name)} {problem}")

    def initial_rows(self, name: str, like: Tensor, start: int, count: int) -> Tensor:
        """What ``count`` rows from ``start`` on hold by default, in a field with rows ``like``."""
        chosen = self.initializers or {}
        initializer = chosen.get(name, chosen.get(None, zero_initializer))
        shape = (count, *like.shape[1:])
        check_room(math.prod(shape) * like.dtype.itemsize, self.label(name), self.rows.device)
        rows = initializer(shape, like.dtype, self.rows.device, slice(start, start + count))
        if not isinstance(rows, Tensor) or rows.shape != shape:
            found = describe(rows) if isinstance(rows, Tensor) else type(rows).__name__
            raise DGLError(
                f"the initializer of {self.label(name)} must give a tensor of shape "
                f"{shape}, but gave {found}"
            )
        check_storage(rows, f"what the initializer of {self.label(name)} gave")
        return rows.to(self.rows.device, like.dtype)

    def _patched(self, name: str, ids: Tensor, value: Tensor) -> Tensor:
        """A field with some rows replaced. The old tensor stays whole: others may hold it."""
        what, count = self.label(name), self.rows.total
        old = self.intact(name) if name in self.fields else self.initial_rows(name, value, 0, count)
        if (old.dtype, old.shape[1:]) != (value.dtype, value.shape[1:]):
            raise DGLError(
                f"{what} is {describe(old)}, so some of its rows cannot become {describe(value)}"
            )
        check_dense(value, what)
        return derived(what, old, count, lambda x: with_rows(x, ids.long(), value))


class Relation(NamedTuple):
    """The edges of one type."""

    adjacency: Adjacency
    edges: Table
    src: int  # the place of the sources' table among the graph's node tables
    dst: int


class FieldView(MutableMapping[str, Tensor]):
    """The fields of a graph's nodes or edges, as a dictionary that checks what it is given."""

    __slots__ = ("_table",)

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getitem__(self, name: str) -> Tensor:
        return self._table.read(name)

    def __setitem__(self, name: str, value: Tensor) -> None:
        table = self._table
        table.check_fits(name, value, table.rows.total)
        table.fields[name] = value

    def __delitem__(self, name: str) -> None:
        self._table.read(name)
        del self._table.fields[name]

    def __contains__(self, name: object) -> bool:
        return name in self._table.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.fields)

    def __len__(self) -> int:
        return len(self._table.fields)

    def __repr__(self) -> str:
        return repr(self._table.fields)

    def update(self, other: Any = (), /, **fields: Tensor) -> None:
        """Sets several fields: all of them or, on an error, none."""
        self._table.write(as_fields(other, fields))


def as_fields(given: Any, more: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of ``dict.update`` as one dictionary."""
    try:
        return dict(given, **more)
    except (TypeError, ValueError):
        raise DGLError(f"expected a dict of fields, but got {type(given).__name__}") from None
