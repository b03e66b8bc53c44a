"""An edge program in plain torch, which stores every value for each edge: the specification."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import computed_type
from mpkernels._backends.expression import Expr, Place, in_order
from mpkernels._backends.program import Edges, Output
from mpkernels._primitives.programs.operations import OPERATIONS

_WORD = 2**32 - 1


def composed(
    adjacency: Adjacency,
    outputs: Sequence[Output],
    tensors: Sequence[Tensor],
    constants: Sequence[float] = (),
    lookups: Sequence[Adjacency] = (),
) -> list[Tensor]:
    """What ``run`` gives."""
    nodes = in_order(out.value for out in outputs)
    result_type = promoted([tensors[x.detail[0]].dtype for x in nodes if x.op == "operand"])
    wide = computed_type(promoted([result_type, *(out.dtype or result_type for out in outputs)]))
    count, device = adjacency.num_edges, adjacency.device
    edge_ids = torch.arange(count, device=device)

    def ids(place: Place) -> Tensor:
        if isinstance(place, int):
            return lookups[place].dst.long()
        if place == "u" or place == "v":
            return (adjacency.src if place == "u" else adjacency.dst).long()
        return edge_ids if place == "e" else torch.zeros_like(edge_ids)

    def evaluate(node: Expr, *args: Tensor) -> Tensor:
        match node.op, node.detail:
            case "operand", [number, "shared"]:
                return tensors[number].to(wide).expand(count, *node.shape)
            case "operand", [number, place]:
                return tensors[number].to(wide)[ids(place)]
            case "is_argmax", [number, place]:
                return tensors[number][ids(place)] == _column(edge_ids, len(node.shape))
            case "uniform", [number]:
                return _uniform(tensors[number], edge_ids, node.width).view(count, *node.shape)
            case "constant", [number]:
                return edge_ids.new_full((count,), constants[number], dtype=torch.float64)
            case "literal", [text]:
                return edge_ids.new_full((count,), float(text), dtype=torch.float64)
            case op, _ if op in OPERATIONS:
                return OPERATIONS[op].meaning(*args)
        return _rearranged(node, *args)

    values: dict[Expr, Tensor] = {}
    for node in nodes:
        values[node] = evaluate(node, *(values[arg] for arg in node.args)).to(wide)

    results = []
    for value, place, reducer, dtype in outputs:
        shape = Edges(adjacency, lookups).shape(place, value.shape)
        rows = 1 if place == "shared" else shape[0]
        reduced = _reduced(values[value], ids(place), rows, reducer)
        results.append(reduced.reshape(shape).to(dtype or result_type, copy=True))
    return results


def promoted(dtypes: Sequence[torch.dtype]) -> torch.dtype:
    floats = [dtype for dtype in dtypes if dtype.is_floating_point]
    return reduce(torch.promote_types, floats) if floats else torch.float32


def _column(x: Tensor, dims: int) -> Tensor:
    return x.view(-1, *[1] * dims)


def _rearranged(node: Expr, x: Tensor) -> Tensor:
    shape = len(x), *node.shape
    match node.op, node.detail:
        case "broadcast", _:
            return x.reshape(len(x), *[1] * (len(shape) - x.dim()), *x.shape[1:]).expand(shape)
        case "sum", _:
            return x.sum_to_size(shape)
        case "permute", dims:
            return x.permute(0, *[dim + 1 for dim in dims])
        case "slice", [dim, start, step]:
            part = torch.arange(node.shape[dim], device=x.device) * step + start
            return x.index_select(dim + 1, part)
        case "pad", [dim, start, step]:
            part = torch.arange(x.shape[dim + 1], device=x.device) * step + start
            return x.new_zeros(shape).index_add(dim + 1, part, x)
    return x.reshape(shape)


def _reduced(messages: Tensor, ids: Tensor, rows: int, reducer: str) -> Tensor:
    zeros, dims = messages.new_zeros(rows, *messages.shape[1:]), messages.dim() - 1
    if reducer in ("sum", "mean"):
        total = zeros.index_add(0, ids, messages)
        degrees = ids.new_zeros(rows).index_add(0, ids, torch.ones_like(ids))
        return total if reducer == "sum" else total / _column(degrees.clamp(min=1), dims)
    count, plain, index = len(ids), messages.detach(), _column(ids, dims).expand_as(messages)
    best = zeros.scatter_reduce(0, index, plain, f"a{reducer}", include_self=False)[ids]
    edges = _column(torch.arange(count, device=ids.device), dims)
    candidates = torch.where((plain == best) | plain.isnan(), edges, count)
    argmax = torch.full_like(zeros, count, dtype=torch.int64)
    argmax = argmax.scatter_reduce(0, index, candidates, "amin")
    return torch.cat([messages, messages.new_zeros(1, *messages.shape[1:])]).gather(0, argmax)


def _uniform(seed: Tensor, edge_ids: Tensor, width: int) -> Tensor:
    """24 bits of Threefry (csrc/core/random.h), whose counter is the edge and the column."""
    low, high = seed & _WORD, seed >> 32 & _WORD
    keys = low, high, low ^ high ^ 0x1BD11BDA
    first, second = edge_ids[:, None], torch.arange(width, device=edge_ids.device)
    for i, turn in enumerate((13, 15, 26, 6, 17, 29, 16, 24, 13, 15, 26, 6, 17)):
        if i % 4 == 0:
            step = i // 4
            first, second = first + keys[step % 3], (second + keys[(step + 1) % 3] + step) & _WORD
        first = (first + second) & _WORD
        second = (second << turn & _WORD | second >> (32 - turn)) ^ first
    return (first >> 8).float() * 2.0**-24
