"""Writes docs/api/ from the package's signatures and docstrings.

Signatures are read from the source, since what ``inspect`` prints changes with Python and torch.
Names are found in the imported package: a static reader such as griffe sees no signature in a
method that is assigned, as the graph's are, or in a builtin that a factory makes.
"""

import ast
import importlib
import inspect
import pkgutil
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import mpkernels

FOLDER = Path(__file__).parents[1] / "docs" / "api"
WIDTH = 100
NOTICE = "<!-- Written from the docstrings by `make docs`. Edit those, not this page. -->"
CONVENTIONS = """\
These arguments mean the same everywhere:

| Argument | Is |
|---|---|
| `g`, `graph`, `G` | A [`DGLGraph`](mpkernels.DGLGraph.md). Ops and most layers take one of a \
single relation |
| `ntype`, `etype` | A [type](../graphs.md#heterogeneous-graphs) of node or edge, needed \
where there are several |
| `idtype` | `torch.int32` or `torch.int64`: the type of the ids that a graph gives back |
| `device`, `output_device` | Where the result goes |
| Ids of nodes or edges | An integer, or a list, array or tensor of them. `ALL` is every one |"""


class Entry(NamedTuple):
    """A public name. Its owner is a module or a class, whose full name is ``path``."""

    path: str
    owner: Any
    name: str

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.name)

    @property
    def link(self) -> str:
        return f"[`{self.path}.{self.name}`]({self.path}.md#{self.name.lower()})"


def public_modules(module: ModuleType = mpkernels) -> Iterator[ModuleType]:
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{module.__name__}.{child.name}"))


def our_bases(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if base.__module__.startswith("mpkernels")]


def entries(path: str, owner: Any) -> list[Entry]:
    """A module's public names, or the methods and properties that we gave a class."""
    if inspect.isclass(owner):
        names = {
            name
            for base in our_bases(owner)
            for name, value in vars(base).items()
            if inspect.isroutine(value) or isinstance(value, property)
            if re.fullmatch(r"(?!_|extra_repr).*|__call__|__getitem__", name)
        }
    else:
        names = {
            name for name in getattr(owner, "__all__", vars(owner)) if not name.startswith("_")
        }
    found = [Entry(path, owner, name) for name in sorted(names, key=lambda n: (n.lower(), n))]
    return [entry for entry in found if not inspect.ismodule(entry.value)]


@cache
def source(module: str) -> ast.Module:
    return ast.parse(inspect.getsource(sys.modules[module]))


@cache
def functions(module: str) -> dict[int, ast.FunctionDef]:
    """By first line, as a code object counts it."""
    found = [node for node in ast.walk(source(module)) if isinstance(node, ast.FunctionDef)]
    return {min([f.lineno, *(d.lineno for d in f.decorator_list)]): f for f in found}


@cache
def definition(module: str, name: str) -> tuple[str, str, ast.stmt | None]:
    """Follows imports to a name's own module, its name there, and our statement that binds it."""
    for node in source(module).body:
        if isinstance(node, ast.ClassDef) and node.name == name:
            return module, name, node
        if isinstance(node, ast.Assign) and name in map(ast.unparse, node.targets):
            return module, name, node
    imports = [node for node in ast.walk(source(module)) if isinstance(node, ast.ImportFrom)]
    for origin, alias in [(node.module or "", alias) for node in imports for alias in node.names]:
        if (alias.asname or alias.name) == name:
            ours = origin.startswith("mpkernels")
            return definition(origin, alias.name) if ours else (origin, alias.name, None)
    return module, name, None


def annotation(module: str, node: ast.expr) -> str:
    """The type in words that a reader can look up: with no alias and no private class."""

    def spelled_out(word: re.Match[str]) -> str:
        home, name, statement = definition(module, word[0])
        if name in ("Graph", "Self"):  # Users meet no graph but a DGLGraph.
            return "DGLGraph"
        match statement:
            case ast.Assign(value=ast.Call(keywords=[ast.keyword(arg="bound", value=bound)])):
                return annotation(home, bound)
            case ast.Assign(value=ast.Call()):  # a TypeVar with no bound
                return "Any"
            case ast.Assign(value=alias):
                return annotation(home, alias)
            case ast.ClassDef(bases=[base, *_]) if name.startswith("_"):
                return annotation(home, base)
        return name

    return re.sub(r"(?<![\w.'])_?[A-Z]\w*", spelled_out, ast.unparse(node))


def signature(name: str, function: Any, bound: bool = False, result: bool = True) -> str:
    function = inspect.unwrap(function)
    module = function.__globals__["__name__"]
    node = functions(module)[function.__code__.co_firstlineno]
    args = node.args

    def argument(arg: ast.arg, default: ast.expr | None = None) -> str:
        typed = f"{arg.arg}: {annotation(module, arg.annotation)}" if arg.annotation else arg.arg
        return f"{typed} = {ast.unparse(default)}" if default else typed

    leading = args.posonlyargs + args.args
    defaults = [None] * (len(leading) - len(args.defaults)) + args.defaults
    parts = list(map(argument, leading, defaults))[bound:]
    if args.vararg or args.kwonlyargs:
        parts.append("*" + (argument(args.vararg) if args.vararg else ""))
    parts += map(argument, args.kwonlyargs, args.kw_defaults)
    if args.kwarg:
        parts.append("**" + argument(args.kwarg))
    arrow = f" -> {annotation(module, node.returns)}" if result and node.returns else ""
    text = f"{name}({', '.join(parts)}){arrow}"
    if len(text) > WIDTH:
        text = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){arrow}"
    return text.replace("'", '"')


def declaration(entry: Entry) -> str:
    value, name = entry.value, entry.name
    if isinstance(value, property):
        return signature(name, value.fget, bound=True).replace("() ->", ":")
    if inspect.isclass(value):
        if not any("__init__" in vars(base) for base in our_bases(value)):
            return f"class {name}"
        return signature(f"class {name}", value.__init__, bound=True, result=False)
    if callable(value):
        static = isinstance(inspect.getattr_static(entry.owner, name), staticmethod)
        return signature(name, value, bound=inspect.isclass(entry.owner) and not static)
    return f"{name} = {value!r}".replace("'", '"')


def docstring(entry: Entry) -> str:
    """Its own, or that of a method that it overrides, but never one of torch's."""
    if inspect.isclass(entry.owner):
        versions = [
            getattr(base, entry.name) for base in our_bases(entry.owner) if entry.name in vars(base)
        ]
        return inspect.cleandoc(next((v.__doc__ for v in versions if v.__doc__), ""))
    if callable(entry.value):
        return inspect.cleandoc(entry.value.__doc__ or "")
    module, _, statement = definition(entry.owner.__name__, entry.name)
    body: list[Any] = source(module).body
    after = ast.Module(body[body.index(statement) + 1 :], [])  # a constant's docstring follows it
    return ast.get_docstring(after) or ""


def markdown(text: str) -> str:
    """A docstring, with its sections as lists."""

    def section(found: re.Match[str]) -> str:
        title, body = found[1], textwrap.dedent(found[2])
        if title == "Returns":
            return f"Returns: {body}"
        items = re.sub(r"(?m)^(\S[^:\n]*):", r"- `\1`:", body)
        return items if title == "Args" else f"{title}:\n\n{items}"

    sections = r"(?m)^(Args|Attributes|Raises|Returns):\n((?:    .*\n?)+)"
    return re.sub(sections, section, text).replace("``", "`")


def described(entry: Entry, heading: str) -> Iterator[str]:
    yield heading
    yield f"```python\n{declaration(entry)}\n```"
    yield markdown(docstring(entry))


def from_a_factory(entry: Entry) -> bool:
    value = entry.value
    return inspect.isfunction(value) and inspect.unwrap(value).__code__.co_name != value.__name__


def families(members: list[Entry]) -> Iterator[str]:
    """A table for each signature, with a row for the names that differ in sides and reducer."""
    tables: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in members:
        kind = re.sub(r"(?<![a-z])(sum|mean|max|min|[uve])(?![a-z])", "*", entry.name)
        tables[signature("name", entry.value)][kind].append(entry)
    for shared, rows in tables.items():
        yield f"```python\n{shared}\n```"
        lines = ["| Names | The first of them |", "|---|---|"]
        for row in rows.values():
            names = ", ".join(f"`{entry.name}`" for entry in row)
            lines.append(f"| {names} | {markdown(docstring(row[0]))} |")
        yield "\n".join(lines)


def page(path: str, owner: Any, homes: dict[Any, Entry]) -> Iterator[str]:
    everything = entries(path, owner)
    family = [entry for entry in everything if from_a_factory(entry)]
    aliases = [entry for entry in everything if homes.get(entry.value, entry) != entry]
    own = [entry for entry in everything if entry not in family and entry not in aliases]

    yield f"# `{path}`"
    yield markdown(inspect.cleandoc(owner.__doc__))
    yield " ·\n".join(f"[`{entry.name}`](#{entry.name.lower()})" for entry in own)
    if family:
        yield "## Families"
        yield from families(family)
    for entry in own:
        if entry.value is mpkernels.DGLGraph:
            yield "## `DGLGraph`\n\nThe graph has [its own page](mpkernels.DGLGraph.md)."
            continue
        yield from described(entry, f"## `{entry.name}`")
        yield from members(entry, homes)
    if aliases:
        yield "## Other names"
        rows = [f"| `{entry.name}` | {homes[entry.value].link} |" for entry in aliases]
        yield "\n".join(["| Name | Described as |", "|---|---|", *rows])


def members_of(entry: Entry) -> list[Entry]:
    return (
        entries(f"{entry.path}.{entry.name}", entry.value) if inspect.isclass(entry.value) else []
    )


def members(entry: Entry, homes: dict[Any, Entry]) -> Iterator[str]:
    """A member that classes inherit is described once, and the others lead there."""
    ancestors = our_bases(entry.value)[1:] if inspect.isclass(entry.value) else []
    base = next((homes[ancestor] for ancestor in ancestors if ancestor in homes), None)
    own, shared = [], defaultdict(list)
    for member in members_of(entry):
        if (home := homes[described_as(member)]) == entry:
            own.append(member)
        elif not (base and hasattr(base.value, member.name)):
            shared[home].append(f"`{member.name}`")
    sentences = [f"It extends {base.link}."] if base else []
    sentences += [f"For {', '.join(names)}, see {home.link}." for home, names in shared.items()]
    yield "\n".join(sentences)
    for member in own:
        yield from described(member, f"### `{entry.name}.{member.name}`")


def described_as(member: Entry) -> tuple[type, str, str]:
    """Equal for the members that would be described alike, because of a base class."""
    first = next(base for base in our_bases(member.owner)[::-1] if member.name in vars(base))
    return first, declaration(member), docstring(member)


def owners() -> dict[str, Any]:
    """What gets a page."""
    modules = {module.__name__: module for module in public_modules()}
    return dict(sorted({**modules, "mpkernels.DGLGraph": mpkernels.DGLGraph}.items()))


def all_entries() -> list[Entry]:
    return [entry for path, owner in owners().items() for entry in entries(path, owner)]


def undocumented() -> list[str]:
    names = all_entries()
    names += [member for entry in names for member in members_of(entry)]
    return sorted({f"{entry.path}.{entry.name}" for entry in names if not docstring(entry)})


def pages() -> dict[str, str]:
    """The text of each file."""

    def remoteness(entry: Entry) -> tuple[bool, ...]:
        """What has several names is described once: under its own, in a topic's module if any."""
        method, depth = inspect.isclass(entry.owner), entry.path.count(".")
        return method, depth > 1, depth == 0, entry.name != entry.value.__name__

    homes: dict[Any, Entry] = {}
    for entry in sorted((e for e in all_entries() if callable(e.value)), key=remoteness):
        homes.setdefault(entry.value, entry)
    classes = [entry for value, entry in homes.items() if inspect.isclass(value)]
    for entry in sorted(classes, key=lambda entry: len(our_bases(entry.value))):
        for member in members_of(entry):
            homes.setdefault(described_as(member), entry)

    texts = {f"{path}.md": list(page(path, owner, homes)) for path, owner in owners().items()}
    rows = [
        f"| [`{path}`]({path}.md) | {markdown(owner.__doc__.splitlines()[0])} |"
        for path, owner in owners().items()
    ]
    contents = "\n".join(["| Page | Holds |", "|---|---|", *rows])
    texts["README.md"] = ["# API reference", contents, CONVENTIONS]
    return {name: "\n\n".join(filter(None, [NOTICE, *text])) + "\n" for name, text in texts.items()}


def main() -> None:
    texts = pages()
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.md"):
        old.unlink()
    for name, text in texts.items():
        (FOLDER / name).write_text(text, "utf-8", newline="\n")
    if missing := undocumented():
        sys.exit(f"These have no docstring: {', '.join(missing)}")


if __name__ == "__main__":
    main()
