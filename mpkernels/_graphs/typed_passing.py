"""Messages along several edge types, and how their results meet at a node type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import is_all
from mpkernels._errors import DGLError
from mpkernels._graphs.fields import concat_fields
from mpkernels._graphs.messages import (
    EdgeFunction,
    NodeFunction,
    ReduceFunction,
    applied,
    messages,
    received,
)
from mpkernels._graphs.slicing import merged_adjacency
from mpkernels._graphs.storage import Canonical, Fields, Relation, Table, describe
from mpkernels.function import _Message, _Reduce
from mpkernels.ops._messages import check_operand
from mpkernels.ops._softmax import softmax

if TYPE_CHECKING:
    from mpkernels._graphs.graph import DGLGraph

CrossReducer = str | Callable[[list[Tensor]], Tensor]

_CROSS_REDUCERS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "sum": lambda values: reduce(operator.add, values),
    "mean": lambda values: reduce(operator.add, values) / len(values),
    "max": lambda values: torch.stack(values).max(0).values,
    "min": lambda values: torch.stack(values).min(0).values,
    "stack": lambda values: torch.stack(values, 1),
}


def multi_update_all(
    g: DGLGraph,
    etype_dict: Mapping[Any, Sequence[Any]],
    cross_reducer: CrossReducer,
    apply_node_func: NodeFunction | None = None,
) -> None:
    """Runs ``update_all`` for several edge types, and joins the fields that meet at a node type.

    ``etype_dict`` maps an edge type to a message function, a reduce function and perhaps a node
    function. ``cross_reducer`` is ``"sum"``, ``"mean"``, ``"max"``, ``"min"``, ``"stack"`` (along
    dimension 1, in the order of the edge types), or a function of a list of tensors.
    ``apply_node_func`` then runs on each node type that was reached.
    """
    if not callable(cross_reducer) and cross_reducer not in tuple(_CROSS_REDUCERS):
        raise DGLError(
            f"cross_reducer must be a function or one of {tuple(_CROSS_REDUCERS)}, "
            f"but got {cross_reducer!r:.80}"
        )
    steps = _checked_steps(g, etype_dict)
    if cross_reducer == "stack":
        steps.sort(key=lambda step: step[0])

    results: dict[Table, dict[str, list[Tensor]]] = {}
    fallbacks: dict[Table, Fields] = {}
    for place, (message_func, reduce_func, *node_func) in steps:
        relation = g._relations[place]
        table = g._nodes[relation.dst]
        fields = received(g, relation, message_func, reduce_func)
        fields = applied(g, table, fields, *node_func)
        by_name = results.setdefault(table, {})
        if (
            relation.adjacency.num_edges
            or isinstance(reduce_func, _Reduce)
            or cross_reducer == "stack"
        ):
            for name, value in fields.items():
                values = by_name.setdefault(name, [])
                values.append(value)
                if cross_reducer == "sum":  # as they come, or many edge types would crowd memory
                    by_name[name] = [_crossed(table, name, values, "sum")]
        else:  # a Python function that had nothing to reduce has no say beside others
            fallbacks.setdefault(table, {}).update(fields)

    updates = {}
    for table, by_name in results.items():
        fields = {name: _crossed(table, name, by_name[name], cross_reducer) for name in by_name}
        fields = fallbacks.get(table, {}) | fields
        updates[table] = fields | applied(g, table, fields, apply_node_func)
    for table, fields in updates.items():
        table.fields.update(fields)


def update_all_types(
    g: DGLGraph,
    message_func: EdgeFunction,
    reduce_func: ReduceFunction,
    apply_node_func: NodeFunction | None,
) -> None:
    """``update_all`` as if the edges of all types that reach a node were of one."""
    if (
        not isinstance(message_func, _Message)
        or not isinstance(reduce_func, _Reduce)
        or reduce_func.name == "mean"
    ):
        raise DGLError(
            "over several edge types update_all takes builtins, and reduces by sum, max or min: "
            "give an etype, or use multi_update_all"
        )
    name, updates = reduce_func.out_field, {}
    for place in dict.fromkeys(relation.dst for relation in g._relations):
        table, relations = g._nodes[place], [r for r in g._relations if r.dst == place]
        # One result at a time: with many edge types, all of them would crowd memory.
        values = _alike(
            table, name, (received(g, r, message_func, reduce_func)[name] for r in relations)
        )
        if reduce_func.name == "sum":
            value = reduce(operator.add, values)
        else:
            value = _extreme(relations, values, reduce_func.name)
        updates[table] = applied(g, table, {name: value}, apply_node_func)
    for table, fields in updates.items():
        table.fields.update(fields)


def apply_edges_of_all_types(g: DGLGraph, func: EdgeFunction, edges: Any) -> None:
    if not isinstance(func, _Message) or not is_all(edges):
        raise DGLError(
            "over several edge types apply_edges takes a builtin and all edges: give an etype"
        )
    results = [messages(g, relation, func, None) for relation in g._relations]
    for relation, fields in zip(g._relations, results, strict=True):
        relation.edges.fields.update(fields)


def softmax_across_types(
    g: DGLGraph, logits: Mapping[Any, Tensor], eids: Any, norm_by: str
) -> dict[Canonical, Tensor]:
    """``edge_softmax`` for a dict by edge type: a node's edges of all those types share one."""
    if not is_all(eids):
        raise DGLError("with scores by edge type, edge_softmax takes no eids")
    scores = {g.get_etype_id(etype): value for etype, value in logits.items()}
    groups: dict[int, list[int]] = {}
    for place, value in scores.items():
        adjacency, edges, src, dst = g._relations[place]
        check_operand(adjacency, "e", value, f"logits of {edges.name}")
        groups.setdefault(dst if norm_by == "dst" else src, []).append(place)

    weights: dict[int, Tensor] = {}
    for places in groups.values():
        parts = {place: {"logits": scores[place]} for place in places}
        joined = concat_fields("edge", parts, ["logits"], lambda i: f"type {g.etypes[i]!r}")
        relations = [g._relations[place] for place in places]
        everywhere = range(len(g._nodes))
        merged = merged_adjacency(g, relations, everywhere, everywhere)
        out = softmax(merged if norm_by == "dst" else merged.reversed(), joined["logits"], "logits")
        weights.update(
            zip(places, out.split([r.adjacency.num_edges for r in relations]), strict=True)
        )
    return {g._canonical(g._relations[place]): weights[place] for place in scores}


def _checked_steps(g: DGLGraph, etype_dict: Any) -> list[tuple[int, Sequence[Any]]]:
    if not isinstance(etype_dict, Mapping):
        raise DGLError(f"etype_dict must be a dict by edge type, but got {etype_dict!r:.80}")
    for etype, functions in etype_dict.items():
        if not isinstance(functions, tuple | list) or len(functions) not in (2, 3):
            raise DGLError(
                f"edge type {etype!r} needs (message function, reduce function) and perhaps a "
                f"node function, but got {functions!r:.80}"
            )
    return [(g.get_etype_id(etype), functions) for etype, functions in etype_dict.items()]


def _crossed(table: Table, name: str, values: list[Tensor], how: CrossReducer) -> Tensor:
    if len(values) == 1 and how != "stack":
        return values[0]
    if callable(how):
        value = how(values)
        table.check(name, value, table.rows.total)
        return value
    return _CROSS_REDUCERS[how](list(_alike(table, name, values)))


def _alike(table: Table, name: str, values: Iterable[Tensor]) -> Iterator[Tensor]:
    previous = None
    for value in values:
        if previous is not None and value.shape != previous.shape:
            raise DGLError(
                f"field {name!r} of node type {table.name!r} gets {describe(previous)} "
                f"along one edge type, but {describe(value)} along another"
            )
        previous = value
        yield value


def _extreme(relations: list[Relation], values: Iterator[Tensor], reducer: str) -> Tensor:
    """The maximum or minimum over the relations that reach each node. Ties go to the first."""
    best = next(values)
    shape = (best.shape[0], *[1] * (best.dim() - 1))
    reached, *others = [(r.adjacency.degrees("v") > 0).view(shape) for r in relations]
    for value, arrives in zip(values, others, strict=True):
        holds = (best >= value if reducer == "max" else best <= value) | best.isnan()
        best, reached = best.where((holds & reached) | ~arrives, value), reached | arrives
    return best
