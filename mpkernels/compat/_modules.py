"""Makes the modules under ``dgl``, and refuses those of DGL's that are not offered."""

import importlib
import sys
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from mpkernels._errors import DGLError, advice, not_offered
from mpkernels.compat._contents import ON_FIRST_USE, Contents, at_import, with_files
from mpkernels.compat._methods import METHODS

_SECOND_NAMES = {
    "dgl.data.citegrh": "dgl.data.citation_graph",
    "dgl.functional": "dgl.transforms.functional",
    "dgl.optim.sparse_optim": "dgl.optim.pytorch.sparse_optim",
}


class _TooOld(DGLError, ModuleNotFoundError):
    """A program's import gets it too, and may be prepared for an ``ImportError``."""


class _Importer:
    """Asked by the import system for each module under ``dgl`` that has not been made."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name in ON_FIRST_USE:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name in ("dgl.graph", "dgl.graph_index", "dgl.batched_graph", "dgl.batched_heterograph"):
            raise _TooOld(
                f"{name} is not offered by mpkernels. A pickle that names it is from DGL 0.4 or "
                "older, which is too old. Only DGL 0.4 can convert it: load it there, and write it "
                "with save_graphs, or save its edges and fields with torch.save"
            )
        if name.startswith("dgl.") and name in sys.modules:  # Its package has just made it.
            return sys.modules[name].__spec__
        if name.startswith("dgl."):
            package, _, last = name.rpartition(".")
            lack = f"{name} is not offered by mpkernels, which stands in for DGL"
            # Without the keyword `name`, or `from dgl import x` would replace the message.
            raise ModuleNotFoundError(f"{lack}. {advice(package, last, '')}".removesuffix(". "))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _make(ON_FIRST_USE[module.__name__]())


def _other_name(module: str, name: str) -> Any:
    path = f"{module}.{name}"
    if path in ON_FIRST_USE or path in _SECOND_NAMES:
        return importlib.import_module(_SECOND_NAMES.get(path, path))
    raise not_offered(module, name)


def _make(contents: Contents) -> None:
    for path, names in sorted(with_files(contents).items()):
        blank = module_from_spec(ModuleSpec(path, None, is_package=True))
        module = sys.modules.setdefault(path, blank)
        vars(module).update(names, __getattr__=partial(_other_name, path))
        package, _, name = path.rpartition(".")
        if package:  # A function keeps its name: dgl.batch is a module only to `import`.
            vars(sys.modules[package]).setdefault(name, module)


def register() -> None:
    """Fills the package ``dgl``, which is being imported, and makes what lies under it."""
    _make(at_import())
    top, layers, framework = (vars(sys.modules[p]) for p in ("dgl", "dgl.nn", "dgl.nn.pytorch"))
    layers |= framework | layers  # dgl.nn.conv is dgl.nn.pytorch.conv
    top["__all__"] = [name for name in top if name[0] != "_"] + ["data", "optim"]
    for cls, methods in METHODS.items():
        for name, method in methods.items():
            setattr(cls, name, method)
    sys.meta_path.insert(0, _Importer())
