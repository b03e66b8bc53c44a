"""What ``torch.compile`` runs as it is, between the parts that it compiles.

Work on a graph's structure depends on the ids, so Dynamo would cut it into many small programs,
and swap NumPy for its own. A CUDA launch holds addresses, whose tensors Dynamo would free early.
"""

import sys
from inspect import isclass, isfunction
from typing import Any

from mpkernels._torch import hide_from_dynamo

_BACKENDS = "mpkernels._backends.cpu", "mpkernels._backends.cuda"
_STRUCTURE = (
    "_conversion _files _graphs.neighbours _passing.propagation _random _structure dataloading "
    "nn._explain sampling transforms"
)
_UNTRACED = (*_BACKENDS, *[f"mpkernels.{name}" for name in _STRUCTURE.split()])
# These can do without reading an id, and then trace with fullgraph=True.
_TRACED_MODULES = "mpkernels.transforms._classes", "mpkernels.transforms._fields"
_TRACED = "adj_tensors", "block_to_graph", "remove_edges", "remove_edges_in_place"


def hide_structure_from_dynamo() -> None:
    """Marks the back ends, and the public functions and methods that are defined in those modules.

    A mark covers all that the function calls, and costs nothing outside ``torch.compile``.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith(_BACKENDS) or (name.split(".")[0] == "mpkernels" and "._" not in name):
            for value in vars(module).values():
                for member in _members(value) if isclass(value) else [value]:
                    if _is_untraced(member):
                        hide_from_dynamo(member)


def _members(cls: type) -> list[Any]:
    """With those of its private bases, which no public module holds."""
    bases = [base for base in cls.__mro__[1:] if base.__module__.startswith(_UNTRACED)]
    return [member for owner in (cls, *bases) for member in vars(owner).values()]


def _is_untraced(value: Any) -> bool:
    home = value.__globals__["__name__"] if isfunction(value) else ""
    return home.startswith(_UNTRACED) and not (home in _TRACED_MODULES or value.__name__ in _TRACED)
