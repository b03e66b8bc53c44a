"""What a program's variable may stand for. Our own modules say what is offered."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import NamedTuple

from mpkernels._dglgraph import DGLGraph

_PACKAGES = ("dgl", "mpkernels")
LACKING = object()


class Name(NamedTuple):
    """Something under ``dgl``, and what we have for it."""

    path: str
    value: object

    def attribute(self, name: str) -> "Name":
        value = LACKING if self.value is LACKING else getattr(self.value, name, LACKING)
        return Name(f"{self.path}.{name}", value)


@dataclass
class Value:
    """One of the program's own values, which may turn out to be a graph."""

    is_graph: bool = False
    attributes: dict[str, "Value"] = field(default_factory=dict)


def is_ours(path: str) -> bool:
    return path.partition(".")[0] in _PACKAGES


def imported(path: str) -> Name | Value:
    """Only our own modules are ever imported."""
    if not is_ours(path):
        return Value()
    try:
        return Name(path, importlib.import_module(path))
    except ImportError:
        return Name(path, LACKING)


def is_offered(path: str) -> bool:
    try:
        pkgutil.resolve_name(path)
    except (AttributeError, ImportError, ValueError):
        return False
    return True


def starred(module: Name | Value) -> list[str]:
    if isinstance(module, Value) or module.value is LACKING:
        return []
    return getattr(module.value, "__all__", [x for x in vars(module.value) if x[0] != "_"])


def is_graph_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, DGLGraph)


def makes_a_graph(function: object) -> bool:
    returned = getattr(function, "__annotations__", {}).get("return", function)
    return is_graph_class(returned) or str(returned) in ("DGLGraph", "G", "~G")
