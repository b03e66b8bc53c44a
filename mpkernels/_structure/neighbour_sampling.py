"""Neighbour sampling, into a graph or a block. It runs on the host for every device."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.segments import Segments
from mpkernels._arguments import as_integer, check_choice
from mpkernels._backends.contraction import End
from mpkernels._backends.cpu.sampling import Renumbering, SampleOptions, reserve, sample
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import edge_weights
from mpkernels._graphs.graph import Device, G, Graph
from mpkernels._graphs.lazy import take_later
from mpkernels._graphs.queries import pair_keys
from mpkernels._graphs.storage import Relation, missing
from mpkernels._limits import MAX_COUNT
from mpkernels._random import next_key
from mpkernels._structure.extraction import block_of, chosen_edges, chosen_nodes
from mpkernels._structure.rewiring import refuse_block, unbatched
from mpkernels._tracing import outside_inference


def sample_neighbors(
    g: G,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    _dist_training: bool = False,
    exclude_edges: Any = None,
    output_device: Device = None,
) -> G:
    """All the nodes, and ``fanout`` random in-edges or out-edges of each of ``nodes`` in turn.

    ``nodes``, ``fanout`` and ``exclude_edges`` may be dictionaries by type. ``edge_dir`` is
    ``"in"`` or ``"out"``. A fanout of -1 takes every edge once, and with ``replace`` an edge may be
    drawn again. Edges are drawn evenly, or in proportion to the edge field ``prob``, but never one
    that weighs 0 or is excluded. With ``copy_edata``, their old ids are in ``edata[EID]``.
    ``_dist_training`` has no effect.
    """
    refuse_block(g, "sample_neighbors")
    end = seed_end(edge_dir)
    options = with_fanout(g, random_options(g, end, prob, replace, exclude_edges), fanout)
    return _frontier(g, end, nodes, options, copy_ndata, copy_edata).to(output_device)


def sample_neighbors_fused(
    g: G,
    nodes: Any,
    fanout: Any,
    edge_dir: str = "in",
    prob: str | None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    exclude_edges: Any = None,
    mapping: Any = None,
) -> G:
    """``sample_neighbors`` and ``to_block`` in one step. ``mapping`` has no effect.

    Out-edges keep their direction, so their block has all the nodes found on both of its sides,
    starting with ``nodes``.
    """
    refuse_block(g, "sample_neighbors_fused")
    end = seed_end(edge_dir)
    options = with_fanout(g, random_options(g, end, prob, replace, exclude_edges), fanout)
    block, found = sample_block(g, end, chosen_nodes(g, nodes), options)
    if end == "u":
        relations = []
        for r, turned in zip(g._relations, block._relations, strict=True):
            ends = turned.adjacency.dst, turned.adjacency.src
            adjacency = Adjacency(*ends, len(found[r.src]), len(found[r.dst]))
            relations.append(r._replace(adjacency=adjacency, edges=turned.edges))
        block = block_of(g, found, found, relations)
    for table in block._tables():
        if not (copy_ndata if table.kind == "node" else copy_edata):
            table.fields = {}
    return block


def select_topk(
    g: G,
    k: Any,
    weight: str,
    nodes: Any = None,
    edge_dir: str = "in",
    ascending: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    output_device: Device = None,
) -> G:
    """As ``sample_neighbors``, but each node keeps its ``k`` edges of the largest ``weight``.

    With ``ascending`` it keeps the smallest. They come best first, and ties go to the lower id.
    ``weight`` names an edge field, and ``nodes`` are all by default.
    """
    refuse_block(g, "select_topk")
    best = SampleOptions(rule="smallest" if ascending else "largest")
    options = [best._replace(weights=edge_weights(r.edges, weight)) for r in g._relations]
    options = with_fanout(g, options, k, "k")
    if nodes is None:
        nodes = {table.name: torch.arange(table.rows.total) for table in g._nodes}
    frontier = _frontier(g, seed_end(edge_dir), nodes, options, copy_ndata, copy_edata)
    return frontier.to(output_device)


def sample_block(
    g: G, end: End, seeds: list[Tensor], options: list[SampleOptions]
) -> tuple[G, list[Tensor]]:
    """A block that ends at the checked ``seeds`` of each type, and its sources' old ids.

    Out-edges are reversed. The edges come grouped by seed, so their CSR needs no sort.
    """
    relations, rows = toward_seeds(g, end), [ids.cpu() for ids in seeds]
    plans = [(host_csr(r.adjacency, end), rows[r.dst], options[i]) for i, r in enumerate(relations)]
    with outside_inference():
        reserved, most = [reserve(*plan) for plan in plans], [0] * len(seeds)
        for r, offsets in zip(relations, reserved, strict=True):
            most[r.src] += int(offsets[-1])
        counts = [table.rows.total for table in g._nodes]
        renumberings = list(map(Renumbering, counts, most, rows))
        samples = [
            sample(*plan, offsets, next_key(), renumberings[r.src])
            for r, plan, offsets in zip(relations, plans, reserved, strict=True)
        ]
        return as_block(g, relations, seeds, renumberings, samples)


def as_block(
    g: G,
    relations: list[Relation],
    seeds: list[Tensor],
    renumberings: list[Renumbering],
    samples: Sequence[Sequence[Tensor]],
) -> tuple[G, list[Tensor]]:
    """The block of each relation's renumbered sample, and its sources' old ids."""
    sources = [renumbering.old_ids().to(g.device) for renumbering in renumberings]
    sampled = []
    for r, (offsets, dst, src, edge_ids) in zip(relations, samples, strict=True):
        adjacency = Adjacency(src, dst, len(sources[r.src]), len(seeds[r.dst]))
        in_order = torch.arange(len(src), dtype=torch.int32, device=src.device)
        adjacency.csrs["v"] = Csr(offsets, src, in_order)
        sampled.append(_sampled_relation(g, r, adjacency, edge_ids))
    return block_of(g, sources, seeds, sampled), sources


def as_frontier(
    g: G, end: End, samples: Sequence[Sequence[Tensor]], copy_ndata: bool, copy_edata: bool
) -> G:
    """All the nodes, and for each relation the edges with the given seeds, neighbours and ids."""
    relations = []
    for r, (near, far, edge_ids) in zip(g._relations, samples, strict=True):
        src, dst = (far, near) if end == "v" else (near, far)
        adjacency = Adjacency(src, dst, r.adjacency.num_src, r.adjacency.num_dst)
        relations.append(_sampled_relation(g, r, adjacency, edge_ids, copy_edata))
    return g._assemble([unbatched(table, copy_ndata) for table in g._nodes], relations, g.idtype)


def toward_seeds(g: Graph, end: End) -> list[Relation]:
    """The relations with the seeds' node type as ``dst``. Their adjacencies are not turned."""
    return [r if end == "v" else r._replace(src=r.dst, dst=r.src) for r in g._relations]


def seed_end(edge_dir: str) -> End:
    check_choice("edge_dir", edge_dir, ("in", "out"))
    return "v" if edge_dir == "in" else "u"


def random_options(
    g: Graph, end: End, prob: str | None, replace: bool, exclude: Any
) -> list[SampleOptions]:
    """Each relation's options, still without a fanout. One that lacks ``prob`` is uniform."""
    tables = [relation.edges for relation in g._relations]
    names = dict.fromkeys(name for table in tables for name in table.fields)
    if prob is not None and not (isinstance(prob, str) and prob in names):
        raise missing("edge field", prob, names)
    weights = [edge_weights(t, prob) if prob in t.fields else None for t in tables]
    options = [SampleOptions(replace=bool(replace), weights=w) for w in weights]
    if exclude is None:
        return options
    return [
        one._replace(excluded=pair_keys(dst if end == "v" else src, ids).unique().cpu())
        for one, (ids, src, dst) in zip(options, chosen_edges(g, exclude), strict=True)
    ]


def with_fanout(
    g: Graph, options: list[SampleOptions], fanout: Any, what: str = "fanout"
) -> list[SampleOptions]:
    if isinstance(fanout, Mapping):
        by_id = {g.get_etype_id(etype): number for etype, number in fanout.items()}
        if lacking := [etype for i, etype in enumerate(g.canonical_etypes) if i not in by_id]:
            raise DGLError(f"{what} must be given for every edge type, but {lacking} got none")
        numbers = [checked_fanout(by_id[i], what) for i in range(len(options))]
    else:
        numbers = [checked_fanout(fanout, what)] * len(options)
    return [one._replace(fanout=n) for one, n in zip(options, numbers, strict=True)]


def host_csr(adjacency: Adjacency, end: End) -> Csr:
    return on_host(adjacency).csr(end)


def on_host(adjacency: Adjacency) -> Adjacency:
    return adjacency if adjacency.device.type == "cpu" else adjacency.cached(_host_copy)


def _host_copy(adjacency: Adjacency) -> Adjacency:
    return adjacency.to(torch.device("cpu"))


def checked_fanout(value: Any, what: str = "fanout") -> int:
    if (number := as_integer(value, what)) < -1:
        raise DGLError(f"{what} must be at least 0, or -1 for all edges, but got {number}")
    return min(number, MAX_COUNT + 1)


def _frontier(
    g: G, end: End, nodes: Any, options: list[SampleOptions], copy_ndata: bool, copy_edata: bool
) -> G:
    seeds, samples = chosen_nodes(g, nodes), []
    with outside_inference():
        for r, one in zip(toward_seeds(g, end), options, strict=True):
            plan = host_csr(r.adjacency, end), seeds[r.dst].cpu(), one
            samples.append(sample(*plan, reserve(*plan), next_key())[1:])
        return as_frontier(g, end, samples, copy_ndata, copy_edata)


def _sampled_relation(
    g: Graph, whole: Relation, adjacency: Adjacency, ids: Tensor, with_fields: bool = True
) -> Relation:
    """A relation of the edges ``ids``, brought from the host to the graph's device."""
    if with_fields:
        edges = take_later(whole.edges, ids.to(g.device), g.idtype)
    else:
        edges = whole.edges.like(Segments([len(ids)], g.device), {})
    is_here = adjacency.device == g.device
    return whole._replace(adjacency=adjacency if is_here else adjacency.to(g.device), edges=edges)
