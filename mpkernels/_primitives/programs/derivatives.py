"""The gradients of an edge program, as another that recomputes what it needs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch

from mpkernels._backends.expression import Expr, in_order, operand, replaced
from mpkernels._backends.program import Output
from mpkernels._primitives.programs.operations import OPERATIONS, where

_READ_COSTS = {"e": 6, "shared": 0}  # beside an operation. Nodes' rows are mostly in a cache.


class Gradients(NamedTuple):
    """A program on the first one's tensors, and then its outputs' gradients, argmaxes and values.

    The gradient of a mean comes divided by the degrees. ``outputs[i]`` adds to the gradient of
    the tensor ``targets[i]``.
    """

    outputs: tuple[Output, ...]
    targets: tuple[int, ...]


@lru_cache(maxsize=512)
def gradients(
    outputs: tuple[Output, ...],
    given: tuple[bool, ...],
    wanted: tuple[torch.dtype | None, ...],
    read_back: tuple[int, ...] = (),
) -> Gradients:
    """For the outputs whose gradients are ``given``, and the tensors whose type is ``wanted``.

    The stored outputs in ``read_back`` are read, and not computed again.
    """
    nodes = in_order(output.value for output in outputs)
    active = differentiable(nodes, [dtype is not None for dtype in wanted])
    grads: dict[Expr, Expr] = {}

    def add(node: Expr, grad: Expr | None) -> None:
        if grad is not None and node in active:
            grads[node] = grads[node] + grad if node in grads else grad

    for i, output in enumerate(outputs):
        if given[i]:
            number, (value, place, *_) = len(wanted) + i, output
            grad = operand(number, place, value.shape)
            if output.has_argmax:
                is_argmax = Expr("is_argmax", value.shape, (), number + len(outputs), place)
                grad = where(is_argmax, grad, 0)
            add(value, grad)
    for node in reversed(nodes):
        if node in grads and node.args:
            for arg, part in zip(node.args, _pulled_back(node, grads[node]), strict=True):
                add(arg, part)

    found = [(node.detail, grads[node]) for node in nodes if node in grads and not node.args]
    if read_back:
        first = len(wanted) + 2 * len(outputs)
        values = {outputs[i].value: first + i for i in read_back}
        stored = {x: operand(number, "e", x.shape) for x, number in values.items()}
        found = [(detail, replaced(grad, stored.get)) for detail, grad in found]
    return Gradients(
        tuple(Output(grad, place, "sum", wanted[number]) for (number, place), grad in found),
        tuple(number for (number, _), _ in found),
    )


def worth_reading_back(
    outputs: tuple[Output, ...], wanted: tuple[torch.dtype | None, ...], offered: Sequence[int]
) -> tuple[int, ...]:
    """Those of the stored outputs on offer that make the gradients cheaper."""

    def cost(read_back: tuple[int, ...]) -> int:
        derived = gradients(outputs, (True,) * len(outputs), wanted, read_back).outputs
        nodes = in_order(out.value for out in derived)
        return sum(
            x.width * (_READ_COSTS.get(x.detail[1], 2) if x.op == "operand" else 1) for x in nodes
        )

    chosen: tuple[int, ...] = ()
    for number in offered:
        chosen = min(chosen, (*chosen, number), key=cost)
    return chosen


def differentiable(nodes: Sequence[Expr], wanted: Sequence[bool]) -> set[Expr]:
    """Those of the nodes, which are in order, that pass a gradient on to a wanted tensor."""
    active: set[Expr] = set()
    for node in nodes:
        if node.op == "operand":
            passes = wanted[node.detail[0]]
        else:
            has_rule = node.op not in OPERATIONS or OPERATIONS[node.op].rule is not None
            passes = has_rule and not active.isdisjoint(node.args)
        if passes:
            active.add(node)
    return active


def _pulled_back(node: Expr, grad: Expr) -> Sequence[Expr | None]:
    shape = node.args[0].shape
    match node.op, node.detail:
        case "reshape", _:
            return [grad.reshape(shape)]
        case "broadcast", _:
            return [grad.sum_to(shape)]
        case "sum", _:
            return [grad.broadcast_to(shape)]
        case "permute", dims:
            return [grad.permute([dims.index(i) for i in range(len(dims))])]
        case "slice", [dim, start, step]:
            return [grad.pad(dim, shape[dim], start, step)]
        case "pad", [dim, start, step]:
            return [grad.slice(dim, start, start + step * shape[dim], step)]
    rule = OPERATIONS[node.op].rule
    assert rule is not None
    return rule(grad, node, *node.args)
