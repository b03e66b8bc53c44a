"""``multi_update_all``: each edge type with its own functions, and how their results meet."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.rows import derived, describe
from mpkernels._graphs.storage import Fields, Table
from mpkernels._passing.messages import (
    NodeFunction,
    applied,
    received,
)
from mpkernels.function import _Reduce

CrossReducer = str | Callable[[list[Tensor]], Tensor]

CROSS_REDUCERS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "sum": lambda values: reduce(operator.add, values),
    "mean": lambda values: reduce(operator.add, values) / len(values),
    "max": lambda values: torch.stack(values).max(0).values,
    "min": lambda values: torch.stack(values).min(0).values,
    "stack": lambda values: torch.stack(values, 1),
}


def multi_update_all(
    g: Graph,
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
    if not (
        cross_reducer in CROSS_REDUCERS
        if isinstance(cross_reducer, str)
        else callable(cross_reducer)
    ):
        raise DGLError(
            f"cross_reducer must be a function or one of {tuple(CROSS_REDUCERS)}, "
            f"but got {shown(cross_reducer)}"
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


def _checked_steps(g: Graph, etype_dict: Any) -> list[tuple[int, Sequence[Any]]]:
    if not isinstance(etype_dict, Mapping):
        raise DGLError(f"etype_dict must be a dict by edge type, but got {shown(etype_dict)}")
    for etype, functions in etype_dict.items():
        if not isinstance(functions, tuple | list) or len(functions) not in (2, 3):
            raise DGLError(
                f"edge type {etype!r} needs (message function, reduce function) and perhaps a "
                f"node function, but got {shown(functions)}"
            )
    return [(g.get_etype_id(etype), functions) for etype, functions in etype_dict.items()]


def _crossed(table: Table, name: str, values: list[Tensor], how: CrossReducer) -> Tensor:
    if len(values) == 1 and how != "stack":
        return values[0]
    if callable(how):
        value = how(values)
        table.check(name, value, table.rows.total)
        return value
    for value in values[1:]:
        if value.shape != values[0].shape:
            raise DGLError(
                f"field {name!r} of node type {table.name!r} gets {describe(values[0])} "
                f"along one edge type, but {describe(value)} along another"
            )
    join, rows = CROSS_REDUCERS[how], len(values) * table.rows.total
    return derived(table.label(name), values[0], rows, lambda _: join(values))
