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
from mpkernels._backends.edges import Kernel, Topology
from mpkernels._backends.expression import Place, in_order, operand
from mpkernels._backends.program import Edges, Output, Pass, PassKernel
from mpkernels._limits import check_room

_COLUMN_BYTES = 16  # for each column of a buffer, with the tables that index it


def diagonal_blocks(graph: Topology) -> object:
    """What ``Edges.blocks`` takes, or ``None`` unless the graph is small or like a batch."""
    ids, sizes = graph.order(None).indices, (graph.count("u"), graph.count("v"), graph.num_edges)
    return native.find_diagonal_blocks(ids["u"], ids["v"], *sizes)


def plan_pass(spec: Pass) -> PassKernel:
    lowered, end, gathered = Lowering(spec), spec.end, _gathered(spec)
    outputs = [
        (x.place, x.value.shape, x.dtype or spec.computed, x.has_argmax) for x in spec.outputs
    ]
    uses = [_use(end, place, True, dtype, math.prod(row)) for place, row, dtype, _ in outputs]
    uses += [_use(end, x, False, spec.dtypes[i], width) for (i, x), width in lowered.reads.items()]
    places = {place for place, *_ in outputs} | {place for _, place in lowered.reads}
    tables = [place for place in places if isinstance(place, int)]
    adds_at_ends = end is None and any(x.place in ("u", "v") for x in spec.outputs)

    @cache
    def kernel(isa: Any) -> Any:
        columns = sum(buffer.width for buffer in lowered.buffers)
        check_room(_COLUMN_BYTES * columns, "a kernel for rows this wide")
        steps = [step._replace(dtype=DTYPES[step.dtype]) for step in lowered.steps]
        return native.ProgramPlan(isa, DTYPES[spec.computed], steps, lowered.buffers, uses)

    def run(
        edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]
    ) -> list[tuple[Tensor, Tensor | None]]:
        assert end != "e" and end != "shared"
        ids: dict[Any, Any]
        if isinstance(end, int):
            order = edges.lookups[end].order("v")
            ids = {**edges.graph.order(None).indices, "e": order.indices["e"]}
        else:
            order = edges.graph.order(end, gathered)
            ids = {**order.indices}
        for table in tables:
            ids[table] = edges.lookups[table].order(None).indices["v"]

        results, operands = [], []
        for place, row, dtype, has_argmax in outputs:
            out = empty(shape := edges.shape(place, row), dtype)
            argmax = empty(shape, torch.int32) if has_argmax else None
            results.append((out, argmax))
            operands.append((out, math.prod(row), out.nbytes, ids.get(place), argmax))
        for number, place in lowered.reads:
            x = tensors[number]
            stride = 0 if place == "shared" else x.stride()[0]
            operands.append((x, stride, x.nbytes, ids.get(place), None))
        blocks, numbers = edges.blocks if adds_at_ends else None, [*lowered.literals, *constants]
        kernel(runtime.isa).run(order.rows, ids["e"], blocks, operands, numbers, threads())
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


def _use(
    end: Place | None, place: Place, is_output: bool, dtype: torch.dtype, width: int
) -> tuple[Any, ...]:
    """``OperandUse`` in csrc/cpu/program.h. A table's CSR lists the ids of no other place."""
    is_table, by_row = isinstance(place, int), place == end
    by_lookup = not by_row and (is_table or (place in ("u", "v") and isinstance(end, int)))
    letter, is_sequential = "t" if is_table else str(place)[0], (place, end) == ("e", None)
    return letter, by_row, by_lookup, is_sequential, is_output, dtype.itemsize, width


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
