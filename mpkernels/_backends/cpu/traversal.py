"""Searches of a graph. They are sequential, so they run on the host for every device.

Sources are checked int32 ids on the host.
"""

import sys
from typing import NamedTuple

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._limits import room_for_ids


class Visits(NamedTuple):
    """The sizes of a search's frontiers, and all their ids and labels as int64: see traversal.h."""

    sizes: list[int]
    ids: bytearray
    labels: bytearray


def breadth_first(csr: Csr, sources: Tensor, as_edges: bool) -> Visits:
    return Visits(*native.breadth_first(*_rows(csr), sources, as_edges))


def topological(csr: Csr) -> Visits:
    """Nodes that are on or behind a cycle are left out."""
    return Visits(*native.topological(*_rows(csr)))


def depth_first(csr: Csr, sources: Tensor, reverse: bool, nontree: bool) -> Visits:
    """A search from each source in turn, with or without its reverse and non-tree edges."""
    # One search is in proportion to the graph, but each of many may cover all of it.
    count = sources.shape[0]
    is_large = count > 1 and count * csr.edge_ids.shape[0] > 2**21
    most = room_for_ids() // 2 if is_large else sys.maxsize  # A visit has an edge and a label.
    visits = Visits(*native.depth_first(*_rows(csr), sources, bool(reverse), bool(nontree), most))
    if is_large and sum(visits.sizes) > most:
        raise DGLError(f"{count} depth-first searches would take more memory than is free")
    return visits


def shortest_paths(csr: Csr, sources: Tensor, with_paths: bool) -> list[Tensor]:
    """The distance from each source to each node and, if asked, the edges on the way."""
    rows = _rows(csr)
    distances = empty((sources.shape[0], rows[1]), torch.int64)
    width = native.shortest_paths(*rows, sources, distances, distances, 0)
    if not with_paths:
        return [distances]
    paths = empty((*distances.shape, width), torch.int64)
    native.shortest_paths(*rows, sources, distances, paths, width)
    return [distances, paths]


def _rows(csr: Csr) -> tuple[Csr, int]:
    on_host = csr if csr.offsets.is_cpu else Csr(*[ids.cpu() for ids in csr])
    return on_host, csr.offsets.shape[0] - 1
