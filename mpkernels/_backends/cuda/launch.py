"""Sizes the grid for a graph's chunks, as chunks.cuh divides them, and launches on it."""

import torch

from mpkernels._backends.cuda import driver
from mpkernels._backends.cuda.arguments import Work
from mpkernels._backends.cuda.layout import WARP_BITS, Group
from mpkernels._backends.cuda.memory import address, count_cuts
from mpkernels._backends.cuda.source import Kernel
from mpkernels._backends.edges import EdgeOrder

_EDGES_IN_FLIGHT = 4  # kEdgesInFlight


def launch(device: torch.device, kernel: Kernel, threads: int, arguments: bytes) -> None:
    driver.launch(device, kernel, -(-threads // kernel.block_threads), arguments)


def describe(call: Work, order: EdgeOrder) -> None:
    """Fills in the fields of ``Work`` that give the edges."""
    offsets, call.num_rows, call.num_edges, _ = order.rows
    call.offsets, call.edge_ids = address(offsets), address(order.indices["e"])


def divide(call: Work, order: EdgeOrder, group: Group, run: int) -> tuple[int, int]:
    """Fills in all the fields of ``Work``, and counts the work items and their threads.

    Without a CSR, an item is a ``run`` of edges for each edge lane.
    """
    describe(call, order)
    _, num_rows, num_edges, _ = order.rows
    call.column_bits, call.depth_bits, call.columns, call.tiles = group
    bits = group.column_bits + group.depth_bits
    edge_bits = WARP_BITS - bits
    if order.end is None:
        items = -(-num_edges // (run << edge_bits))
    else:
        # Lanes that the columns leave free divide a row's edges, if the mean degree is high enough.
        edge_bits = min(edge_bits, (num_edges // (2 * _EDGES_IN_FLIGHT * num_rows)).bit_length())
        items = count_cuts(num_edges) + num_rows
    call.edge_bits = edge_bits
    return items, items * group.tiles << (bits + edge_bits)


def launch_on_chunks(
    device: torch.device,
    call: Work,
    order: EdgeOrder,
    group: Group,
    kernel: Kernel,
    merge: Kernel | None = None,
    finish: Kernel | None = None,
) -> None:
    """Fills in the fields of ``Work``, and runs ``kernel`` on every chunk.

    If the graph can have hubs, ``merge`` then runs on every cut, and ``finish`` on every chunk.
    """
    _, threads = divide(call, order, group, _EDGES_IN_FLIGHT)
    cuts, arguments = count_cuts(call.num_edges), bytes(call)
    launch(device, kernel, threads, arguments)
    if cuts and merge:
        launch(device, merge, cuts << WARP_BITS, arguments)
        if finish:
            launch(device, finish, threads, arguments)
