"""What describes fields, what fills them by default, and how those of several tables join."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch

from mpkernels._errors import DGLError
from mpkernels._graphs.storage import Fields, Initializer, Kind, Table, describe

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph, EdgeType


class Scheme(NamedTuple):
    """The shape and the type of one row of a field."""

    shape: tuple[int, ...]
    dtype: torch.dtype


def node_attr_schemes(g: DGLGraph, ntype: str | None = None) -> dict[str, Scheme]:
    """The row shape and the type of each node field."""
    return _schemes(g._node_table(ntype))


def edge_attr_schemes(g: DGLGraph, etype: EdgeType = None) -> dict[str, Scheme]:
    """The row shape and the type of each edge field."""
    return _schemes(g._relation(etype).edges)


def set_n_initializer(
    g: DGLGraph, initializer: Initializer, field: str | None = None, ntype: str | None = None
) -> None:
    """Sets what nodes that are given no value hold, in one field or by default in all.

    ``initializer`` has the arguments of ``init.zero_initializer``.
    """
    _set_initializer(g._node_table(ntype), initializer, field)


def set_e_initializer(
    g: DGLGraph, initializer: Initializer, field: str | None = None, etype: EdgeType = None
) -> None:
    """As ``set_n_initializer``, for edges."""
    _set_initializer(g._relation(etype).edges, initializer, field)


def concat_fields(
    kind: Kind, parts: dict[int, Fields], names: Iterable[str], label: Callable[[int], str]
) -> Fields:
    """The fields ``names`` of all ``parts``, end to end. ``label`` names a part in an error."""
    joined = {}
    for name in names:
        # torch.cat notices unequal shapes for free, so the cause is sought only after a failure.
        try:
            values = [fields[name] for fields in parts.values()]
            joined[name] = torch.cat(values)
        except (KeyError, RuntimeError):
            _check_alike(f"{kind} field", name, parts, label)
            raise
        if len({value.dtype for value in values}) > 1:
            _check_alike(f"{kind} field", name, parts, label)
    return joined


def fields_to_concat(tables: Sequence[Table]) -> dict[int, Fields]:
    """Tables' fields by position. One with no rows adds nothing to a field, so need not have it."""
    parts = {i: table.fields for i, table in enumerate(tables) if table.rows.total}
    if parts:
        return parts
    position, fullest = max(enumerate(tables), key=lambda item: len(item[1].fields))
    return {position: fullest.fields}


def _check_alike(
    what: str, name: str, parts: dict[int, Fields], label: Callable[[int], str]
) -> None:
    first = next(iter(parts))
    for position, fields in parts.items():
        if name not in fields:
            raise DGLError(f"{label(position)} has no {what} {name!r}, only {list(fields)}")
        value, model = fields[name], parts[first][name]
        if (value.dtype, value.shape[1:]) != (model.dtype, model.shape[1:]):
            raise DGLError(
                f"{what} {name!r} is {describe(model)} in {label(first)}, "
                f"but {describe(value)} in {label(position)}"
            )


def _schemes(table: Table) -> dict[str, Scheme]:
    return {name: Scheme(tuple(x.shape[1:]), x.dtype) for name, x in table.fields.items()}


def _set_initializer(table: Table, initializer: Initializer, field: str | None) -> None:
    if not callable(initializer):
        raise DGLError(f"an initializer must be a function, but got {initializer!r:.80}")
    table.initializers = {**(table.initializers or {}), field: initializer}
