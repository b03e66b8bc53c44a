"""The argument of a kernel, as call.cuh declares it, and the grids that it runs on."""

from __future__ import annotations

import struct

import torch
from torch import Tensor

from mpkernels._backends.cuda import driver
from mpkernels._backends.cuda.layout import WARP_BITS, Group, Layout
from mpkernels._backends.cuda.source import Kernel
from mpkernels._backends.walk import Operand, Walk

PIECE_EDGES = 256  # kPieceEdges
NO_OPERAND = (0, 0, 0, 0)
_EDGES_IN_FLIGHT = 4  # kEdgesInFlight
_WORK, _CALL = struct.Struct("9q"), struct.Struct("18q")


def count_cuts(num_edges: int) -> int:
    return (num_edges - 1) // PIECE_EDGES


def address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def launch(device: torch.device, kernel: Kernel, threads: int, arguments: bytes) -> None:
    driver.launch(device, kernel, -(-threads // kernel.block_threads), arguments)


class Work:
    """``fields`` are those of the struct that extends it."""

    __slots__ = ("_arguments", "_device", "_threads", "cuts")

    def __init__(self, device: torch.device, walk: Walk, group: Group, fields: bytes) -> None:
        _, num_rows, num_edges = walk.rows
        self.cuts = count_cuts(num_edges)
        bits = group.column_bits + group.depth_bits
        edge_bits = WARP_BITS - bits
        if walk.end is None:
            items = -(-num_edges // (_EDGES_IN_FLIGHT << edge_bits))
        else:
            # Lanes that the columns leave over share a row's edges, if rows tend to have enough.
            edge_bits = min(
                edge_bits, (num_edges // (2 * _EDGES_IN_FLIGHT * num_rows)).bit_length()
            )
            items = self.cuts + num_rows
        self._device, self._threads = device, items * group.tiles << (bits + edge_bits)
        self._arguments = _WORK.pack(*walk.rows, walk.indices["e"], edge_bits, *group) + fields

    def launch_on_pieces(self, kernel: Kernel) -> None:
        launch(self._device, kernel, self._threads, self._arguments)

    def launch_on_cuts(self, kernel: Kernel) -> None:
        launch(self._device, kernel, self.cuts << WARP_BITS, self._arguments)


def call_of(
    device: torch.device,
    walk: Walk,
    layout: Layout,
    operands: tuple[Operand, Operand, Operand, Operand],
    scratch: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Work:
    """Operands are a, b, the output and the winners. Scratch is the pieces' values and winners."""
    a, b, out, winners = operands
    fields = _CALL.pack(*a, *b, *out, *winners, *map(address, scratch))
    return Work(device, walk, layout.group, fields + layout.packed)
