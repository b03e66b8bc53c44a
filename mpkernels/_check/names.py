"""Follows a program's variables to the names of DGL's that it uses.

Statements are read once, from top to bottom, so a variable has the value that it got last.
"""

import ast
import builtins
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from mpkernels._check.values import (
    LACKING,
    Name,
    Use,
    Value,
    imported,
    is_graph_class,
    is_ours,
    makes_a_graph,
    outcome,
    starred,
    unknown_keywords,
    use_of,
)
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import A_GRAPH, advice
from mpkernels.compat import _old_names

_ONLY_GRAPHS_HAVE = {
    *("ndata", "edata", "srcdata", "dstdata", "canonical_etypes", "local_scope", "local_var"),
    *("update_all", "multi_update_all", "apply_edges", "apply_nodes"),
}
_ALWAYS_BOUND = {*vars(builtins), "display", "get_ipython", "In", "Out"}


class Names(ast.NodeVisitor):
    """Reads a script, or the cells of a notebook in turn."""

    def __init__(self) -> None:
        self._scope: ChainMap[str, Name | Value] = ChainMap({"dgl": imported("dgl")})
        self._functions: list[tuple[Any, ChainMap[str, Name | Value]]] = []
        self._stars: list[str] = []
        self._packages: set[str] = set()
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
        uses = {use for use in self._uses if use.name.partition("(")[0] not in self._patched}
        if "dgl" in self._packages or "mpkernels" not in self._packages:  # It runs under the name.
            defined = defined | _old_names.METHODS.keys()
        for owner, use in self._methods:
            if owner.is_graph and use.name not in defined:
                uses.add(use._replace(name=f"DGLGraph.{use.name}"))
        if self._stars and all(map(is_ours, self._stars)):  # Nothing else can have given these.
            for place, line, name, _ in self._unbound:
                if name not in self._bound:
                    uses.add(use_of(place, line, f"{self._stars[-1]}.{name}"))
        return sorted(uses, key=lambda use: (self._places.index(use.place), use.line, use.name))

    def _note(self, node: ast.stmt | ast.expr | ast.alias, name: Name | Value) -> None:
        if isinstance(name, Name) and name.value is LACKING:
            self._uses.add(use_of(self._places[-1], node.lineno, name.path))

    def _note_keywords(self, called: Name, keywords: list[ast.keyword]) -> None:
        for keyword in unknown_keywords(called.value, keywords):
            name = f"{called.path}({keyword.arg}=)"
            self._uses.add(Use(self._places[-1], keyword.lineno, name, "Use DGL 2.1's arguments"))

    def _bind(self, name: str, value: Name | Value | None = None) -> None:
        self._scope[name] = value or Value()
        self._bound.add(name)

    @contextmanager
    def _noting(self, is_run: bool) -> Iterator[None]:
        """What is only for type checkers, or for another DGL, lacks and rebinds nothing."""
        kept = self._uses, self._unbound, self._methods, self._functions
        if not is_run:
            self._uses, self._unbound, self._methods, self._functions = set(), [], [], []
        bound = {} if is_run else dict(self._scope)
        yield
        self._scope.update({name: x for name, x in bound.items() if self._scope[name] is not x})
        self._uses, self._unbound, self._methods, self._functions = kept

    def _annotates_a_graph(self, annotation: ast.expr | None) -> bool:
        with self._noting(self._runs_annotations):
            kind = annotation and self._used(annotation)
        return isinstance(kind, Name) and is_graph_class(kind.value)

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        is_true = outcome(node.test, self._scope)
        with self._noting(is_true is not False), self._narrowed(node.test):
            for part in node.body:
                self.visit(part)
        with self._noting(is_true is not True):
            for part in node.orelse:
                self.visit(part)

    @contextmanager
    def _narrowed(self, test: ast.expr) -> Iterator[None]:
        """What a variable proves to be under ``isinstance`` says nothing of it elsewhere."""
        outside = {}
        match test:
            case ast.Call(ast.Name("isinstance"), [ast.Name(name), _]) if name in self._scope:
                outside[name], self._scope[name] = self._scope[name], Value()
        yield
        self._scope.update(outside)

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
                if isinstance(called, Name):
                    self._note_keywords(called, keywords)
                    return Value(makes_a_graph(called.value))
                return Value()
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
        is_own = hasattr(DGLGraph, name) and name not in _old_names.METHODS
        if not is_own and (is_called or advice(A_GRAPH, name, "")):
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
            self._packages.add(package)
            self._bind(alias.asname or package, module if alias.asname else imported(package))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        path = "." * node.level + (node.module or "")
        module = imported(path)
        self._packages.add(path.partition(".")[0])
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
