"""Edges as SciPy matrices, and back."""

from typing import Any

import numpy as np
import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._graphs.structure.rewiring import connect


def as_matrix(adjacency: Adjacency, values: np.ndarray | None = None) -> Any:
    """A COO matrix with a row for each source, and for each edge its value or else 1.0."""
    import scipy.sparse  # slow to import, and few programs need it

    values = np.ones(adjacency.num_edges) if values is None else values
    ends = adjacency.src.cpu().numpy(), adjacency.dst.cpu().numpy()
    return scipy.sparse.coo_array((values, ends), (adjacency.num_src, adjacency.num_dst), copy=True)


def as_adjacency(entries: Any, device: torch.device, repeats: Any = 1) -> Adjacency:
    """``repeats`` edges for each entry of a COO matrix."""
    src, dst = (torch.from_numpy(ids.repeat(repeats)) for ids in (entries.row, entries.col))
    return connect(src.to(device), dst.to(device), *map(int, entries.shape))
