"""Neighbour sampling where one relation's edges fall into groups: by tag, or by former type."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._backends.contraction import End
from mpkernels._backends.cpu.sampling import SampleOptions, Tags, reserve, sample
from mpkernels._backends.edges import Csr
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, G, Graph
from mpkernels._graphs.rows import describe
from mpkernels._graphs.storage import EID, Relation, Table
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._random import next_key
from mpkernels._structure.extraction import chosen_nodes, picked_rows
from mpkernels._structure.neighbour_sampling import (
    as_frontier,
    checked_fanout,
    host_csr,
    on_host,
    seed_end,
    toward_seeds,
)
from mpkernels._structure.rewiring import refuse_block
from mpkernels._structure.tags import TAG_FIELDS, csr_by_tag
from mpkernels._tensors import check_values
from mpkernels._tracing import outside_inference

_ADVICE = "sort_csc_by_tag prepares in-edges, and sort_csr_by_tag out-edges"


def sample_neighbors_biased(
    g: G,
    nodes: Any,
    fanout: int,
    bias: Any,
    edge_dir: str = "in",
    tag_offset_name: str = "_TAG_OFFSET",
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    output_device: Device = None,
) -> G:
    """As ``sample_neighbors``, with each edge weighing the ``bias`` of its neighbour's tag.

    The graph has one edge type, and comes from ``sort_csc_by_tag``, or for out-edges from
    ``sort_csr_by_tag``, which leave the node field ``tag_offset_name``. The cost does not grow with
    the degrees. The edges' old ids are always in ``edata[EID]``.
    """
    end, relation, seeds = _seeds(g, nodes, edge_dir, "sample_neighbors_biased")
    table, biases = g._nodes[relation.dst], _checked_biases(bias)
    if TAG_FIELDS[end] not in relation.edges.fields:
        raise DGLError(f"the {edge_dir}-edges are not sorted by tag: {_ADVICE}")
    csr = csr_by_tag(on_host(relation.adjacency), relation.edges, end)
    tags = Tags(_checked_bounds(table, tag_offset_name, seeds, csr, len(biases)), biases)
    options = SampleOptions(checked_fanout(fanout), bool(replace), tags=tags)
    with outside_inference():
        _, *edges = sample(csr, seeds, options, reserve(csr, seeds, options), next_key())
        frontier = as_frontier(g, end, [edges], copy_ndata, copy_edata)
        if not copy_edata:
            frontier._relations[0].edges.fields[EID] = edges[-1].to(g.device, g.idtype)
    return frontier.to(output_device)


def sample_etype_neighbors(
    g: G,
    nodes: Any,
    etype_offset: Sequence[int],
    fanout: Any,
    edge_dir: str = "in",
    prob: Sequence[Tensor | None] | None = None,
    replace: bool = False,
    copy_ndata: bool = True,
    copy_edata: bool = True,
    etype_sorted: bool = False,
    _dist_training: bool = False,
    output_device: Device = None,
) -> G:
    """As ``sample_neighbors`` with a fanout by edge type, on a graph from ``to_homogeneous``.

    Type i has the edges from ``etype_offset[i]`` up to ``etype_offset[i + 1]``, and each node gets
    ``fanout[i]`` of them. ``prob[i]`` has their weights, or is ``None``. The result's edges come
    type by type. ``etype_sorted`` and ``_dist_training`` have no effect.
    """
    end, relation, seeds = _seeds(g, nodes, edge_dir, "sample_etype_neighbors")
    csr = host_csr(relation.adjacency, end)
    fanouts = [checked_fanout(number) for number in as_integers(fanout, "fanout").tolist()]
    ranges = _checked_ranges(etype_offset, len(fanouts), len(csr.neighbours))
    weights = _weights_by_type(prob, ranges)
    parts, total = [], 0
    with outside_inference():
        for number, ids, own in zip(fanouts, ranges, weights, strict=True):
            options = SampleOptions(number, bool(replace), own, edge_range=ids)
            parts.append(sample(csr, seeds, options, reserve(csr, seeds, options), next_key())[1:])
            check_count(total := total + len(parts[-1][0]), "the sampled edges")
        edges = [torch.cat(column) for column in zip(*parts, strict=True)]
        return as_frontier(g, end, [edges], copy_ndata, copy_edata).to(output_device)


def _seeds(g: Graph, nodes: Any, edge_dir: str, caller: str) -> tuple[End, Relation, Tensor]:
    """The seeds' end, the relation ``toward_seeds``, and their checked ids."""
    refuse_block(g, caller)
    if len(g._relations) != 1:
        raise DGLError(f"{caller} needs a graph with one edge type, but got {len(g._relations)}")
    (relation,) = toward_seeds(g, end := seed_end(edge_dir))
    table = g._nodes[relation.dst]
    is_typed = isinstance(nodes, Mapping)
    seeds = chosen_nodes(g, nodes)[relation.dst] if is_typed else picked_rows(table, nodes)
    return end, relation, seeds.cpu()


def _checked_biases(bias: Any) -> Tensor:
    """Scaled to a largest of 1, so that no sum overflows."""
    if isinstance(bias, Tensor):
        check_values(bias, "bias")
    try:
        biases = torch.as_tensor(bias, dtype=torch.float64, device="cpu").detach()
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise DGLError(f"bias must be a number for each tag, but got {shown(bias)}") from None
    if biases.dim() != 1 or not len(biases):
        raise DGLError(f"bias must be a number for each tag, but has shape {tuple(biases.shape)}")
    lowest, highest = map(float, biases.aminmax())
    if not 0 <= lowest <= highest < torch.inf:
        raise DGLError(f"bias must be finite and at least 0, but got {shown(biases.tolist())}")
    return biases / (highest or 1)


def _checked_bounds(table: Table, name: str, seeds: Tensor, csr: Csr, num_tags: int) -> Tensor:
    """A private copy of the seeds' tag offsets. A user can edit the field, or the edges."""
    if name not in list(table.fields):
        raise DGLError(f"the seeds have no node field {shown(name)}: {_ADVICE}")
    field = table.dense(name)
    if field.shape[1:] != (num_tags + 1,) or field.dtype not in (torch.int32, torch.int64):
        raise DGLError(
            f"for a bias of {num_tags} tags, {name!r} must have {num_tags + 1} integers a node, "
            f"but is {describe(field)}"
        )
    check_room_for_ids(len(seeds) * (num_tags + 1), "the seeds' tag offsets")
    own = field.index_select(0, seeds.to(field.device)).cpu()
    bounds, offsets, rows = own.numpy(), csr.offsets.numpy(), seeds.numpy()
    misfits = (bounds[:, 0] != 0) | (bounds[:, -1] != offsets[1:][rows] - offsets[rows])
    if misfits.any() or (misfits := bounds[:, 1:] < bounds[:, :-1]).any():
        node = rows[misfits.nonzero()[0][0]]
        raise DGLError(f"{name!r} does not fit the edges of node {node}: {_ADVICE}")
    return own.int().contiguous()


def _checked_ranges(etype_offset: Any, num_types: int, num_edges: int) -> list[tuple[int, int]]:
    starts = as_integers(etype_offset, "etype_offset").tolist()
    if not num_types or len(starts) != num_types + 1:
        raise DGLError(
            "fanout needs a number for each edge type, and etype_offset one more, "
            f"but they have {num_types} and {len(starts)}"
        )
    if starts[0] != 0 or starts[-1] != num_edges or starts != sorted(starts):
        raise DGLError(
            f"etype_offset must rise from 0 to the {num_edges} edges, but got {shown(starts)}"
        )
    return list(pairwise(starts))


def _weights_by_type(prob: Any, ranges: list[tuple[int, int]]) -> list[Tensor | None]:
    if prob is None:
        return [None] * len(ranges)
    if not isinstance(prob, list | tuple) or len(prob) != len(ranges):
        raise DGLError(f"prob must be a list with a tensor or None for each of {len(ranges)} types")
    for etype, (weights, (first, end)) in enumerate(zip(prob, ranges, strict=True)):
        if weights is not None:
            check_values(weights, f"prob[{etype}]")
            if weights.numel() not in (0, end - first) or weights.is_complex():
                raise DGLError(
                    f"prob[{etype}] must be a real number for each of {end - first} edges, "
                    f"not {describe(weights)}"
                )
    return [x.flatten() if x is not None and x.numel() else None for x in prob]
