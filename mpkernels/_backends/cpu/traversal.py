"""Searches of a graph. They are sequential, so they run on the host for every device."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import _mpkernels as native
import numpy as np
import torch
from torch import Tensor


class Visits(NamedTuple):
    """The events of a search, as int64 tensors on the host: see traversal.h."""

    steps: Tensor
    nodes: Tensor
    edges: Tensor
    labels: Tensor


def breadth_first(csr: Sequence[Tensor], sources: Tensor, waits: Tensor) -> Visits:
    """Visits the sources, and then each node once ``waits[node]`` edges have led to it."""
    remaining = waits.to("cpu", torch.int32, copy=True)
    return _search(native.breadth_first, csr, sources, remaining.data_ptr())


def depth_first(csr: Sequence[Tensor], sources: Tensor, reverse: bool, nontree: bool) -> Visits:
    """A search from each source in turn, with or without its reverse and non-tree edges."""
    return _search(native.depth_first, csr, sources, bool(reverse), bool(nontree))


def _search(
    search: Callable[..., bytes], csr: Sequence[Tensor], sources: Tensor, *options: Any
) -> Visits:
    arrays = [ids.cpu() for ids in csr]
    starts = sources.to("cpu", torch.int32).contiguous()
    graph = *map(Tensor.data_ptr, arrays), len(arrays[0]) - 1
    packed = search((*graph, starts.data_ptr(), len(starts)), *options)
    columns = np.frombuffer(packed, np.int64).reshape(-1, len(Visits._fields)).T
    return Visits(*torch.from_numpy(columns.copy()))
