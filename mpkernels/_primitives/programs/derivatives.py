"""The gradients of an edge program, as another that recomputes what it needs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch

from mpkernels._backends.expression import Expr, in_order, operand
from mpkernels._backends.program import Output
from mpkernels._primitives.programs.operations import OPERATIONS, where


class Gradients(NamedTuple):
    """A program whose tensors are the first one's, then each output's gradient, then its argmax.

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
) -> Gradients:
    """For the outputs whose gradients are ``given``, and the tensors whose type is ``wanted``."""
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
    return Gradients(
        tuple(Output(grad, place, "sum", wanted[number]) for (number, place), grad in found),
        tuple(number for (number, _), _ in found),
    )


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
