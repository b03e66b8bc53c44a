"""Sizes the grid for a graph's chunks, as chunks.cuh divides them, and launches on it."""

from typing import NamedTuple

import torch
from torch import Tensor

from mpkernels._backends.cuda import driver
from mpkernels._backends.cuda.arguments import Work, packer
from mpkernels._backends.cuda.layout import WARP_BITS, Group
from mpkernels._backends.cuda.memory import address
from mpkernels._backends.cuda.source import Kernel
from mpkernels._backends.edges import EdgeOrder
from mpkernels._tracing import build_for_cache, is_capturing

CHUNK_EDGES = 256  # kChunkEdges
_EDGES_IN_FLIGHT = 4  # kEdgesInFlight
_UNKNOWN = 2**32 - 1  # All ones, so that a length which is half written over it is not too small.

_pack_work = packer(Work)


class Grid(NamedTuple):
    work: bytes  # ``Work`` of call.cuh
    items: int
    threads: int
    cuts: int
    indices: dict[str, int]  # the address of each side's index, or 0 where it needs none


def grid_for(order: EdgeOrder, group: Group) -> Grid:
    """It has no cuts once the CSR is known to have no hub. That changes no result."""
    grid = order.cache.get(group)
    if grid is None:
        longest = longest_row(order)
        grid = divide(order, group, _EDGES_IN_FLIGHT, longest > CHUNK_EDGES)
        if longest != _UNKNOWN:
            order.cache[group] = grid
    return grid


def longest_row(order: EdgeOrder) -> int:
    """Its length, or ``_UNKNOWN`` until the device has sent that. Nothing waits for it."""
    if order.offsets is None or order.rows[2] <= CHUNK_EDGES:
        return 0
    # The answer comes too late for the call that asks, and a minibatch's CSR often has no other.
    if longest_row not in order.cache:
        order.cache[longest_row] = None
        return _UNKNOWN
    answer = order.cache[longest_row]
    # torch frees pinned memory by recording an event, which a capture would swallow.
    if is_capturing():
        return answer[0] if answer else _UNKNOWN
    if answer is None:
        answer = order.cache[longest_row] = build_for_cache(_ask_for_longest, order.offsets)
    if (longest := answer[0]) != _UNKNOWN:
        order.cache[longest_row] = [longest]  # Pinned memory is scarce, so it goes back.
    return longest


def _ask_for_longest(offsets: Tensor) -> memoryview:
    answer = torch.full((1,), _UNKNOWN, device="cpu", pin_memory=offsets.is_cuda)
    return answer.copy_(offsets.diff().max(), non_blocking=True).numpy().data


def divide(order: EdgeOrder, group: Group, run: int, has_hubs: bool) -> Grid:
    """Without a CSR, a work item is a ``run`` of edges for each edge lane."""
    offsets, num_rows, num_edges, _ = order.rows
    bits = group.column_bits + group.depth_bits
    edge_bits, cuts = WARP_BITS - bits, 0
    if order.end is None:
        items = -(-num_edges // (run << edge_bits))
    else:
        # Lanes that the columns leave free divide a row's edges, if the mean degree is high enough.
        edge_bits = min(edge_bits, (num_edges // (2 * _EDGES_IN_FLIGHT * num_rows)).bit_length())
        cuts = (num_edges - 1) // CHUNK_EDGES if has_hubs else 0
        items = cuts + num_rows
    indices = {side: 0 if side == order.end else address(x) for side, x in order.indices.items()}
    work = _pack_work(address(offsets), num_rows, num_edges, indices["e"], cuts, edge_bits, *group)
    return Grid(work, items, items * group.tiles << (bits + edge_bits), cuts, indices)


def launch(device: torch.device, kernel: Kernel, threads: int, arguments: bytes) -> None:
    driver.launch(device, kernel, -(-threads // kernel.block_threads), arguments)


def launch_on_chunks(
    device: torch.device,
    grid: Grid,
    fields: bytes,
    kernel: Kernel,
    merge: Kernel | None = None,
    finish: Kernel | None = None,
) -> None:
    """Runs ``kernel`` on every chunk. ``fields`` are those that its argument adds to ``Work``.

    If the graph can have hubs, ``merge`` then runs on every cut, and ``finish`` on every chunk.
    """
    work, _, threads, cuts, _ = grid
    arguments = work + fields
    # As ``launch`` does, whose call would be a measurable part of the host's time.
    driver.launch(device, kernel, -(-threads // kernel.block_threads), arguments)
    if cuts and merge:
        driver.launch(device, merge, -(-(cuts << WARP_BITS) // merge.block_threads), arguments)
        if finish:
            launch(device, finish, threads, arguments)
