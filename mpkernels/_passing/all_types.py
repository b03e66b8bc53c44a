"""Builtins and the softmax over all edge types at once.

The relations that meet at a node type are merged, so one kernel serves them however many they are.
"""

import weakref
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import is_all
from mpkernels._adjacency.streams import build_for_streams
from mpkernels._backends.contraction import End
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import concat_fields
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.slicing import merged_adjacency
from mpkernels._graphs.storage import Canonical, Relation, Table, missing
from mpkernels._passing.messages import (
    EdgeFunction,
    NodeFunction,
    ReduceFunction,
    applied,
    messages,
)
from mpkernels._primitives.compute import check_operand, compute
from mpkernels._primitives.softmax import softmax
from mpkernels._tracing import is_traced
from mpkernels.function import _Message, _Reduce


def update_all(
    g: Graph, message: EdgeFunction, reduce: ReduceFunction, node_func: NodeFunction | None
) -> None:
    if (
        not isinstance(message, _Message)
        or not isinstance(reduce, _Reduce)
        or reduce.name == "mean"
    ):
        raise DGLError(
            "over several edge types update_all takes builtins, and reduces by sum, max or min: "
            "give an etype, or use multi_update_all"
        )
    if reduce.msg_field != message.out_field:
        raise missing("message", reduce.msg_field, [message.out_field])
    updates, destination = [], attrgetter("dst")
    for place, meeting in groupby(sorted(g._relations, key=destination), destination):
        relations = _with_edges(list(meeting))
        tables = {
            "u": [g._nodes[src] for src in sorted({relation.src for relation in relations})],
            "v": [g._nodes[place]],
            "e": [relation.edges for relation in relations],
        }
        operands = [(side, _joined(tables[side], name), name) for side, name in message._operands]
        value = compute(_meeting(g, relations, "v"), message._op, reduce.name, *operands)
        table = g._nodes[place]
        updates.append((table, applied(g, table, {reduce.out_field: value}, node_func)))
    for table, fields in updates:
        table.fields.update(fields)


def apply_edges(g: Graph, func: EdgeFunction, edges: Any) -> None:
    if not isinstance(func, _Message) or not is_all(edges):
        raise DGLError(
            "over several edge types apply_edges takes a builtin and all edges: give an etype"
        )
    results = [messages(g, relation, func, None) for relation in g._relations]
    for relation, fields in zip(g._relations, results, strict=True):
        relation.edges.fields.update(fields)


def edge_softmax(
    g: Graph, logits: Mapping[Any, Tensor], eids: Any, norm_by: str
) -> dict[Canonical, Tensor]:
    """For scores by edge type: a node's edges of all those types share one softmax."""
    if not is_all(eids):
        raise DGLError("with scores by edge type, edge_softmax takes no eids")
    scores = {g.get_etype_id(etype): value for etype, value in logits.items()}
    # Types share a call wherever their rows are alike, so that each gets a gradient, as in DGL.
    groups: dict[object, list[int]] = {}
    rows_at: dict[int, object] = {}
    for place, x in sorted(scores.items()):
        adjacency, table, src, dst = g._relations[place]
        check_operand(adjacency, "e", x, f"logits of {table.name}")
        rows = rows_at.setdefault(dst if norm_by == "dst" else src, (x.dtype, x.shape[1:]))
        groups.setdefault(rows, []).append(place)

    weights: dict[int, Tensor] = {}
    edges = [relation.edges for relation in g._relations]
    for places in groups.values():
        parts = [edges[i].like(edges[i].rows, {"logits": scores[i]}) for i in places]
        joined = concat_fields(parts, ["logits"])
        relations = [g._relations[place] for place in places]
        merged = _meeting(g, _with_edges(relations), "v" if norm_by == "dst" else "u")
        by_type = softmax(merged, joined["logits"], "logits").split(
            [relation.adjacency.num_edges for relation in relations]
        )
        weights.update(zip(places, by_type, strict=True))
    return {g._canonical(g._relations[place]): weights[place] for place in scores}


def _with_edges(relations: list[Relation]) -> list[Relation]:
    """Or the first alone, which shows the shape of the result."""
    return [relation for relation in relations if relation.adjacency.num_edges] or relations[:1]


def _joined(tables: Sequence[Table], name: str) -> Tensor:
    return tables[0].read(name) if len(tables) == 1 else concat_fields(tables, [name])[name]


def _meeting(g: Graph, relations: list[Relation], end: End) -> Adjacency:
    """The relations as one, whose destinations are their nodes at ``end``. The first keeps it."""

    def merge() -> Adjacency:
        sources, destinations = {r.src for r in relations}, {r.dst for r in relations}
        merged = merged_adjacency(g, relations, sorted(sources), sorted(destinations))
        return merged if end == "v" else merged.reversed()

    first = relations[0].adjacency
    if len(relations) == 1 and end == "v":
        return first
    if is_traced():
        return merge()
    # Graphs share adjacencies, so the kept one may be of other relations. Weak, to form no cycle.
    parts = [(weakref.ref(r.adjacency), r.src, r.dst) for r in relations]
    kept = first.cached(_last_merged)
    if end not in kept or kept[end][0] != parts:
        kept[end] = parts, build_for_streams(g.device, merge)
    return kept[end][1]


def _last_merged(first: Adjacency) -> dict[End, tuple[object, Adjacency]]:
    return {}
