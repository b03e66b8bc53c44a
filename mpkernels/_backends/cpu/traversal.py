"""Searches of a graph. They are sequential, so they run on the host for every device."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import _mpkernels as native
import numpy as np
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._limits import room_for_ids


class Visits(NamedTuple):
    """The events of a search, as columns of one int64 array: see traversal.h."""

    steps: np.ndarray
    nodes: np.ndarray
    edges: np.ndarray
    labels: np.ndarray


def breadth_first(csr: Sequence[Tensor], sources: np.ndarray, waits: np.ndarray) -> Visits:
    """Visits the sources, and then each node once ``waits[node]`` edges have led to it."""
    return _search(native.breadth_first, csr, sources, waits.astype(np.int32))


def depth_first(csr: Sequence[Tensor], sources: np.ndarray, reverse: bool, nontree: bool) -> Visits:
    """A search from each source in turn, with or without its reverse and non-tree edges."""
    # One search is in proportion to the graph, but each of many may cover all of it.
    is_large = len(sources) > 1 and len(sources) * len(csr[1]) > 2**21
    most = room_for_ids() // 2 if is_large else sys.maxsize  # A visit has a node and an edge.
    visits = _search(native.depth_first, csr, sources, bool(reverse), bool(nontree), most)
    if len(visits.steps) > most:
        raise DGLError(f"{len(sources)} depth-first searches would take more memory than is free")
    return visits


def _search(
    search: Callable[..., bytearray], csr: Sequence[Tensor], sources: np.ndarray, *options: Any
) -> Visits:
    packed = search([ids.cpu() for ids in csr], len(csr[0]) - 1, sources.astype(np.int32), *options)
    return Visits(*np.frombuffer(packed, np.int64).reshape(-1, len(Visits._fields)).T)
