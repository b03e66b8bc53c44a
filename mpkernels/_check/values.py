"""What a program's variable may stand for. Our own modules say what is offered."""

import ast
import importlib
import inspect
import operator
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import A_GRAPH, advice

_PACKAGES = ("dgl", "mpkernels")
LACKING = object()
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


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


class Use(NamedTuple):
    place: str
    line: int
    name: str
    advice: str


def use_of(place: str, line: int, path: str) -> Use:
    """The use of a name that is lacking, with what to do about it."""
    owner, _, name = path.rpartition(".")
    if is_offered(path):
        return Use(place, line, f"The module {path}", f"Use `from {owner} import {name}`")
    if path.startswith("mpkernels.") and is_offered(path.replace("mpkernels", "dgl", 1)):
        return Use(place, line, path, "Import dgl, and use `python -m mpkernels run`")
    return Use(place, line, path, advice(A_GRAPH if owner.endswith("DGLGraph") else owner, name))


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


def unknown_keywords(function: Any, keywords: list[ast.keyword]) -> Iterator[ast.keyword]:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # It is lacking, or written in C.
        return
    if all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        yield from (x for x in keywords if x.arg and x.arg not in parameters)


def outcome(test: ast.expr, scope: Mapping[str, Name | Value]) -> bool | None:
    """What the condition of an ``if`` comes to, if it is one that programs guard names with."""
    match test:
        case ast.Name("TYPE_CHECKING") | ast.Attribute(_, "TYPE_CHECKING"):
            return False
        case ast.Compare(
            ast.Attribute(ast.Name(name), "__version__"), [op], [ast.Constant(str(other))]
        ) if type(op) in _COMPARISONS and isinstance(package := scope.get(name), Name):
            if isinstance(version := package.attribute("__version__").value, str):
                return bool(_COMPARISONS[type(op)](version, other))
    return None
