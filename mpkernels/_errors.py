"""What bad input raises, and what a name that we lack does."""

import reprlib
from collections.abc import Callable
from typing import NoReturn

from torch import Tensor


class DGLError(Exception):
    """Bad input to a graph, an op or a layer. The message names the cause."""


class _Brief(reprlib.Repr):
    def repr_instance(self, x: object, level: int) -> str:
        # Printing a tensor whose storage was freed would crash.
        return f"a {x.dtype} tensor" if isinstance(x, Tensor) else repr(x)

    def repr_str(self, x: str, level: int) -> str:
        return repr(x)


def shown(value: object) -> str:
    """A bad argument, for a message."""
    return _Brief().repr(value)[:80]


def not_offered(owner: str, name: str) -> AttributeError:
    return AttributeError(
        f"{owner} has no attribute {name!r}. If DGL has it, it is not offered by mpkernels"
    )


def refuse_other_names(module: str) -> Callable[[str], NoReturn]:
    """A ``__getattr__`` for a module that has only some of DGL's names."""

    def refuse(name: str) -> NoReturn:
        raise not_offered(module, name)

    return refuse
