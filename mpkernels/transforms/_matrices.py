"""Edges as NumPy and SciPy matrices, and back."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._dglgraph import DGLGraph
from mpkernels._limits import check_count, check_room, check_room_for_ids
from mpkernels._structure.rewiring import connect
from mpkernels._tracing import outside_transforms

SMALL = 128
"""Up to this many nodes, dense algebra costs less than SciPy's overhead for sparse matrices."""

_SAMPLED_ROWS = 32


def host_ends(adjacency: Adjacency) -> tuple[np.ndarray, np.ndarray]:
    """The sources and the destinations, which must not be edited."""
    with outside_transforms():
        return adjacency.src.cpu().numpy(), adjacency.dst.cpu().numpy()


def as_matrix(adjacency: Adjacency, dtype: type = np.float64) -> Any:
    """A COO matrix with a row for each source, and a 1 for each edge."""
    import scipy.sparse  # slow to import, and few programs need it

    check_room_for_ids(max(adjacency.num_src, adjacency.num_dst), "the adjacency matrix")
    values: np.ndarray = np.ones(adjacency.num_edges, dtype)
    ends = host_ends(adjacency)
    return scipy.sparse.coo_array((values, ends), (adjacency.num_src, adjacency.num_dst), copy=True)


def as_dense(adjacency: Adjacency, copies: int) -> np.ndarray:
    """How many edges lead from each node to each, in float64, if there is memory for ``copies``."""
    count = adjacency.num_src
    _check_dense_room(count, copies)
    src, dst = host_ends(adjacency)
    places = src.astype(np.int64) * count + dst
    return np.bincount(places, minlength=count**2).reshape(count, count).astype(np.float64)


def dense(matrix: Any, copies: int) -> np.ndarray:
    _check_dense_room(matrix.shape[0], copies)
    return matrix.toarray()


def _check_dense_room(count: int, copies: int) -> None:
    check_room(copies * count**2 * torch.float64.itemsize, "a dense adjacency matrix")


def as_field(array: np.ndarray, g: DGLGraph) -> Tensor:
    return torch.from_numpy(array).to(g.device, torch.float32)


def product(left: Any, right: Any) -> Any:
    """``left @ right``, of dense or CSR matrices, if there is memory for it."""
    entries = left.shape[0] * right.shape[1]
    if entries > 2**20 and not (isinstance(left, np.ndarray) or isinstance(right, np.ndarray)):
        terms = np.diff(right.indptr).take(left.indices).cumsum(dtype=np.int64)
        by_row = np.diff(np.append(0, terms).take(left.indptr))
        most = by_row.clip(max=right.shape[1])
        entries = int(most.sum())
        if entries > 2**20:  # In clusters most terms coincide. A sample of rows shows how many.
            rows = most.cumsum().searchsorted(np.linspace(1, entries, _SAMPLED_ROWS))
            entries = int(entries * np.mean(np.diff((left[rows] @ right).indptr) / most[rows]))
    entry_bytes = torch.float64.itemsize + torch.int64.itemsize  # a value and its column
    check_room(entries * entry_bytes, "a product of adjacency matrices")
    return left @ right


def as_adjacency(entries: Any, device: torch.device, repeats: Any = 1) -> Adjacency:
    """``repeats`` edges for each entry of a COO matrix."""
    count = int(np.broadcast_to(repeats, entries.nnz).sum())
    check_count(count, "edges")
    id_bytes = entries.row.itemsize + torch.int32.itemsize  # SciPy's id, and the graph's copy
    check_room(2 * count * id_bytes, f"{count} edges")
    src, dst = (torch.from_numpy(ids.repeat(repeats)) for ids in (entries.row, entries.col))
    return connect(src.to(device), dst.to(device), *map(int, entries.shape))
