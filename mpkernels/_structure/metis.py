"""Dividing a graph's nodes into parts that few edges join."""

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import at_least
from mpkernels._errors import DGLError
from mpkernels._limits import check_count, check_room_for_ids


def checked_num_parts(num_parts: object, what: str) -> int:
    check_count(count := at_least(1, num_parts, what), "the parts")
    return count


def metis_assignment(adjacency: Adjacency, num_parts: int) -> Tensor:
    """Each node's part. A part's nodes and its in-edges count equally towards its size."""
    num_nodes = adjacency.num_dst
    ids = 2 * (num_nodes + adjacency.num_edges)  # Each node and each edge has a weight too.
    check_room_for_ids(ids, "partitioning with METIS")
    if num_parts == 1 or num_nodes <= num_parts:  # nothing to choose
        return torch.arange(num_nodes, device=adjacency.device) % num_parts
    try:
        import pymetis
    except ImportError as error:
        raise DGLError(
            "Partitioning with METIS needs pymetis: pip install 'mpkernels[distributed]'"
        ) from error
    from scipy.sparse import csr_array  # slow to import

    src, dst = adjacency.src.numpy(force=True), adjacency.dst.numpy(force=True)
    # METIS takes an undirected graph with no loops. Parallel edges add up to a weight.
    links = csr_array(((src != dst).astype(np.int32), (src, dst)), (num_nodes, num_nodes))
    links = links + links.T
    links.eliminate_zeros()
    sizes = np.bincount(dst, minlength=num_nodes) + max(adjacency.num_edges // num_nodes, 1)
    offsets, neighbours, weights, sizes = (
        array.astype(pymetis.zero_copy_dtype(), copy=False)
        for array in (links.indptr, links.indices, links.data, sizes)
    )
    _, parts = pymetis.part_graph(
        num_parts, pymetis.CSRAdjacency(offsets, neighbours), vweights=sizes, eweights=weights
    )
    return torch.from_numpy(np.array(parts, dtype=np.int64)).to(adjacency.device)
