"""Sampling neighbours and renumbering nodes. All ids here are contiguous int32 on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._errors import DGLError
from mpkernels._limits import MAX_COUNT, check_count, check_room_for_ids
from mpkernels._tensors import with_dense_rows


class Renumbering:
    """The CPU's table behind ``renumber``. ``sample`` fills one while its ids are in the cache.

    The ``seeds`` get the first ids, even those that repeat. There is room for ``more`` nodes.
    """

    def __init__(self, num_nodes: int, more: int, seeds: Tensor | None = None) -> None:
        capacity = (0 if seeds is None else seeds.shape[0]) + min(more, num_nodes)
        check_count(capacity, "the nodes that a block may hold")
        self._old_ids = empty((capacity + 1,), torch.int32)
        self.native = native.Renumbering(num_nodes, capacity, self._old_ids)
        self.native.append(seeds)

    def number(self, nodes: Tensor) -> Tensor:
        """The new ids of ``nodes``. One that has none gets the next."""
        new_ids = empty(nodes.shape, torch.int32)
        self.native.number(nodes, new_ids)
        return new_ids

    def old_ids(self) -> Tensor:
        return self._old_ids[: self.native.size].clone()


class Tags(NamedTuple):
    """For each seed, the checked int32 bounds of the tags in its row; and their float64 biases."""

    bounds: Tensor
    biases: Tensor


class SampleOptions(NamedTuple):
    """How to sample each seed's edges: see sampling.h."""

    fanout: int = -1
    replace: bool = False
    weights: Tensor | None = None
    rule: str = "random"
    excluded: Tensor | None = None
    edge_range: tuple[int, int] = 0, MAX_COUNT
    tags: Tags | None = None


def reserve(csr: Sequence[Tensor], seeds: Tensor, options: SampleOptions) -> Tensor:
    """The offsets of the largest sample that ``options`` can give."""
    offsets = empty((seeds.shape[0] + 1,), torch.int64)
    native.reserve_sample(csr[0], seeds, (options.fanout, options.replace), offsets)
    check_count(int(offsets[-1]), "the sampled edges")
    return offsets


def sample(
    csr: Sequence[Tensor],
    seeds: Tensor,
    options: SampleOptions,
    reserved: Tensor,
    key: int,
    renumbering: Renumbering | None = None,
) -> tuple[Tensor, ...]:
    """A CSR with a row for each seed: its offsets, and each edge's row, neighbour and id.

    With a renumbering, neighbours get their new ids, and rows are positions among the seeds.
    """
    room = int(reserved[-1])
    check_room_for_ids(room, f"a sample of {room} edges")
    columns = [empty((room,), torch.int32) for _ in range(3)]
    bad_edge = native.sample_edges(
        request(csr, seeds, options, key),
        options.edge_range,
        options.tags,
        (reserved, *columns),
        None if renumbering is None else renumbering.native,
        threads(),
    )
    if bad_edge >= 0:
        refuse_weight(options, bad_edge)
    if (count := int(reserved[-1])) < room:
        columns = [column[:count].clone() for column in columns]
    return reserved, *columns


def induced_edges(
    csr: Sequence[Tensor], rows: Tensor, columns: Tensor, num_columns: int
) -> list[Tensor]:
    """The edges from ``rows`` to the distinct ``columns``: their ids, and places in each."""
    room = int(reserve(csr, rows, SampleOptions())[-1])
    check_room_for_ids(room, "the edges found")
    ids, *ends = out = [empty((room,), torch.int32) for _ in range(3)]
    count = native.induced_edges(csr, rows, columns, num_columns, (None, *ends, ids))
    return [column[:count].clone() for column in out]


def request(csr: Sequence[Tensor], seeds: Tensor, options: SampleOptions, key: int) -> object:
    """The ``SampleRequest`` of sampling.h."""
    fanout, weights = (options.fanout, options.replace), readable_weights(options.weights)
    return csr, seeds, fanout, native.Rule[options.rule], weights, options.excluded, key


def refuse_weight(options: SampleOptions, edge: int) -> NoReturn:
    assert options.weights is not None
    demand = "be finite and at least 0" if options.rule == "random" else "not be NaN"
    found = options.weights[edge - options.edge_range[0]].item()
    raise DGLError(f"weights must {demand}, but edge {edge} has {found}")


def readable_weights(weights: Tensor | None) -> tuple[Any, int, object, bool]:
    """The ``EdgeWeights`` of sampling.h: on the host, in a type that the native code reads."""
    if weights is None:
        return None, 0, native.DType.int32, False
    are_bytes, weights = weights.dtype in (torch.bool, torch.uint8), weights.detach().cpu()
    weights = with_dense_rows(weights if are_bytes or weights.dtype in DTYPES else weights.double())
    return weights, weights.stride(0), DTYPES.get(weights.dtype, native.DType.int32), are_bytes
