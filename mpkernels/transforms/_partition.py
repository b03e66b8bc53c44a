"""A graph cut into subgraphs that few edges join."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._adjacency.selection import Edges, renumber
from mpkernels._arguments import at_least, check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._graphs.queries import pair_keys
from mpkernels._graphs.storage import EID, ETYPE, NID, NTYPE
from mpkernels._limits import check_room_for_ids
from mpkernels._structure.metis import checked_num_parts, metis_assignment
from mpkernels._structure.rewiring import connect, homogeneous_parts, only_relation
from mpkernels._tensors import check_values

_SMALL_PART = 256
"""METIS's k-way mode first bisects a coarse graph, of 30 nodes a part, several times over. For
parts of up to this many nodes, one recursive bisection of the graph itself is faster."""


def metis_partition_assignment(
    g: DGLGraph,
    k: int,
    balance_ntypes: Any = None,
    balance_edges: bool = False,
    mode: str = "k-way",
    objtype: str = "cut",
) -> Tensor:
    """Which of ``k`` parts of about one size each node is in, as int64. It needs pymetis.

    ``balance_ntypes`` gives each node a type, and each type is then spread evenly. With
    ``balance_edges``, in-edges count towards a part's size too. ``mode`` is ``"k-way"`` or
    ``"recursive"``. The ``objtype`` to keep low is the edges between parts (``"cut"``), or in the
    first mode the nodes that they must exchange (``"vol"``).
    """
    adjacency = only_relation(g, "metis_partition_assignment").adjacency
    check_choice("mode", mode, ("k-way", "recursive"))
    check_choice("objtype", objtype, ("cut", "vol") if mode == "k-way" else ("cut",))
    k, groups = checked_num_parts(k, "k"), None
    if balance_ntypes is not None:
        types = _one_for_each_node(g, _as_types(balance_ntypes), "balance_ntypes")
        groups = types.unique(return_inverse=True)[1]
    recursive = mode == "recursive"
    if g.num_nodes() <= _SMALL_PART * k and objtype == "cut" and not (recursive or balance_edges):
        recursive = True
        if groups is None:  # Bisection's imbalances multiply, so its parts are evened out.
            groups = torch.zeros(g.num_nodes(), dtype=torch.int64)
    options = bool(balance_edges), groups, recursive, objtype == "vol"
    # Further passes take up to twice the time, and spare few edges.
    return metis_assignment(adjacency, k, *options, refinements=1)


def metis_partition(
    g: DGLGraph,
    k: int,
    extra_cached_hops: int = 0,
    reshuffle: bool = False,
    balance_ntypes: Any = None,
    balance_edges: bool = False,
    mode: str = "k-way",
) -> dict[int, DGLGraph]:
    """The subgraphs that ``partition_graph_with_halo`` makes of ``metis_partition_assignment``.

    The first gets ``extra_cached_hops`` and ``reshuffle``. The second gets ``k``,
    ``balance_ntypes``, ``balance_edges`` and ``mode``.
    """
    parts = metis_partition_assignment(g, k, balance_ntypes, balance_edges, mode)
    return partition_graph_with_halo(g, parts, extra_cached_hops, reshuffle)[0]


def partition_graph_with_halo(
    g: DGLGraph, node_part: Any, extra_cached_hops: int, reshuffle: bool = False
) -> tuple[dict[int, DGLGraph], Tensor | None, Tensor | None]:
    """A subgraph for each part in ``node_part``, by its number, and two more results.

    A subgraph has a part's nodes, and then a halo: the nodes that reach those in up to
    ``extra_cached_hops`` edges and, unless that is 0, their successors. Its fields are ``NID``,
    ``part_id`` and ``inner_node``; ``EID`` and ``inner_edge``, which marks the edges into the part.

    With ``reshuffle``, ``NID`` and ``EID`` are new ids, in which each part is a range. The old ones
    are then in the fields ``orig_id``, and all of them in the two other results.
    """
    adjacency = only_relation(g, "partition_graph_with_halo").adjacency
    hops = at_least(0, extra_cached_hops, "extra_cached_hops")
    parts, count = checked_ids(node_part, None, "node_part")
    parts = _one_for_each_node(g, parts, "node_part")
    check_room_for_ids(16 * count, f"{count} parts")  # about what an empty subgraph takes
    old_nodes = old_edges = None
    if reshuffle:
        adjacency, old_nodes, old_edges = _reshuffled(g, parts)
        parts = parts[old_nodes]
    subgraphs = {}
    for part, own in enumerate(parts.argsort(stable=True).split(parts.bincount().tolist())):
        nodes, edges = _with_halo(adjacency, parts, part, own.int(), hops)
        is_inner = parts[edges.dst] == part
        if reshuffle:  # The part's own edges come first, in order.
            order = pair_keys(~is_inner, edges.ids).argsort()
            edges, is_inner = Edges.by_id(adjacency, edges.ids[order]), is_inner[order]
        _, (_, src, dst) = renumber([nodes, edges.src, edges.dst], len(parts))
        owners = parts[nodes].long()
        ndata = {NID: nodes.to(g.idtype), "inner_node": (owners == part).int(), "part_id": owners}
        local = connect(src, dst, len(nodes), len(nodes))
        subgraph = subgraphs[part] = g._assemble(*homogeneous_parts(local, ndata), g.idtype)
        subgraph.edata.update({EID: edges.ids.to(g.idtype), "inner_edge": is_inner.to(torch.int8)})
        if old_nodes is not None and old_edges is not None:
            subgraph.ndata["orig_id"] = old_nodes[nodes]
            subgraph.edata["orig_id"] = old_edges[edges.ids]
    return subgraphs, old_nodes, old_edges


def _as_types(types: Any) -> Tensor:
    """A mask, such as that of the training nodes, gives two types."""
    if isinstance(types, np.ndarray) and types.dtype == bool:
        types = types.astype(np.int8)
    elif isinstance(types, Tensor) and types.dtype is torch.bool:
        check_values(types, "balance_ntypes")
        types = types.view(torch.int8)
    return as_integers(types, "balance_ntypes")


def _one_for_each_node(g: DGLGraph, values: Tensor, what: str) -> Tensor:
    if len(values) != g.num_nodes():
        raise DGLError(f"{what} has {len(values)} values, but there are {g.num_nodes()} nodes")
    return values.to(g.device)


def _reshuffled(g: DGLGraph, parts: Tensor) -> tuple[Adjacency, Tensor, Tensor]:
    """The graph with nodes by part and type, and edges by part, type and destination."""
    old, count = g._adjacency, len(parts)
    old_nodes = pair_keys(parts, g.ndata.get(NTYPE, 0)).argsort(stable=True)
    new_ids = old_nodes.argsort()
    src, dst = new_ids[old.src], new_ids[old.dst]
    by_dst = dst.argsort(stable=True)
    keys = pair_keys(parts[old.dst], g.edata.get(ETYPE, 0))
    old_edges = by_dst[keys[by_dst].argsort(stable=True)]
    return connect(src[old_edges], dst[old_edges], count, count), old_nodes, old_edges


def _with_halo(
    adjacency: Adjacency, parts: Tensor, part: int, nodes: Tensor, hops: int
) -> tuple[Tensor, Edges]:
    """A part's ``nodes`` and then its halo in the order found, and the edges that lead there."""
    entering = Edges.at(adjacency, "v", nodes)
    if not hops:
        return nodes, entering.where(parts[entering.src] == part)
    leaving, found = Edges.at(adjacency, "u", nodes), [entering]
    for remaining in reversed(range(hops)):
        known, nodes = len(nodes), renumber([nodes, found[-1].src], len(parts))[0]
        if not remaining or known == len(nodes):
            break
        outer = Edges.at(adjacency, "v", nodes[known:])
        found.append(outer.where(parts[outer.src] != part))  # The others are among those leaving.
    found.append(leaving.where(parts[leaving.dst] != part))
    nodes = renumber([nodes, found[-1].dst], len(parts))[0]
    return nodes, Edges(*map(torch.cat, zip(*found, strict=True)))
