"""What stands in for DGL's internal functions, with their arguments.

The typed forms get their operands in one flat tuple: ``num_lhs`` left ones and then the right
ones, each by the id of its node or edge type.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mpkernels import ops
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import is_all
from mpkernels._arguments import check_choice
from mpkernels._backends.contraction import End, Side
from mpkernels._errors import DGLError
from mpkernels._primitives.compute import check_operand, compute
from mpkernels._primitives.softmax import softmax
from mpkernels.plugin._structure import end_types, joined, relation_of

_SIDES: tuple[Side, ...] = ("u", "v", "e")  # by DGL's codes for them


def update_all(
    dgl: Any, original: Callable[..., Any], g: Any, message: Any, reduce: Any, apply: Any
) -> Any:
    """Any two builtins as one kernel. DGL stores most kinds of message, and then reduces them."""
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


def typed_gspmm(
    index: Any, op: str, reducer: str, num_lhs: int, *operands: Tensor | None
) -> tuple[Tensor | None, ...]:
    results: list[Tensor | None] = [None] * index.number_of_ntypes()
    for etype in range(index.number_of_etypes()):
        relation, types = relation_of(index, etype), end_types(index, etype)
        out = ops.gspmm(relation, op, reducer, operands[types["u"]], operands[num_lhs + etype])
        out = _mark_unreached(out, relation._adjacency, reducer)
        earlier = results[types["v"]]
        results[types["v"]] = out if earlier is None else _merge(earlier, out, reducer)
    return tuple(results)


def typed_gsddmm(
    index: Any, op: str, num_lhs: int, lhs_side: str, rhs_side: str, *operands: Tensor | None
) -> tuple[Tensor, ...]:
    def messages(etype: int) -> Tensor:
        types = {"e": etype, **end_types(index, etype)}
        lhs = None if op == "copy_rhs" else operands[types[lhs_side]]
        rhs = None if op == "copy_lhs" else operands[num_lhs + types[rhs_side]]
        return ops.gsddmm(relation_of(index, etype), op, lhs, rhs, lhs_side, rhs_side)

    return tuple(map(messages, range(index.number_of_etypes())))


def typed_edge_softmax(index: Any, eids: Any, norm_by: str, *logits: Tensor) -> list[Tensor]:
    """A node's softmax runs over its edges of all types together."""
    check_choice("norm_by", norm_by, ("dst", "src"))
    if not is_all(eids):
        raise DGLError("edge_softmax takes eids only on a graph with one edge type")
    end: End = "v" if norm_by == "dst" else "u"
    groups = defaultdict(list)
    for etype, scores in enumerate(logits):
        check_operand(relation_of(index, etype)._adjacency, "e", scores, "logits")
        groups[end_types(index, etype)[end]].append(etype)
    results: dict[int, Tensor] = {}
    for etypes in groups.values():
        parts = [logits[etype] for etype in etypes]
        out = softmax(joined(index, tuple(etypes), end), torch.cat(parts), "logits")
        results.update(zip(etypes, out.split([len(part) for part in parts]), strict=True))
    return [results[etype] for etype in range(len(logits))]


def _merge(earlier: Tensor, later: Tensor, reducer: str) -> Tensor:
    if reducer == "sum":
        return earlier + later
    wins = later > earlier if reducer == "max" else later < earlier
    return torch.where(wins | later.isnan(), later, earlier)


def _as_in_dgl(out: Tensor, adjacency: Adjacency, reducer: str) -> Tensor:
    """DGL launches nothing for a graph without edges, which thus keeps its zeros."""
    return _mark_unreached(out, adjacency, reducer) if adjacency.num_edges else out


def _mark_unreached(out: Tensor, adjacency: Adjacency, reducer: str) -> Tensor:
    """DGL's kernels leave an infinity where no message came, which ``multi_update_all`` needs."""
    if reducer not in ("max", "min") or not out.is_floating_point():
        return out
    nodes = adjacency.cached(_unreached)
    infinity = -math.inf if reducer == "max" else math.inf
    return out.index_fill(0, nodes, infinity) if len(nodes) else out


def _unreached(adjacency: Adjacency) -> Tensor:
    return (adjacency.degrees("v") == 0).nonzero().squeeze(1)
