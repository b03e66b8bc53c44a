"""The backward pass of an edge program: what it keeps, what it runs and what it only hands on."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from torch import Tensor

from mpkernels._backends.contraction import computed_type
from mpkernels._backends.expression import in_order
from mpkernels._backends.program import Edges, Output
from mpkernels._primitives.derivatives import divisors
from mpkernels._primitives.programs.derivatives import (
    Gradients,
    differentiable,
    gradients,
    worth_reading_back,
)


class Backward:
    """All that follows from a program, the types of the ``wanted`` gradients and what it may read.

    It needs the tensors that are ``kept``, numbered as in ``Gradients``. The outputs that are
    ``constant`` have no gradient.
    """

    def __init__(
        self, outputs: tuple[Output, ...], wanted: tuple[Any, ...], offered: Sequence[int]
    ) -> None:
        read_back = worth_reading_back(outputs, wanted, offered)
        self._gradients = partial(gradients, outputs, wanted=wanted, read_back=read_back)
        self._derived = cache(partial(_distinct, self._gradients))
        self._upstream = range(len(wanted), len(wanted) + len(outputs))
        self._means = [(i, out) for i, out in enumerate(outputs) if out.reducer == "mean"]

        nodes = in_order(out.value for out in self._gradients((True,) * len(outputs)).outputs)
        read = {x.detail[0] for x in nodes if x.op in ("operand", "is_argmax", "uniform")}
        self.kept = sorted(read.difference(self._upstream))
        active = differentiable(
            in_order(out.value for out in outputs), [x is not None for x in wanted]
        )
        self.constant = [i for i, out in enumerate(outputs) if out.value not in active]

    def __call__(
        self,
        run: Callable[..., Any],
        edges: Edges,
        constants: Any,
        saved: Sequence[Tensor],
        grads: Sequence[Any],
    ) -> list[Tensor | None]:
        first = self._upstream.start
        tensors = [*[None] * first, *grads, *[None] * (2 * len(grads))]
        for number, x in zip(self.kept, saved, strict=True):
            tensors[number] = x
        for i, output in self._means:
            if grads[i] is not None:
                tensors[first + i] = grads[i] / _divisors(edges, output, grads[i])
        outputs, passed_on, targets = self._derived(tuple([grad is not None for grad in grads]))
        parts = run(edges.graph, outputs, tensors, constants, edges.lookups) if outputs else []
        parts += [tensors[number] for number in passed_on]
        found: list[Tensor | None] = [None] * first
        for number, i, is_copied in targets:
            part = parts[i].clone() if is_copied else parts[i]
            found[number] = part if (total := found[number]) is None else total + part
        return found


def _distinct(
    derive: Callable[..., Gradients], given: tuple[bool, ...]
) -> tuple[tuple[Output, ...], list[int], list[tuple[int, int, bool]]]:
    """The gradients to compute, the tensors that already are others, and each target's among both.

    As in torch, the terms of a sum get the very tensor that the sum got. Equal reductions, such as
    the gradients of two biases, are tensors of their own there, so all but the first are copied.
    """
    outputs, targets = derive(given)
    distinct = dict.fromkeys(outputs)
    copies = [
        x for x in distinct if x.value.op == "operand" and x.value.detail[1] == x.place == "e"
    ]
    computed = tuple(x for x in distinct if x not in copies)
    order = [*computed, *copies]
    found = [
        (targets[i], order.index(x), x.place != "e" and x in outputs[:i])
        for i, x in enumerate(outputs)
    ]
    return computed, [x.value.detail[0] for x in copies], found


def _divisors(edges: Any, output: Output, grad: Tensor) -> Tensor:
    place = output.place
    adjacency, end = (edges.lookups[place], "v") if isinstance(place, int) else (edges.graph, place)
    return adjacency.cached(divisors, end, (-1, *[1] * (grad.dim() - 1)), computed_type(grad.dtype))
