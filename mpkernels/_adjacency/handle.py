"""How an object with caches passes through a traced program, which takes only tensors."""

import array
import itertools
import operator
import os
import secrets
from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._weak import WeakValues


class _Cell(array.array):
    """The memory of a handle. It holds a serial number, and keeps its object's state alive."""

    __slots__ = ("kind", "state")

    kind: type
    state: dict[str, Any]


_cells = WeakValues[_Cell]()


def _start_numbering() -> None:
    """At random, so that a handle from another process finds nothing here."""
    global _serials
    _serials = itertools.count(2**62 + secrets.randbits(61))  # above any address


_serials: "itertools.count[int]"
_start_numbering()
os.register_at_fork(after_in_child=_start_numbering)


class Handled:
    """An object that a host tensor of one element, its ``handle``, stands for.

    A tracer sees the handle and never the caches, so one program serves every graph, and its ops
    find the caches when they run. A backward pass may outlive the object, so the handle shares
    the object's ``__dict__``. It is kept outside that, or the two would form a cycle.
    """

    __slots__ = ("__dict__", "__weakref__", "_cell", "_made")

    _cell: _Cell
    _made: Tensor
    _given: Tensor | None = None  # A tracer's handle, which comes from an op or an input.

    @property
    def handle(self) -> Tensor:
        return self._own if self._given is None else self._given

    # Most graphs are never traced, so they make no handle. Dynamo would trace into a getter that
    # is written in Python, but it calls a builtin one afresh on each graph that it is given.
    _own = property(operator.pos)

    def __pos__(self) -> Tensor:
        if not hasattr(self, "_made"):
            self._made = self._new_handle(next(_serials))
        return self._made

    def unnumbered_handle(self) -> Tensor:
        """For an op to return, whose value must follow from its inputs. It is found by address."""
        return self._new_handle(0)

    def _new_handle(self, serial: int) -> Tensor:
        cell = _Cell("q", (serial,))
        cell.kind, cell.state = type(self), self.__dict__
        _cells.put(serial or cell.buffer_info()[0], cell)
        with torch.inference_mode(False):
            return torch.frombuffer(cell, dtype=torch.int64)


def behind(handle: Tensor) -> Any:
    """The object that ``handle`` stands for, with the same caches."""
    cell = _cells.get(int(handle) or handle.data_ptr())
    if cell is None:
        raise DGLError(
            "This program refers to a graph that is not in this process, or no longer. To save a "
            "program, export it with the graph as an input. Hooks on saved tensors must not copy "
            "its int64 host tensors of one element, which keep their graphs alive"
        )
    found: Handled = object.__new__(cell.kind)
    found.__dict__, found._made = cell.state, handle
    found._cell = cell  # The handle may be a copy, which keeps nothing alive.
    return found
