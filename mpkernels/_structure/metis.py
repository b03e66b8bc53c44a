"""Dividing a graph's nodes into parts that few edges join."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import at_least
from mpkernels._errors import DGLError
from mpkernels._limits import check_count, check_room_for_ids

_IMBALANCE = 1.03  # as METIS allows


def checked_num_parts(num_parts: object, what: str) -> int:
    check_count(count := at_least(1, num_parts, what), "the parts")
    return count


def metis_assignment(
    adjacency: Adjacency,
    num_parts: int,
    balance_edges: bool = True,
    groups: Tensor | None = None,
    recursive: bool | None = None,
    by_volume: bool = False,
    refinements: int = 10,
) -> Tensor:
    """Each node's part, with few edges between the parts or, ``by_volume``, few halo nodes.

    With ``balance_edges``, a part's nodes and its in-edges count equally towards its size. The
    nodes that share a number in ``groups`` are spread evenly. ``refinements`` is METIS's number of
    passes at each level.
    """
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
    sizes = np.ones(num_nodes, np.int64)
    if balance_edges:
        sizes = np.bincount(dst, minlength=num_nodes) + max(adjacency.num_edges // num_nodes, 1)
    offsets, neighbours, weights, sizes = (
        array.astype(pymetis.zero_copy_dtype(), copy=False)
        for array in (links.indptr, links.indices, links.data, sizes)
    )
    objective = pymetis.ObjType.VOL if by_volume else pymetis.ObjType.CUT
    _, found = pymetis.part_graph(
        num_parts,
        pymetis.CSRAdjacency(offsets, neighbours),
        vweights=sizes,
        eweights=weights,
        recursive=recursive,
        options=pymetis.Options(objtype=int(objective), niter=refinements),
    )
    parts = np.array(found, dtype=np.int64)
    if groups is not None:  # pymetis balances only one weight.
        for nodes in groups.argsort(stable=True).split(groups.bincount().tolist()):
            _even_out(links, parts, nodes.numpy(force=True), num_parts)
    return torch.from_numpy(parts).to(adjacency.device)


def _even_out(links: Any, parts: np.ndarray, nodes: np.ndarray, num_parts: int) -> None:
    """Moves some of ``nodes``, those that cut the fewest links, until no part has too many."""
    from scipy.sparse import csr_array

    most = max(math.ceil(len(nodes) / num_parts), int(_IMBALANCE * len(nodes) / num_parts))
    while (room := most - np.bincount(parts[nodes], minlength=num_parts)).min() < 0:
        movers = nodes[room[parts[nodes]] < 0]
        own, near = parts[movers], links[movers].tocoo()
        ends, shape = parts[near.col], (len(movers), num_parts)
        loss = np.bincount(near.row, near.data * (ends == own[near.row]), len(movers))
        pull = csr_array((near.data * (room[ends] > 0), (near.row, ends)), shape)
        gain = pull.max(axis=1).toarray().ravel()
        anywhere = np.resize(np.arange(num_parts).repeat(room.clip(min=0)), len(movers))
        targets = np.where(gain > 0, np.ravel(pull.argmax(axis=1)), anywhere)
        chosen = np.argsort(loss - gain, kind="stable")
        chosen = chosen[_earlier_copies(own[chosen]) < -room[own[chosen]]]
        chosen = chosen[_earlier_copies(targets[chosen]) < room[targets[chosen]]]
        parts[movers[chosen]] = targets[chosen]


def _earlier_copies(values: np.ndarray) -> np.ndarray:
    """How often each value has occurred before."""
    order = values.argsort(kind="stable")
    return order.argsort() - values[order].searchsorted(values)
