"""Checks on arguments that are graphs, lists and names."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._limits import MAX_COUNT

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph


def as_graph(g: object) -> DGLGraph:
    """``checked_graph``, for the modules that the graph class itself imports."""
    from mpkernels._graphs.graph import checked_graph

    return checked_graph(g)


def as_iterator(values: Any, demand: str) -> Iterator[Any]:
    """The items of anything that has them, such as a data set with only ``__getitem__``."""
    try:
        count, iterator = operator.length_hint(values), iter(values)
    except (TypeError, OverflowError):
        raise DGLError(f"{demand}, but got {type(values).__name__}") from None
    if count > MAX_COUNT:
        raise DGLError(f"{demand}, but got {count} items, which is more than {MAX_COUNT}")
    return iterator


def as_names(names: object, what: str) -> list[Any]:
    """Names of fields or types. A string is one name, and ``None`` is none."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    return [checked_name(name) for name in as_iterator(names, f"{what} must be a list of names")]


def checked_name(name: Any) -> Any:
    """A name is a string by custom, but may be any key of a dictionary other than a tensor."""
    try:
        if not isinstance(name, Tensor):
            hash(name)
            return name
    except TypeError:
        pass
    raise DGLError(f"expected the name of a field or a type, but got a {type(name).__name__}")
