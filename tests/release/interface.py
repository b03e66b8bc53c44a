"""The public interface as lines of text, and whether today's package still answers to a line."""

import ast
import importlib
import inspect
import pkgutil
from functools import reduce
from inspect import Parameter

import mpkernels

SPECIAL_METHODS = {"__call__", "__getitem__", "__iter__", "__len__"}


def public_modules(module=mpkernels):
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{module.__name__}.{child.name}"))


def public_names(module):
    names = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    return {name: getattr(module, name) for name in sorted(names)}


def members(cls):
    """The public attributes that mpkernels, and not torch, gave a class."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("mpkernels")]
    names = {name for base in ours for name in vars(base)}
    return sorted(name for name in names if name[0] != "_" or name in SPECIAL_METHODS)


def line(path, added=lambda *_: False):
    """``path(arguments)``, ``path = constant``, or the bare path of a module or a property.

    A path that starts with ``g`` is what a graph's property gives. Annotations are left out.
    """
    root, *names = path.split(".")
    owner = mpkernels.graph(([0], [0])) if root == "g" else importlib.import_module(root)
    owner = reduce(getattr, names[:-1], owner)
    value = getattr(owner, names[-1])
    if isinstance(value, str):
        return f"{path} = {value!r}"
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return path
    parameters = list(inspect.signature(value).parameters.values())
    if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, names[-1])):
        del parameters[0]
    return path + str(inspect.Signature([_bare(p) for p in parameters if not added(p, parameters)]))


class _Name(str):
    __repr__ = str.__str__


def _bare(parameter):
    default = parameter.default
    if inspect.isroutine(default):  # Its repr holds an address.
        default = _Name(default.__name__)
    return parameter.replace(annotation=Parameter.empty, default=default)


def today(pinned):
    """The line that the package gives for a pinned one, without additions that break no call."""
    path, bracket, arguments = pinned.partition(" = ")[0].partition("(")
    tree = ast.parse(f"def f{bracket}{arguments}: ..." if bracket else "")
    known = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}

    def added(parameter, parameters):
        if parameter.name in known:
            return False
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            return True
        later = parameters[parameters.index(parameter) :]
        shifts = any(p.name in known and p.kind <= Parameter.VAR_POSITIONAL for p in later)
        return parameter.default is not Parameter.empty and not shifts

    try:
        return line(path, added)
    except AttributeError as error:
        return f"{path} is gone: {error}"
