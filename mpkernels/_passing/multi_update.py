"""``multi_update_all``: message passing with its own functions for each edge type."""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from mpkernels._arguments import check_choice
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Graph
from mpkernels._graphs.rows import derived, describe
from mpkernels._graphs.storage import Fields, Table
from mpkernels._passing.messages import NodeFunction, applied, received
from mpkernels.function import _Reduce

CrossReducer = str | Callable[[list[Tensor]], Tensor]
_Unreached = dict[int, Tensor]
"""For some of a field's results, by their place, a mask of the nodes that got no message."""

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
    """Runs ``update_all`` for several edge types, and combines the results for each node type.

    ``etype_dict`` maps an edge type to a message function, a reduce function and perhaps a node
    function. ``cross_reducer`` is ``"sum"``, ``"mean"``, ``"max"``, ``"min"``, ``"stack"`` (along
    dimension 1, in the order of the edge types), or a function of a list of tensors.
    ``apply_node_func`` then runs on each node type that was reached.
    """
    if not callable(cross_reducer):
        check_choice("cross_reducer", cross_reducer, tuple(CROSS_REDUCERS))
    by_etype = _checked_functions(g, etype_dict)
    if cross_reducer == "stack":
        by_etype.sort(key=lambda item: item[0])

    results: dict[Table, dict[str, list[Tensor]]] = {}
    fallbacks: dict[Table, Fields] = {}
    unreached: dict[tuple[Table, str], _Unreached] = defaultdict(dict)
    for etype_id, (message_func, reduce_func, *node_func) in by_etype:
        relation = g._relations[etype_id]
        table = g._nodes[relation.dst]
        fields = received(g, relation, message_func, reduce_func)
        fields = applied(g, table, fields, *node_func)
        by_name = results.setdefault(table, {})
        builtin = reduce_func.name if isinstance(reduce_func, _Reduce) else None
        if relation.adjacency.num_edges or builtin or cross_reducer == "stack":
            for name, value in fields.items():
                values = by_name.setdefault(name, [])
                if builtin == cross_reducer in ("max", "min") and not any(node_func):
                    unreached[table, name][len(values)] = relation.adjacency.degrees("v") == 0
                values.append(value)
                if cross_reducer == "sum":  # at once, so that only one tensor is held
                    by_name[name] = [_cross_reduce(table, name, values, "sum", {})]
        else:  # A UDF that got no messages counts only if no other edge type gives the field.
            fallbacks.setdefault(table, {}).update(fields)

    updates = {}
    for table, by_name in results.items():
        fields = {
            name: _cross_reduce(table, name, values, cross_reducer, unreached[table, name])
            for name, values in by_name.items()
        }
        fields = fallbacks.get(table, {}) | fields
        updates[table] = fields | applied(g, table, fields, apply_node_func)
    for table, fields in updates.items():
        table.fields.update(fields)


def _checked_functions(g: Graph, etype_dict: Any) -> list[tuple[int, Sequence[Any]]]:
    if not isinstance(etype_dict, Mapping):
        raise DGLError(f"etype_dict must be a dict by edge type, but got {shown(etype_dict)}")
    for etype, functions in etype_dict.items():
        if not isinstance(functions, tuple | list) or len(functions) not in (2, 3):
            raise DGLError(
                f"edge type {etype!r} needs (message function, reduce function) and perhaps a "
                f"node function, but got {shown(functions)}"
            )
    return [(g.get_etype_id(etype), functions) for etype, functions in etype_dict.items()]


def _cross_reduce(
    table: Table, name: str, values: list[Tensor], how: CrossReducer, unreached: _Unreached
) -> Tensor:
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
    return derived(table.label(name), values[0], rows, lambda _: join(_filled(values, unreached)))


def _filled(values: list[Tensor], unreached: _Unreached) -> list[Tensor]:
    """Replaces each 0 that stands for no message by another result, so that it cannot win."""
    if not unreached:
        return values
    masks = {i: mask.view(-1, *[1] * (values[i].dim() - 1)) for i, mask in unreached.items()}
    first = values[-1]  # becomes each node's first result, which also wins ties
    for i, value in reversed(list(enumerate(values[:-1]))):
        first = first.where(masks[i], value) if i in masks else value
    return [first.where(masks[i], value) if i in masks else value for i, value in enumerate(values)]
