"""Checks on arguments that are not ids: graphs, lists of names and real numbers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mpkernels._errors import DGLError

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph


def as_graph(g: object) -> DGLGraph:
    """``checked_graph``, for the modules that the graph class itself imports."""
    from mpkernels._graphs.graph import checked_graph

    return checked_graph(g)


def as_names(names: object, what: str) -> list[Any]:
    """Names of fields or types. A string is one name, and ``None`` is none."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    if not isinstance(names, Iterable):
        raise DGLError(f"{what} must be a list of names, but got {names!r:.80}")
    return list(names)


def as_real(value: Any, what: str) -> float:
    try:
        return value.__float__()  # float() would read a string too
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise DGLError(f"{what} must be a number, but got {value!r:.80}") from None
