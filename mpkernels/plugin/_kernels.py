"""Replacements for DGL's internal functions, which take the same arguments.

The heterogeneous forms get their operands in one flat tuple: ``num_lhs`` left ones and then the
right ones, each indexed by the id of its node or edge type.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mpkernels import ops
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import Side
from mpkernels._primitives.compute import compute
from mpkernels.plugin._structure import graph_of, relation_of

_SIDES: tuple[Side, ...] = ("u", "v", "e")  # by DGL's codes for them


def update_all(
    dgl: Any, original: Callable[..., Any], g: Any, message: Any, reduce: Any, apply: Any
) -> Any:
    """Fuses any message and reduce builtins. DGL fuses a few, and else stores the messages."""
    builtins = dgl.core.is_builtin(message) and dgl.core.is_builtin(reduce)
    fits = builtins and message.out_field == reduce.msg_field
    if not fits or apply is not None or g._graph.number_of_etypes() > 1:
        return original(g, message, reduce, apply)
    if isinstance(message, dgl.function.BinaryMessageFunction):
        op = message.binary_op
        wanted = [(message.lhs, message.lhs_field), (message.rhs, message.rhs_field)]
    else:
        op, wanted = "copy", [(message.target, message.in_field)]
    fields = g.srcdata, g.dstdata, g.edata
    operands = [(_SIDES[side], fields[side][name], name) for side, name in wanted]
    adjacency = relation_of(g._graph)._adjacency
    out = compute(adjacency, op, reduce.name, *operands)
    return {reduce.out_field: _as_in_dgl(out, adjacency, reduce.name)}


def gspmm(index: Any, op: str, reducer: str, lhs: Tensor | None, rhs: Tensor | None) -> Tensor:
    relation = relation_of(index)
    return _as_in_dgl(ops.gspmm(relation, op, reducer, lhs, rhs), relation._adjacency, reducer)


def gsddmm(index: Any, *args: Any) -> Tensor:
    return ops.gsddmm(relation_of(index), *args)


def edge_softmax(index: Any, logits: Tensor, eids: Any, norm_by: str) -> Tensor:
    return ops.edge_softmax(relation_of(index), logits, eids, norm_by)


def gspmm_hetero(
    index: Any, op: str, reducer: str, num_lhs: int, *operands: Tensor | None
) -> tuple[Tensor | None, ...]:
    results: list[Tensor | None] = [None] * index.number_of_ntypes()
    for etype, (adjacency, _, src, dst) in enumerate(graph_of(index)._relations):
        lhs, rhs = operands[src], operands[num_lhs + etype]
        out = ops.gspmm(relation_of(index, etype), op, reducer, lhs, rhs)
        results[dst] = _merge(results[dst], _fill_unreached(out, adjacency, reducer), reducer)
    return tuple(results)


def gsddmm_hetero(
    index: Any, op: str, num_lhs: int, lhs_side: str, rhs_side: str, *operands: Tensor | None
) -> tuple[Tensor, ...]:
    results = []
    for etype, (_, _, src, dst) in enumerate(graph_of(index)._relations):
        types = {"u": src, "v": dst, "e": etype}
        lhs = None if op == "copy_rhs" else operands[types[lhs_side]]
        rhs = None if op == "copy_lhs" else operands[num_lhs + types[rhs_side]]
        results.append(ops.gsddmm(relation_of(index, etype), op, lhs, rhs, lhs_side, rhs_side))
    return tuple(results)


def edge_softmax_hetero(index: Any, eids: Any, norm_by: str, *logits: Tensor) -> list[Tensor]:
    g = graph_of(index)
    by_type = dict(zip(g.canonical_etypes, logits, strict=True))
    return list(ops.edge_softmax(g, by_type, eids, norm_by).values())


def _merge(earlier: Tensor | None, later: Tensor, reducer: str) -> Tensor:
    if earlier is None:
        return later
    if reducer == "sum":
        return earlier + later
    wins = later > earlier if reducer == "max" else later < earlier
    return torch.where(wins | later.isnan(), later, earlier)


def _as_in_dgl(out: Tensor, adjacency: Adjacency, reducer: str) -> Tensor:
    """On a graph without edges DGL launches no kernel, so the result stays zeros."""
    return _fill_unreached(out, adjacency, reducer) if adjacency.num_edges else out


def _fill_unreached(out: Tensor, adjacency: Adjacency, reducer: str) -> Tensor:
    """DGL's kernels leave an infinity where no message came, which ``multi_update_all`` needs."""
    if reducer not in ("max", "min") or not out.is_floating_point():
        return out
    nodes = adjacency.cached(_unreached)
    infinity = -math.inf if reducer == "max" else math.inf
    return out.index_fill(0, nodes, infinity) if len(nodes) else out


def _unreached(adjacency: Adjacency) -> Tensor:
    return (adjacency.degrees("v") == 0).nonzero().squeeze(1)
