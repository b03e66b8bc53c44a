"""Follows a program's variables to the names of DGL's that it uses.

Statements are read once, from top to bottom, so a variable has the value that it got last.
"""

import ast
import builtins
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from mpkernels._check.values import (
    LACKING,
    Name,
    Value,
    imported,
    is_graph_class,
    is_offered,
    is_ours,
    makes_a_graph,
    starred,
)
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import A_GRAPH, advice

_ONLY_GRAPHS_HAVE = {
    *("ndata", "edata", "srcdata", "dstdata", "canonical_etypes", "local_scope", "local_var"),
    *("update_all", "multi_update_all", "apply_edges", "apply_nodes"),
}
_ALWAYS_BOUND = {*vars(builtins), "display", "get_ipython", "In", "Out"}


class Use(NamedTuple):
    place: str
    line: int
    name: str
    advice: str


class Names(ast.NodeVisitor):
    """Reads a script, or the cells of a notebook in turn."""

    def __init__(self) -> None:
        self._scope: ChainMap[str, Name | Value] = ChainMap({"dgl": imported("dgl")})
        self._functions: list[tuple[Any, ChainMap[str, Name | Value]]] = []
        self._stars: list[str] = []
        self._places: list[str] = []
        self._uses: set[Use] = set()
        self._patched: set[str] = set()
        self._methods: list[tuple[Value, Use]] = []
        self._unbound: list[Use] = []
        self._bound: set[str] = set()
        self._runs_annotations = True

    def read(self, place: str, tree: ast.Module) -> None:
        self._places.append(place)
        top = self._scope
        try:
            self.visit(tree)
            while self._functions:  # A body runs later, and sees what is bound below it.
                function, self._scope = self._functions.pop()
                for part in function.body if isinstance(function.body, list) else [function.body]:
                    self.visit(part)
        finally:
            self._scope = top

    def lacking(self, defined: set[str]) -> list[Use]:
        """The uses in order. A graph may have the attributes that the program has ``defined``."""
        uses = {use for use in self._uses if use.name not in self._patched}
        for owner, use in self._methods:
            if owner.is_graph and use.name not in defined:
                uses.add(use._replace(name=f"DGLGraph.{use.name}"))
        if self._stars and all(map(is_ours, self._stars)):  # Nothing else can have given these.
            for place, line, name, _ in self._unbound:
                if name not in self._bound:
                    uses.add(_use(place, line, f"{self._stars[-1]}.{name}"))
        return sorted(uses, key=lambda use: (self._places.index(use.place), use.line, use.name))

    def _note(self, node: ast.stmt | ast.expr | ast.alias, name: Name | Value) -> None:
        if isinstance(name, Name) and name.value is LACKING:
            self._uses.add(_use(self._places[-1], node.lineno, name.path))

    def _bind(self, name: str, value: Name | Value | None = None) -> None:
        self._scope[name] = value or Value()
        self._bound.add(name)

    @contextmanager
    def _noting(self, is_run: bool) -> Iterator[None]:
        """What is only for type checkers can lack nothing."""
        kept = self._uses, self._unbound
        if not is_run:
            self._uses, self._unbound = set(), []
        yield
        self._uses, self._unbound = kept

    def _annotates_a_graph(self, annotation: ast.expr | None) -> bool:
        with self._noting(self._runs_annotations):
            kind = annotation and self._used(annotation)
        return isinstance(kind, Name) and is_graph_class(kind.value)

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        with self._noting(ast.unparse(node.test).rpartition(".")[2] != "TYPE_CHECKING"):
            for part in node.body:
                self.visit(part)
        for part in node.orelse:
            self.visit(part)

    # Expressions

    def _evaluate(self, node: ast.expr, is_called: bool = False) -> Name | Value:
        """What ``node`` stands for. The caller notes it, so that a chain counts once, whole."""
        match node:
            case ast.Name(name):
                if name not in self._scope and name not in _ALWAYS_BOUND and name[:2] != "__":
                    self._unbound.append(Use(self._places[-1], node.lineno, name, ""))
                return self._scope.get(name) or Value()
            case ast.Attribute(owner, name):
                return self._attribute(self._evaluate(owner), name, node.lineno, is_called)
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                return self._attribute(self._evaluate(owner), name, node.lineno, is_called)
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(_, "import_module"),
                [ast.Constant(str(path))],
            ):
                return imported(path)
            case ast.Call(function, arguments, keywords):
                called = self._used(function, is_called=True)
                for argument in *arguments, *keywords:
                    self.visit(argument)
                return Value(isinstance(called, Name) and makes_a_graph(called.value))
        self.visit(node)
        return Value()

    def _used(self, node: ast.expr, is_called: bool = False) -> Name | Value:
        found = self._evaluate(node, is_called)
        if not isinstance(node, ast.Name):  # Its import has been noted.
            self._note(node, found)
        return found

    def _attribute(
        self, owner: Name | Value, name: str, line: int, is_called: bool
    ) -> Name | Value:
        if isinstance(owner, Name):
            is_known = owner.value is LACKING or isinstance(owner.value, ModuleType)
            return owner.attribute(name) if is_known or is_graph_class(owner.value) else Value()
        owner.is_graph |= name in _ONLY_GRAPHS_HAVE
        # Libraries hang data of their own on graphs, but seldom methods.
        if not hasattr(DGLGraph, name) and (is_called or advice(A_GRAPH, name, "")):
            self._methods.append((owner, Use(self._places[-1], line, name, advice(A_GRAPH, name))))
        return owner.attributes.setdefault(name, Value())

    def visit_Name(self, node: ast.Name | ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Store):
            self._assign(node, Value())
        else:
            self._used(node)

    visit_Attribute = visit_Name

    def visit_Call(self, node: ast.Call) -> None:
        self._used(node)

    def visit_ListComp(self, node: Any) -> None:
        self._scope = self._scope.new_child()
        for loop in node.generators:
            for part in loop.iter, loop.target, *loop.ifs:
                self.visit(part)
        for part in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            self.visit(part)
        self._scope = self._scope.parents

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    # Statements that bind

    def _assign(self, target: ast.expr, value: Name | Value) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif not isinstance(target, ast.Attribute):
            self.visit(target)
        elif isinstance(owner := self._used(target.value), Name):
            self._patched.add(f"{owner.path}.{target.attr}")
        else:
            owner.attributes[target.attr] = value if isinstance(value, Value) else Value()

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> None:
        if isinstance(node, ast.AnnAssign):
            self._annotates_a_graph(node.annotation)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            match target, node.value:
                case ast.Name(name), ast.Constant(None) | None if name in self._scope:
                    pass  # the fallback for an import that failed
                case _:
                    self._assign(target, self._used(node.value) if node.value else Value())

    visit_AnnAssign = visit_NamedExpr = visit_Assign

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        for part in node.iter, node.target, *node.body, *node.orelse:
            self.visit(part)

    visit_AsyncFor = visit_For

    def visit_ExceptHandler(self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar) -> None:
        if node.name:
            self._bind(node.name)
        self.generic_visit(node)

    visit_MatchAs = visit_MatchStar = visit_ExceptHandler

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._note(alias, module := imported(alias.name))
            package = alias.name.partition(".")[0]
            self._bind(alias.asname or package, module if alias.asname else imported(package))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        path = "." * node.level + (node.module or "")
        module = imported(path)
        for alias in node.names:
            self._runs_annotations &= (path, alias.name) != ("__future__", "annotations")
            if alias.name == "*":
                self._note(alias, module)
                self._stars.append(path)
            for name in starred(module) if alias.name == "*" else [alias.name]:
                found = module.attribute(name) if isinstance(module, Name) else Value()
                if isinstance(found, Name) and found.value is LACKING:
                    found = imported(found.path)
                self._note(alias, found)
                self._bind(alias.asname or name, found)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        given, parameters = node.args, {}
        for part in *given.defaults, *filter(None, given.kw_defaults):
            self.visit(part)
        for x in *given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg:
            if x is not None:
                parameters[x.arg] = Value(self._annotates_a_graph(x.annotation))
        if not isinstance(node, ast.Lambda):
            for part in node.decorator_list:
                self.visit(part)
            self._annotates_a_graph(node.returns)
            self._bind(node.name)
        self._functions.append((node, self._scope.new_child({**parameters})))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._scope = self._scope.new_child()
        self.generic_visit(node)
        self._scope.maps[0].clear()  # Methods do not see the class's names.
        self._scope = self._scope.parents
        self._bind(node.name)


def defined_in(tree: ast.Module) -> Iterator[str]:
    """The attributes that a program sets or tests for, and the methods that it defines."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(_, name, ast.Store()):
                yield name
            case ast.Call(ast.Name("setattr" | "hasattr"), [_, ast.Constant(str(name)), *_]):
                yield name
            case ast.ClassDef(body=body):
                yield from (x.name for x in body if isinstance(x, ast.FunctionDef))


def _use(place: str, line: int, path: str) -> Use:
    if path.startswith("mpkernels.") and is_offered(path.replace("mpkernels", "dgl", 1)):
        return Use(place, line, path, "Import dgl, and use `python -m mpkernels run`")
    owner, _, name = path.rpartition(".")
    return Use(place, line, path, advice(A_GRAPH if owner.endswith("DGLGraph") else owner, name))
