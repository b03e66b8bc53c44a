"""The names that pickles hold: public ones when written, and those of version 0.1 too when read.

A pickle finds a class or a function by its module and name. So public things take the name of their
public module, and the private names that older pickles hold lead to where things are today.
"""

import pkgutil
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from torch.serialization import add_safe_globals

from mpkernels._errors import not_offered, refuse_other_names

_GRAPH, _UNUSED = "mpkernels:DGLGraph", "mpkernels._pickles:Unused"

_MOVED = {
    "_adjacency.partition:Partition": "mpkernels._adjacency.segments:Segments",
    "_backends.cpu.walk:_Tour": "mpkernels._pickles:Unused",
    "_backends.cpu.walk:_plan_tour": "mpkernels._pickles:Unused",
    "_graphs.batching": "mpkernels",
    "_graphs.conversion.construct": "mpkernels",
    "_graphs.conversion.export": _GRAPH,
    "_graphs.conversion.importing": "mpkernels",
    "_graphs.conversion.merging": "mpkernels",
    "_graphs.conversion.random_graphs": "mpkernels",
    "_graphs.conversion.real_dgl": "mpkernels",
    "_graphs.conversion.typed_construct": "mpkernels",
    "_graphs.copies": _GRAPH,
    "_graphs.copies:as_int32": f"{_GRAPH}.int",
    "_graphs.copies:as_int64": f"{_GRAPH}.long",
    "_graphs.files.api": "mpkernels.data.utils",
    "_graphs.lazy:_LazyFields": "mpkernels._graphs.lazy:LazyFields",
    "_graphs.passing.message_passing": _GRAPH,
    "_graphs.passing.partial_passing": _GRAPH,
    "_graphs.passing.python_functions": "mpkernels._passing.udf",
    "_graphs.passing.python_functions:_buckets": _UNUSED,
    "_graphs.passing.typed_passing": _GRAPH,
    "_graphs.queries": _GRAPH,
    "_graphs.random": "mpkernels",
    "_graphs.readout": "mpkernels",
    "_graphs.schema": _GRAPH,
    "_graphs.structure.line_graph": "mpkernels",
    "_graphs.structure.mutation": "mpkernels._structure.mutation",
    "_graphs.structure.negative_sampling": "mpkernels.sampling",
    "_graphs.structure.negative_sampling:_before_edges": _UNUSED,
    "_graphs.structure.negative_sampling:_before_edges_and_loops": _UNUSED,
    "_graphs.structure.neighbour_sampling": "mpkernels.sampling",
    "_graphs.structure.renumbering": "mpkernels",
    "_graphs.structure.simple": "mpkernels",
    "_graphs.structure.subgraphs": "mpkernels",
    "_graphs.structure.transforms": "mpkernels",
    "_graphs.structure.traversal": "mpkernels",
    "compat._helpers:asnumpy": "mpkernels.compat._backend:asnumpy",
    "compat._helpers:copy_edge": "mpkernels.compat._old_names:copy_edge",
    "compat._helpers:copy_src": "mpkernels.compat._old_names:copy_src",
    "compat._helpers:generate_mask_tensor": "mpkernels.data.utils:generate_mask_tensor",
    "compat._helpers:src_mul_edge": "mpkernels.compat._old_names:src_mul_edge",
    "compat._helpers:tensor": "mpkernels.compat._backend:tensor",
    "dataloading._steps:Indices": "mpkernels.dataloading._loader:Indices",
    "dataloading._steps:Ranks": "mpkernels.dataloading._batch_sampler:Ranks",
    "dataloading._steps:Steps": _UNUSED,
    "ops._derivatives:_divisors": _UNUSED,
    "ops._derivatives:_without_edges": _UNUSED,
    "ops._matmul:ByType": "mpkernels._primitives.matmul:ByType",
}
"""From an old ``module:name`` to its new place, or from an old module to the owner of its names."""

_OLD_MODULES = {f"mpkernels.{old.partition(':')[0]}" for old in _MOVED}


class Unused:
    """Takes the place of a cache that an old pickle holds, and that nothing reads."""

    def __init__(self, *args: object) -> None:
        pass


def publish(module: str, *, weights_only: bool = False) -> None:
    """Ends a public module: lists its names in ``__all__``, and refuses DGL's other names.

    Type checkers see neither, and take ``import x as x`` as the export. What the module offers is
    named after it, and what two offer after the first.

    A user who allows a class for ``torch.load(weights_only=True)`` allows only its public name.
    With ``weights_only``, for classes whose constructors touch no file, its old name is allowed.
    """
    namespace = vars(sys.modules[module])
    offered = {name: value for name, value in namespace.items() if name[0] != "_"}
    namespace.update(__all__=sorted(offered), __getattr__=refuse_other_names(module))
    for name, value in offered.items():
        if _is_private(value, name):
            if weights_only and isinstance(value, type):
                allow_old_name(value, module)
            value.__module__ = module
    for cls in (value for value in offered.values() if isinstance(value, type)):
        for name, method in vars(cls).items():
            if _is_private(method, name):
                method.__module__, method.__qualname__ = cls.__module__, f"{cls.__name__}.{name}"
    for old in _OLD_MODULES & sys.modules.keys():  # A module may outlast some of its names.
        _forward_old_names(sys.modules[old])


def allow_old_name(value: Any, module: str) -> None:
    """For ``weights_only``. ``value`` must still have its private name, and ``module`` offer it."""
    place = f"{module}:{value.__name__}"
    moved = [f"mpkernels.{old}".replace(":", ".") for old, new in _MOVED.items() if new == place]
    names = moved or [f"{value.__module__}.{value.__name__}"]
    add_safe_globals([(value, name) for name in names])


def _is_private(value: Any, name: str) -> bool:
    is_named = isinstance(value, type | FunctionType) and value.__name__ == name
    return is_named and value.__module__.startswith("mpkernels.") and "._" in value.__module__


def _forward_old_names(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> Any:
    old = module.removeprefix("mpkernels.")
    if f"{old}:{name}" in _MOVED:
        return pkgutil.resolve_name(_MOVED[f"{old}:{name}"])
    if old in _MOVED and not name.startswith("__"):
        return getattr(pkgutil.resolve_name(_MOVED[old]), name)
    raise not_offered(module, name)


class _OldModules:
    """Makes the modules that are gone. The import system asks it last."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if any(f"{old}.".startswith(f"{name}.") for old in _OLD_MODULES):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _forward_old_names(module)


sys.meta_path.append(_OldModules())
