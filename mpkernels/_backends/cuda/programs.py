"""Edge programs, each pass as a kernel of its own. Nothing here waits for the device."""

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor

from mpkernels._backends.cuda import memory, variants
from mpkernels._backends.cuda.arguments import Call, Work, program_call
from mpkernels._backends.cuda.launch import CHUNK_EDGES, Grid, divide, launch, longest_row
from mpkernels._backends.cuda.layout import WARP_BITS
from mpkernels._backends.cuda.memory import address
from mpkernels._backends.cuda.printing import Printing, is_neighbour
from mpkernels._backends.edges import EdgeOrder
from mpkernels._backends.expression import Place
from mpkernels._backends.program import Edges, Output, Pass, PassKernel
from mpkernels._errors import DGLError

_EDGES_IN_RUN = 16  # kEdgesInRun
_ARGUMENT_BYTES = 4096  # what a kernel may take on every GPU


def plan_pass(spec: Pass) -> PassKernel:
    printed, end = Printing(spec), spec.end
    argument = program_call(spec.computed, printed.lengths)
    if (size := ctypes.sizeof(argument)) > _ARGUMENT_BYTES:
        raise DGLError(
            f"An edge program with {len(printed.reads)} operands, {len(printed.numbers)} numbers "
            f"and {len(spec.outputs)} outputs needs {size} bytes of arguments, but a GPU kernel "
            f"takes at most {_ARGUMENT_BYTES}"
        )
    # torch sums a row for each work item, in an order that depends on their number.
    needs_every_item = any(output.place == "shared" for output in spec.outputs)

    def run(
        edges: Edges, tensors: Sequence[Tensor], constants: Sequence[float]
    ) -> list[tuple[Tensor, Tensor | None]]:
        assert end != "e" and end != "shared"
        order = edges.lookups[end].order("v") if isinstance(end, int) else edges.graph.order(end)
        has_hubs = longest_row(order) > CHUNK_EDGES
        grid = divide(order, printed.group, _EDGES_IN_RUN, has_hubs or needs_every_item)
        call = argument(items=grid.items)
        for i, (number, place) in enumerate(printed.reads):
            stride = 0 if place == "shared" else tensors[number].stride()[0]
            call.operands[i] = tensors[number].data_ptr(), stride
        for i, place in enumerate(printed.indexed):
            call.indices[i] = _index(edges, order, end, place)
        for i, node in enumerate(printed.numbers):
            (detail,) = node.detail
            call.numbers[i] = constants[detail] if node.op == "constant" else float(detail)
        buffers = [_Buffers(x, spec.computed, edges, grid, has_hubs) for x in spec.outputs]
        for i, each in enumerate(buffers):
            call.outputs[i] = each.addresses()
        launch(edges.graph.device, printed.kernel, grid.threads, _with_work(grid, call))
        return [each.finished(grid) for each in buffers]

    return run


def _with_work(grid: Grid, call: Work) -> bytes:
    return grid.work + bytes(call)[len(grid.work) :]


def _index(edges: Edges, order: EdgeOrder, end: Place | None, place: Place) -> int:
    """The address of each edge's row: by position for a neighbour, and otherwise by id."""
    if isinstance(place, int):
        return address(edges.lookups[place].order(None).indices["v"])
    return address((order if is_neighbour(place, end) else edges.graph.order(None)).indices[place])


class _Buffers:
    """What the kernel writes for an output: ``ProgramOutput`` in call.cuh."""

    def __init__(
        self, output: Output, computed: torch.dtype, edges: Edges, grid: Grid, has_hubs: bool
    ) -> None:
        value, place, self._reducer, dtype = output
        like, cuts = edges.graph, grid.cuts if has_hubs else 0
        self._place, self._width, self._dtype = place, value.width, dtype or computed
        self._argmax = self._chunk_values = self._chunk_argmax = None
        if place == "shared":
            self._out = memory.empty((grid.items, *value.shape), computed, like)
            return
        self._out = memory.empty(edges.shape(place, value.shape), self._dtype, like)
        if place != "e":
            self._chunk_values = memory.scratch(cuts, value.width, computed, like)
        if output.has_argmax:
            self._argmax = memory.empty(self._out.shape, torch.int32, like)
            self._chunk_argmax = memory.scratch(cuts, value.width, torch.int32, like)

    def addresses(self) -> tuple[int, ...]:
        tensors = self._out, self._argmax, self._chunk_values, self._chunk_argmax
        return tuple(map(address, tensors))

    def finished(self, grid: Grid) -> tuple[Tensor, Tensor | None]:
        """The output and its argmax, after the work items or the chunks of hubs are merged."""
        if self._place == "shared":
            return self._out.sum(0).to(self._dtype), None
        if self._chunk_values is not None:
            call = Call()
            call.out.data, call.argmax.data, call.chunk_values, call.chunk_argmax = self.addresses()
            call.layout.width = self._width
            merge = variants.merge_chunks(self._dtype, self._reducer)
            launch(self._out.device, merge, grid.cuts << WARP_BITS, _with_work(grid, call))
        return self._out, self._argmax
