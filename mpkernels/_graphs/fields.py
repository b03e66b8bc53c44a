"""What describes fields, what fills them by default, and how those of several tables join."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._arguments import checked_name
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.lazy import row_models
from mpkernels._graphs.rows import derived, describe
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Fields, Initializer, Table
from mpkernels._tensors import are_joinable
from mpkernels._tracing import sizes_differ


class Scheme(NamedTuple):
    """The shape and the type of one row of a field."""

    shape: tuple[int, ...]
    dtype: torch.dtype


def node_attr_schemes(g: Graph, ntype: str | None = None) -> dict[str, Scheme]:
    """The row shape and the type of each node field."""
    return _schemes(g._node_table(ntype))


def edge_attr_schemes(g: Graph, etype: EdgeType = None) -> dict[str, Scheme]:
    """The row shape and the type of each edge field."""
    return _schemes(g._relation(etype).edges)


def set_n_initializer(
    g: Graph, initializer: Initializer, field: str | None = None, ntype: str | None = None
) -> None:
    """Sets what nodes that are given no value hold, in one field or by default in all.

    ``initializer`` has the arguments of ``init.zero_initializer``.
    """
    _set_initializer(g._node_table(ntype), initializer, field)


def set_e_initializer(
    g: Graph, initializer: Initializer, field: str | None = None, etype: EdgeType = None
) -> None:
    """As ``set_n_initializer``, for edges."""
    _set_initializer(g._relation(etype).edges, initializer, field)


def edge_weights(edges: Table, name: str) -> Tensor:
    """A field of one real number for each edge, in one dimension."""
    weights, count = edges.dense(name), edges.rows.total
    if weights.numel() != count or weights.is_complex():
        raise DGLError(
            f"the weights {name!r} must be one real number for each edge, not {describe(weights)}"
        )
    return weights.reshape(count)


def _type_name(table: Table) -> str:
    return f"type {table.name!r}"


def concat_fields(
    parts: Sequence[Table], names: Iterable[str], label: Callable[[Table], str] = _type_name
) -> Fields:
    """The fields ``names`` of all ``parts``, end to end. ``label`` names a part in an error."""
    joined = {}
    for name in names:
        # A batch has many parts, so the cause is sought only after a failure or a sign of one.
        try:
            joined[name] = _concat(parts, name)
        except (LookupError, RuntimeError, DGLError):
            _check_alike(parts, name, label)
            raise
    return joined


def _concat(parts: Sequence[Table], name: str) -> Tensor:
    values = [table.fields[name] for table in parts]
    rows = sum([table.rows.total for table in parts])
    if are_joinable(values):
        joined = derived(f"field {name!r}", values[0], rows, lambda _: torch.cat(values))
        if not sizes_differ(joined.shape[0], rows):
            return joined
    raise DGLError(f"the parts of field {name!r} cannot be joined")


def tables_to_concat(tables: Sequence[Table]) -> list[Table]:
    """A table with no rows adds nothing to a field, so need not have it."""
    parts = [table for table in tables if table.rows.total]
    return parts or [max(tables, key=lambda table: len(table.fields))]


def _check_alike(parts: Sequence[Table], name: str, label: Callable[[Table], str]) -> None:
    first = parts[0]
    for table in parts:
        what = table.label(name)
        if name not in table.fields:
            raise DGLError(f"{label(table)} has no {what}, only {list(table.fields)}")
        try:
            value, model = table.intact(name), first.fields[name]
        except DGLError as error:
            raise DGLError(f"in {label(table)}, {error}") from None
        if (value.dtype, value.shape[1:]) != (model.dtype, model.shape[1:]):
            raise DGLError(
                f"{what} is {describe(model)} in {label(first)}, "
                f"but {describe(value)} in {label(table)}"
            )
        if value.layout != model.layout:
            raise DGLError(
                f"{what} is {model.layout} in {label(first)}, but {value.layout} in {label(table)}"
            )


def _schemes(table: Table) -> dict[str, Scheme]:
    return {name: Scheme(tuple(x.shape[1:]), x.dtype) for name, x in row_models(table).items()}


def _set_initializer(table: Table, initializer: Initializer, field: str | None) -> None:
    if not callable(initializer):
        raise DGLError(f"an initializer must be a function, but got {shown(initializer)}")
    table.initializers = {**(table.initializers or {}), checked_name(field): initializer}
