"""Layer-neighbour sampling. All ids here are contiguous int32 on the host: see labor.h."""

from collections.abc import Sequence
from typing import NamedTuple

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads
from mpkernels._backends.cpu.sampling import SampleOptions, refuse_weight, request, reserve
from mpkernels._limits import check_count, check_room_for_ids


class Variates(NamedTuple):
    """The nodes' random numbers: from ``key``, but from ``second_key`` for a fraction of them."""

    key: int
    second_key: int
    second_fraction: float


def sample_labor(
    csr: Sequence[Tensor],
    seeds: Tensor,
    options: SampleOptions,
    num_neighbours: int,
    iterations: int,
    variates: Variates,
    with_importances: bool,
) -> tuple[tuple[Tensor, ...], Tensor | None]:
    """What ``sample`` gives, with rows that count the seeds, and perhaps each edge's importance."""
    held = options._replace(fanout=-1) if iterations else options  # Iterations keep all candidates.
    offsets = reserve(csr, seeds, held)
    check_room_for_ids(room := int(offsets[-1]), f"a sample from {room} edges")
    key, *second = variates
    drawn = native.sample_labors(
        request(csr, seeds, options, key), (num_neighbours, iterations, *second), threads()
    )
    if drawn.bad_edge >= 0:
        refuse_weight(options, drawn.bad_edge)
    check_count(drawn.size, "the sampled edges")
    columns = offsets, *(empty((drawn.size,), torch.int32) for _ in range(3))
    importances = empty((drawn.size,), torch.float64) if with_importances else None
    drawn.write(columns, importances)
    return columns, importances
