"""Products that each step of a loop repeats, such as a perceptron on unchanging edge features.

One is taken for such when all that it reads has been read before, the graphs too. Its result is
then kept, so it is computed twice, however many steps there are.
"""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.expression import Expr
from mpkernels._fusion.deferred import Leaf, Value
from mpkernels._fusion.running import Inputs
from mpkernels._fusion.saved import storage_of
from mpkernels._torch import count_edits

_KEPT = 64


class Repeats:
    def __init__(self) -> None:
        self._read: dict[int, tuple[weakref.ref[Any], int]] = {}  # with its first reader
        self._kept: dict[Any, tuple[Inputs, Tensor]] = {}  # The inputs keep their ids taken.

    def note_read(self, read: Iterable[Tensor | Adjacency], reader: Value) -> None:
        for x in read:
            if self._since(x) == math.inf:
                self._read[id(x)] = weakref.ref(x), reader.serial

    def _since(self, x: Tensor | Adjacency) -> float:
        found = self._read.get(id(x))
        return found[1] if found and found[0]() is x else math.inf

    def among(self, values: Sequence[Value]) -> set[Value]:
        """Those that read nothing new. ``values`` are in order, with all that they wait for."""
        found: set[Value] = set()

        def is_old(x: Value | Leaf, reader: Value) -> bool:
            if isinstance(x, Value) and x.result is None:
                return x in found
            if x.graph and x.place != "e" and self._since(x.graph) >= reader.serial:
                return False
            return self._since(x.read()) < reader.serial

        for value in values:
            if all(is_old(x, value) for x in value.operands):
                found.add(value)
        return found

    def once(self, root: Expr, inputs: Inputs, compute: Callable[[], Tensor]) -> Tensor:
        """No user may be given the result."""
        tensors = [(id(x), count_edits(x)) for x in inputs.tensors]
        key = root, inputs.graph, repr(inputs.constants), *inputs.lookups, *tensors
        if key not in self._kept:
            if len(self._kept) >= _KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = inputs, compute()
        return self._kept[key][1]

    def forget(self, storages: set[int | None] | None = None) -> None:
        """What was computed from this memory, or everything."""
        self._kept = {
            key: (inputs, result)
            for key, (inputs, result) in self._kept.items()
            if storages is not None and storages.isdisjoint(map(storage_of, inputs.tensors))
        }
