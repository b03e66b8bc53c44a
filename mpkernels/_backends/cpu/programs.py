"""Edge programs, on the interpreter."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.contraction import Contraction, computed_type
from mpkernels._backends.cpu import runtime
from mpkernels._backends.cpu.lowering import Lowering
from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._backends.edges import EdgeOrder, Kernel, Operand
from mpkernels._backends.expression import Place, in_order, operand
from mpkernels._backends.program import Edges, Output, Pass, PassKernel
from mpkernels._limits import check_room

_COLUMN_BYTES = 16  # for each column of a buffer, with the tables that index it


def plan_pass(spec: Pass) -> PassKernel:
    lowered, end, gathered = Lowering(spec), spec.end, _gathered(spec)

    @cache
    def kernel(isa: Any) -> Any:
        check_room(_COLUMN_BYTES * sum(lowered.widths), "a kernel for rows this wide")
        steps = [step._replace(dtype=DTYPES[step.dtype]) for step in lowered.steps]
        return native.ProgramPlan(isa, DTYPES[spec.computed], steps, lowered.widths)

    def run(
        edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]
    ) -> list[tuple[Tensor, Tensor | None]]:
        assert end != "e" and end != "shared"
        if isinstance(end, int):
            order = edges.lookups[end].order("v")
        else:
            order = edges.graph.order(end, gathered)
        results, operands = [], []
        for output in spec.outputs:
            shape = edges.shape(output.place, output.value.shape)
            out = empty(shape, output.dtype or spec.computed)
            argmax = empty(shape, torch.int32) if output.has_argmax else None
            results.append((out, argmax))
            found = _find(edges, order, end, output.place, out)
            operands.append((*found, argmax))
        for number, place in lowered.reads:
            operands.append((*_find(edges, order, end, place, tensors[number]), None))
        numbers = [*lowered.literals, *constants]
        kernel(runtime.isa).run(order.rows, order.indices["e"], operands, numbers, threads())
        return results

    return run


def plan_product(spec: Contraction, dtype: torch.dtype) -> Kernel:
    """A contraction by ``mul`` with a sum or a mean, as a program."""
    lhs, rhs = operand(0, *spec.lhs), operand(1, *spec.rhs)
    value = (lhs * rhs).broadcast_to(spec.terms).sum_to(spec.out.shape)
    # Going by the node that has the wider rows reads each of those once.
    wider = max(spec.lhs, spec.rhs, key=lambda slot: math.prod(slot.shape))
    end = next((slot.side for slot in (spec.out, wider) if slot.side != "e"), None)
    output = Output(value, spec.out.side, spec.reducer, dtype)
    kernel = plan_pass(Pass(end, (output,), (dtype, dtype), computed_type(dtype)))
    return lambda edges, *tensors: kernel(Edges(edges, ()), tensors, ())[0]


def _find(
    edges: Edges, order: EdgeOrder, end: Place | None, place: Place, tensor: Tensor
) -> tuple[Operand, int, Tensor | None]:
    """How the kernel finds a tensor's rows, and the ids that it must look an edge up in first."""
    if place == "shared":
        return (tensor, None, 0, 0, 0), tensor.itemsize, None
    if isinstance(place, int):
        ids = None if place == end else edges.lookups[place].order(None).indices["v"]
    elif place != "e" and isinstance(end, int):
        ids = edges.graph.order(None).indices[place]
    else:
        return order.operand(place, tensor), tensor.itemsize, None
    return (tensor, None, 0, tensor.stride()[0], tensor.nbytes), tensor.itemsize, ids


def _gathered(spec: Pass) -> int:
    """How many more bytes an edge reads from its neighbour than it has of its own."""
    places = [output.place for output in spec.outputs]
    if "shared" in places:  # Another order of the rows would change the sum's bits.
        return 0
    nodes = in_order(output.value for output in spec.outputs)
    rows = [(node.detail[1], node.width) for node in nodes if node.op == "operand"]
    rows += [(output.place, output.value.width) for output in spec.outputs]
    signs: dict[Place | None, int] = {"u": 1, "v": 1, "e": -1, spec.end: 0}
    return sum(signs.get(place, 0) * width for place, width in rows) * spec.computed.itemsize
