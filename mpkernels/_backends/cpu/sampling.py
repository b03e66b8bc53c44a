"""Sampling neighbours and renumbering nodes. All ids here are contiguous int32 on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import DTYPES, threads
from mpkernels._errors import DGLError
from mpkernels._limits import check_count, check_room_for_ids
from mpkernels._tensors import with_dense_rows


class Renumbering:
    """The CPU's table behind ``renumber``. ``sample`` fills one while its ids are in the cache.

    The ``seeds`` get the first ids, even those that repeat. There is room for ``more`` nodes.
    """

    def __init__(self, num_nodes: int, more: int, seeds: Tensor | None = None) -> None:
        address, count = _span(seeds)
        capacity = count + min(more, num_nodes)
        check_count(capacity, "the nodes that a block may hold")
        self._old_ids = empty((capacity + 1,), torch.int32)
        self.native = native.Renumbering(num_nodes, capacity, self._old_ids.data_ptr())
        self.native.append(address, count)

    def number(self, nodes: Tensor) -> Tensor:
        """The new ids of ``nodes``. One that has none gets the next."""
        new_ids = empty(nodes.shape, torch.int32)
        self.native.number(*_span(nodes), new_ids.data_ptr())
        return new_ids

    def old_ids(self) -> Tensor:
        return self._old_ids[: self.native.size].clone()


class SampleOptions(NamedTuple):
    """How to sample each seed's edges: see sampling.h."""

    fanout: int = -1
    replace: bool = False
    weights: Tensor | None = None
    rule: str = "random"
    excluded: Tensor | None = None


def reserve(csr: Sequence[Tensor], seeds: Tensor, options: SampleOptions) -> Tensor:
    """The offsets of the largest sample that ``options`` can give."""
    offsets = empty((seeds.shape[0] + 1,), torch.int64)
    fanout = options.fanout, options.replace
    native.reserve_sample(csr[0].data_ptr(), _span(seeds), fanout, offsets.data_ptr())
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
    room, weights = int(reserved[-1]), readable_weights(options.weights)
    check_room_for_ids(room, f"a sample of {room} edges")
    columns = [empty((room,), torch.int32) for _ in range(3)]
    bad_edge = native.sample_edges(
        tuple(map(Tensor.data_ptr, csr)),
        _span(seeds),
        (options.fanout, options.replace),
        native.Rule[options.rule],
        addressed_weights(weights),
        _span(options.excluded),
        key,
        (reserved.data_ptr(), *map(Tensor.data_ptr, columns)),
        None if renumbering is None else renumbering.native,
        threads(),
    )
    if weights is not None and bad_edge >= 0:
        demand = "be finite and at least 0" if options.rule == "random" else "not be NaN"
        raise DGLError(f"weights must {demand}, but edge {bad_edge} has {weights[bad_edge].item()}")
    if (count := int(reserved[-1])) < room:
        columns = [column[:count].clone() for column in columns]
    return reserved, *columns


def _span(ids: Tensor | None) -> tuple[int, int]:
    return (0, 0) if ids is None else (ids.data_ptr(), ids.shape[0])


def readable_weights(weights: Tensor | None) -> Tensor | None:
    """The weights on the host, in a type that the native code reads."""
    if weights is None:
        return None
    is_known = weights.dtype in DTYPES or weights.dtype in (torch.bool, torch.uint8)
    weights = weights.detach().cpu()
    return with_dense_rows(weights if is_known else weights.double())


def addressed_weights(weights: Tensor | None) -> tuple[int, int, object, bool]:
    """The ``EdgeWeights`` of sampling.h, for readable weights that outlive the call."""
    if weights is None:
        return 0, 0, native.DType.int32, False
    dtype = DTYPES.get(weights.dtype, native.DType.int32)
    return weights.data_ptr(), weights.stride(0), dtype, weights.dtype not in DTYPES
