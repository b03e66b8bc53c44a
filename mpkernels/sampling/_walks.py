"""Random walks. They run on the host, and come back on the graph's device, in its id type."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._arguments import as_real, at_least, checked_chance
from mpkernels._backends.cpu import sort_edges
from mpkernels._backends.cpu.walks import Bias, random_walks
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.rows import describe
from mpkernels._graphs.schema import EdgeType
from mpkernels._limits import check_count, check_room, check_room_for_ids
from mpkernels._random import next_key
from mpkernels._structure.neighbour_sampling import host_csr, random_options
from mpkernels._structure.rewiring import only_relation
from mpkernels._tensors import check_values


def random_walk(
    g: DGLGraph,
    nodes: Any,
    *,
    metapath: Sequence[EdgeType] | None = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: float | Tensor | None = None,
    return_eids: bool = False,
) -> tuple[Tensor, ...]:
    """A walk from each of ``nodes``: ``(traces, types)``, or ``(traces, edge ids, types)``.

    Step i follows an out-edge of the type ``metapath[i]``; a homogeneous graph may give ``length``
    instead. The edge is drawn evenly, or in proportion to the edge field ``prob``. A walk ends at
    a dead end, or with the chance ``restart_prob`` before each step, which a tensor gives step by
    step. The rest of its row is -1. ``types`` has the id of each column's node type.

    ``traces`` has a row for each walk, which begins with its start. With ``return_eids``, the edge
    ids have a column for each step.
    """
    if metapath is None and length is None:
        raise DGLError("random_walk needs a metapath or a length")
    path = checked_path(g, metapath)
    length = at_least(0, length, "length") if metapath is None else len(path)
    stops = _checked_stops(restart_prob, length)
    traces = walk(g, nodes, path, length, g.idtype, prob, stops, with_edges=return_eids)
    if metapath is None:
        types = torch.zeros(length + 1, dtype=g.idtype, device=g.device)
    else:
        places = [g._relations[path[0]].src, *(g._relations[etype].dst for etype in path)]
        types = torch.tensor(places, dtype=g.idtype, device=g.device)
    return tuple(ids.to(g.device) for ids in (*traces, types))


def node2vec_random_walk(
    g: DGLGraph,
    nodes: Any,
    p: float,
    q: float,
    walk_length: int,
    prob: str | None = None,
    return_eids: bool = False,
) -> Any:
    """The walks of Grover and Leskovec 2016: ``traces``, or ``(traces, edge ids)``.

    As ``random_walk``, but an edge's weight is divided by ``p`` if it leads back to the node
    before, kept if it leads to a node with an edge to that one, and otherwise divided by ``q``.
    A row of ``traces`` has its start and ``walk_length`` steps. The graph must be homogeneous.
    """
    adjacency = only_relation(g, "node2vec_random_walk").adjacency
    length = at_least(0, walk_length, "walk_length")
    p, q = as_real(p, "p"), as_real(q, "q")
    for name, value in ("p", p), ("q", q):
        if not 0 < value < math.inf:
            raise DGLError(f"{name} must be a positive, finite number, but got {value}")
    bias = None if p == q == 1 else Bias(_factors(p, q), *adjacency.cached(_sorted_predecessors))
    traces = walk(g, nodes, [0], length, g.idtype, prob, bias=bias, with_edges=return_eids)
    return tuple(ids.to(g.device) for ids in traces) if return_eids else traces[0].to(g.device)


def pack_traces(traces: Tensor, types: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Walks end to end without their padding: nodes, their types, and each walk's length and start.

    A walk ends before its first -1.
    """
    if not isinstance(traces, Tensor) or traces.dim() != 2:
        found = describe(traces) if isinstance(traces, Tensor) else type(traces).__name__
        raise DGLError(f"traces must be a tensor with a row for each walk, but got {found}")
    check_values(traces, "traces")
    unstored = len(traces) if traces.is_contiguous() else traces.numel()  # empty, or expanded
    check_room_for_ids(unstored, "packing the traces", traces.device)
    traces = as_integers(traces.flatten(), "traces").view(traces.shape)
    types = as_integers(types, "types").to(traces.device)
    if len(types) != traces.shape[1]:
        raise DGLError(f"traces has {traces.shape[1]} columns, but there are {len(types)} types")
    walked = (traces != -1).cumprod(1, dtype=torch.uint8).view(torch.bool)
    lengths = walked.sum(1)
    packed = traces.masked_select(walked), types.masked_select(walked)
    return *packed, lengths, lengths.cumsum(0) - lengths


def walk(
    g: DGLGraph,
    nodes: Any,
    path: list[int],
    length: int,
    idtype: torch.dtype,
    prob: str | None = None,
    stops: Sequence[float] = (0.0,),
    bias: Bias | None = None,
    with_edges: bool = False,
) -> tuple[Tensor, ...]:
    """The nodes, and perhaps the edges, of walks that repeat ``path``, on the host."""
    check_count(length, "the steps of a walk")
    first = g._relations[path[0]].adjacency
    starts = checked_ids(nodes, first.num_src, "seed nodes")[0].cpu()
    rows = len(starts) * (2 if with_edges else 1) + 1  # and one of node types
    check_room(rows * (length + 1) * idtype.itemsize, f"{len(starts)} walks of {length} steps")
    options = random_options(g, "u", prob, replace=True, exclude=None)
    places = {etype: place for place, etype in enumerate(dict.fromkeys(path))}
    csrs = [(host_csr(g._relations[t].adjacency, "u"), options[t].weights) for t in places]
    metapath = [places[etype] for etype in path]
    return random_walks(csrs, metapath, stops, bias, starts, length, next_key(), idtype, with_edges)


def checked_path(g: DGLGraph, metapath: Sequence[EdgeType] | None) -> list[int]:
    """The ids of edge types that each begin where the one before ends."""
    if metapath is None:
        only_relation(g, "a walk without a metapath")
        return [0]
    if not isinstance(metapath, list | tuple) or not metapath:
        raise DGLError(
            f"a metapath must be a list of one or more edge types, not {shown(metapath)}"
        )
    path = [checked_graph(g).get_etype_id(etype) for etype in metapath]
    for before, after in pairwise(g._relations[etype] for etype in path):
        if before.dst != after.src:
            raise DGLError(
                f"the metapath breaks: {g._canonical(after)} does not begin at the nodes where "
                f"{g._canonical(before)} ends"
            )
    return path


def _factors(p: float, q: float) -> list[float]:
    """``1 / p``, 1 and ``1 / q``, scaled to a largest of 1.

    A gap is narrowed to 1e-100, which no draw can tell from a wider one. Two factors that had both
    underflowed would be equal.
    """
    divisors = sorted({p, 1.0, q})
    factors = {divisors[0]: 1.0}
    for smaller, larger in pairwise(divisors):
        factors[larger] = factors[smaller] * max(smaller / larger, 1e-100)
    return [factors[p], factors[1.0], factors[q]]


def _checked_stops(restart_prob: float | Tensor | None, length: int) -> list[float]:
    if not isinstance(restart_prob, Tensor) or restart_prob.dim() == 0:
        return [0.0 if restart_prob is None else checked_chance(restart_prob, "restart_prob")]
    check_values(restart_prob, "restart_prob")
    if restart_prob.dim() != 1 or len(restart_prob) < length:
        raise DGLError(
            f"restart_prob needs a chance for each of {length} steps, "
            f"but has shape {tuple(restart_prob.shape)}"
        )
    check_room_for_ids(length, "restart_prob as a list")
    return [checked_chance(chance, "restart_prob") for chance in restart_prob[:length].tolist()]


def _sorted_predecessors(adjacency: Adjacency) -> tuple[Tensor, Tensor]:
    """The sort is stable, so edges that go in by source come out by source within each row."""
    offsets, destinations, _ = host_csr(adjacency, "u")
    sources = torch.repeat_interleave(offsets.diff().int(), output_size=adjacency.num_edges)
    return sort_edges(destinations, sources, adjacency.num_dst)[:2]
