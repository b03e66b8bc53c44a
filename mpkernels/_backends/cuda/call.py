"""The argument of a kernel, as call.cuh declares it, and the grids that it runs on."""

from __future__ import annotations

import struct

import torch
from torch import Tensor

from mpkernels._backends.cuda import driver
from mpkernels._backends.cuda.layout import WARP_BITS, Layout
from mpkernels._backends.cuda.source import BLOCK_THREADS, Kernel
from mpkernels._backends.walk import Operand, Walk

PIECE_EDGES = 256  # kPieceEdges
NO_OPERAND = (0, 0, 0, 0)
_EDGES_IN_FLIGHT = 4  # kEdgesInFlight
_FIELDS = struct.Struct("23q")


def count_cuts(num_edges: int) -> int:
    return (num_edges - 1) // PIECE_EDGES


class Call:
    """Operands are a, b, the output and the winners. Scratch is the pieces' values and winners."""

    __slots__ = ("_arguments", "_device", "_threads", "cuts")

    def __init__(
        self,
        device: torch.device,
        walk: Walk,
        layout: Layout,
        operands: tuple[Operand, Operand, Operand, Operand],
        scratch: tuple[Tensor | None, Tensor | None] = (None, None),
    ) -> None:
        _, num_rows, num_edges = walk.rows
        self.cuts = count_cuts(num_edges)
        edge_bits = WARP_BITS - layout.bits
        if walk.end is None:
            items = -(-num_edges // (_EDGES_IN_FLIGHT << edge_bits))
        else:
            # Lanes that the columns leave over share a row's edges, if rows tend to have enough.
            edge_bits = min(
                edge_bits, (num_edges // (2 * _EDGES_IN_FLIGHT * num_rows)).bit_length()
            )
            items = self.cuts + num_rows
        self._device, self._threads = device, items * layout.tiles << (layout.bits + edge_bits)
        a, b, out, winners = operands
        pieces = [0 if tensor is None else tensor.data_ptr() for tensor in scratch]
        fields = _FIELDS.pack(
            *walk.rows, walk.indices["e"], *a, *b, *out, *winners, *pieces, edge_bits
        )
        self._arguments = fields + layout.packed

    def launch_on_pieces(self, kernel: Kernel) -> None:
        self._launch(kernel, self._threads)

    def launch_on_cuts(self, kernel: Kernel) -> None:
        self._launch(kernel, self.cuts << WARP_BITS)

    def _launch(self, kernel: Kernel, threads: int) -> None:
        driver.launch(self._device, kernel, -(-threads // BLOCK_THREADS), self._arguments)
