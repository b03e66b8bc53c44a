"""What a graph needs in order to cross to another process."""

from __future__ import annotations

import pickle
from typing import TYPE_CHECKING, Any

from torch import Tensor

from mpkernels._graphs.pickling import get_state

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph


class _ByValue:
    """Unpickles as the tensor that it was given, without going through shared memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(self._tensor),)


def reduce(g: DGLGraph) -> tuple[Any, ...]:
    """How ``multiprocessing`` pickles a graph.

    torch sends a tensor as a handle to shared memory, and a copy made only for the pickle would
    be freed before a spawned child could open it.
    """
    return object.__new__, (type(g),), get_state(g, wrap_copy=_ByValue)
