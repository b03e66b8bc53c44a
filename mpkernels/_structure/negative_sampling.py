"""Pairs of nodes that no edge joins.

Numbered row by row, the pairs fall into taken ones and free ones. A sample draws ranks among the
free pairs and finds each by a binary search, so it rejects nothing, however dense the graph is.
"""

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._arguments import as_integer
from mpkernels._graphs.graph import Graph, checked_graph
from mpkernels._graphs.schema import EdgeType
from mpkernels._graphs.storage import Relation
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._random import draw_below, next_key


def global_uniform_negative_sampling(
    g: Graph,
    num_samples: int,
    exclude_self_loops: bool = True,
    replace: bool = False,
    etype: EdgeType = None,
    redundancy: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Sources and destinations drawn evenly from the pairs that no edge of ``etype`` joins.

    There are ``num_samples``, unless the graph has too few such pairs and ``replace`` does not let
    one be drawn again. With ``exclude_self_loops`` no node is paired with itself. ``redundancy``
    tunes DGL's rejection sampling, and has no effect here.
    """
    count, relation = as_integer(num_samples, "num_samples"), checked_graph(g)._relation(etype)
    check_count(count, "the samples")
    free_before = index_free_pairs(relation, exclude_self_loops)
    num_src, num_dst, _ = relation.adjacency.counts
    free = num_src * num_dst - len(free_before)
    count = count if replace and free else min(count, free)
    ranks = draw_below(free, count, np.random.default_rng(next_key()), bool(replace))
    pairs = torch.from_numpy(ranks).to(g.device, torch.int64)
    pairs += torch.searchsorted(free_before, pairs, right=True)
    return (pairs // num_dst).to(g.idtype), (pairs % num_dst).to(g.idtype)


def index_free_pairs(relation: Relation, exclude_self_loops: bool) -> Tensor:
    """For each taken pair in turn, how many free ones come before it. The graph keeps this."""
    with_loops = bool(exclude_self_loops) and relation.src == relation.dst
    return relation.adjacency.cached(_free_before, with_loops)


def _free_before(adjacency: Adjacency, with_loops: bool) -> Tensor:
    count = adjacency.num_dst if with_loops else 0
    check_room_for_ids(count, "an index of the pairs of nodes", adjacency.device)
    loops = torch.arange(count, device=adjacency.device) * (adjacency.num_dst + 1)
    taken = torch.cat([adjacency.src.long() * adjacency.num_dst + adjacency.dst, loops]).unique()
    return taken - torch.arange(len(taken), device=taken.device)
