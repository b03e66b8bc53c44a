"""What bad input raises, and what a name that we lack does."""

from collections.abc import Callable
from typing import NoReturn


class DGLError(Exception):
    """Bad input to a graph, an op or a layer. The message names the cause."""

    __module__ = "mpkernels"


def not_offered(owner: str, name: str) -> AttributeError:
    return AttributeError(
        f"{owner} has no attribute {name!r}. If DGL has it, it is not offered by mpkernels"
    )


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """A ``__getattr__`` for a module that has only some of DGL's names."""

    def refuse(name: str) -> NoReturn:
        raise not_offered(module, name)

    return refuse
