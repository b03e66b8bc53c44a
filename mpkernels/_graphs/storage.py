"""What a graph is made of: a table for each node type, and a relation for each edge type.

A homogeneous graph has one of each. A block is one relation between two different tables.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency, End
from mpkernels._adjacency.partition import Partition
from mpkernels._adjacency.tracing import sizes_differ
from mpkernels._errors import DGLError

Kind = Literal["node", "edge"]
Fields = dict[str, Tensor]
Canonical = tuple[str, str, str]
Initializer = Callable[[tuple[int, ...], torch.dtype, torch.device, slice], Tensor]

NID = EID = "_ID"
"""The field in which a piece of a graph keeps the ids that it had in the whole."""

NTYPE = ETYPE = "_TYPE"
"""The field in which a graph that merges several types keeps the id of each row's type."""


def zero_initializer(
    shape: tuple[int, ...], dtype: torch.dtype, ctx: torch.device, id_range: slice
) -> Tensor:
    """Zeros, the default. ``id_range`` has the ids of the rows, and ``ctx`` is the device."""
    return torch.zeros(shape, dtype=dtype, device=ctx)


class MissingField(DGLError, KeyError):
    """Also a ``KeyError``, so that ``get`` and ``pop`` work on fields as on any mapping."""

    __str__ = Exception.__str__


def missing(what: str, name: object, present: Iterable[str]) -> MissingField:
    names = ", ".join(map(repr, present)) or "none"
    return MissingField(f"there is no {what} {name!r}; those that exist: {names}")


class Table:
    """The nodes or edges of one type: their fields, and how a batch's members share them.

    ``end`` is set only in a block: ``"u"`` for sources, which stand first, and ``"v"`` for
    destinations. ``initializers`` are by field, with the default under ``None``. Tables share
    them, so they are replaced and never edited.
    """

    __slots__ = ("end", "fields", "initializers", "kind", "name", "rows")

    def __init__(
        self,
        kind: Kind,
        name: str,
        rows: Partition,
        fields: Fields,
        end: End | None = None,
        initializers: Mapping[str | None, Initializer] | None = None,
    ) -> None:
        self.kind: Kind = kind
        self.end: End | None = end
        self.name, self.rows, self.fields = name, rows, fields
        self.initializers = initializers

    def like(self, rows: Partition, fields: Fields) -> Table:
        return Table(self.kind, self.name, rows, fields, self.end, self.initializers)

    def copy(self) -> Table:
        """A table with the same tensors, whose set of fields is its own."""
        return self.like(self.rows, self.fields.copy())

    def read(self, name: str) -> Tensor:
        if name not in self.fields:
            raise missing(f"{self.kind} field", name, self.fields)
        return self.fields[name]

    def write(self, fields: Mapping[str, Tensor], ids: Tensor | None = None) -> None:
        """Sets whole fields, or their rows ``ids``. An error leaves every field as it was."""
        for name, value in fields.items():
            self.check(name, value, self.rows.total if ids is None else ids.shape[0])
        if ids is not None:
            fields = {name: self._patched(name, ids, value) for name, value in fields.items()}
        self.fields.update(fields)

    def check(self, name: str, value: object, count: int) -> None:
        """Raises unless ``value`` can be ``count`` rows of a field."""
        if not isinstance(value, Tensor):
            problem = f"must be a tensor, but got {type(value).__name__}"
        elif value.dim() == 0 or sizes_differ(value.shape[0], count):
            problem = f"needs {count} rows, one for each {self.kind}, "
            problem += f"but has shape {tuple(value.shape)}"
        elif value.device != self.rows.device:
            problem = f"is on {value.device}, but the graph is on {self.rows.device}"
        else:
            return
        raise DGLError(f"{self.kind} field {name!r} {problem}")

    def initial_rows(self, name: str, like: Tensor, start: int, count: int) -> Tensor:
        """What ``count`` rows from ``start`` on hold by default, in a field with rows ``like``."""
        chosen = self.initializers or {}
        initializer = chosen.get(name, chosen.get(None, zero_initializer))
        shape = (count, *like.shape[1:])
        rows = initializer(shape, like.dtype, self.rows.device, slice(start, start + count))
        if not isinstance(rows, Tensor) or rows.shape != shape:
            found = describe(rows) if isinstance(rows, Tensor) else type(rows).__name__
            raise DGLError(
                f"the initializer of {self.kind} field {name!r} must give a tensor of shape "
                f"{shape}, but gave {found}"
            )
        return rows.to(self.rows.device, like.dtype)

    def _patched(self, name: str, ids: Tensor, value: Tensor) -> Tensor:
        """A field with some rows replaced. The old tensor stays whole: others may hold it."""
        old = self.fields.get(name)
        if old is None:
            old = self.initial_rows(name, value, 0, self.rows.total)
        elif (old.dtype, old.shape[1:]) != (value.dtype, value.shape[1:]):
            raise DGLError(
                f"{self.kind} field {name!r} is {describe(old)}, "
                f"so some of its rows cannot become {describe(value)}"
            )
        return old.index_copy(0, ids.long(), value)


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
        self._table.check(name, value, self._table.rows.total)
        self._table.fields[name] = value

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
        self._table.write(dict(other, **fields))


def describe(field: Tensor) -> str:
    """A tensor's type and shape, such as ``float32[34, 16]``."""
    return f"{str(field.dtype).removeprefix('torch.')}{list(field.shape)}"
