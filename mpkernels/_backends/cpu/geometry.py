"""Farthest points and greedy matching. All tensors are checked and on the host: see geometry.h."""

from collections.abc import Sequence

import _mpkernels as native
import torch
from torch import Tensor

from mpkernels._backends.cpu.memory import empty
from mpkernels._backends.cpu.runtime import threads


def farthest_points(points: Tensor, starts: Tensor, count: int) -> Tensor:
    """``count`` indices for each cloud of ``points``, which are float32 or float64."""
    is_wide = points.dtype == torch.float64
    run = native.farthest_points_float64 if is_wide else native.farthest_points_float32
    chosen = empty((len(points), count), torch.int64)
    chosen[:, 0] = starts
    run(points.contiguous(), tuple(points.shape), count, chosen, threads())
    return chosen


def match_neighbours(csr: Sequence[Tensor], weights: Tensor | None, key: int) -> Tensor:
    """For each node, the lower id of its pair. ``weights`` are contiguous float64."""
    labels = empty((len(csr[0]) - 1,), torch.int32)
    native.match_neighbours(csr, len(labels), weights, key, labels)
    return labels
