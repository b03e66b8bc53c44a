"""Draws from a population."""

import math

import numpy as np
import torch
from torch import Tensor

from mpkernels._arguments import at_least
from mpkernels._errors import DGLError
from mpkernels._graphs.rows import describe, gathered
from mpkernels._limits import check_room_for_ids
from mpkernels._random import generator
from mpkernels._tensors import check_values
from mpkernels._torch import hide_from_dynamo


def choice(
    a: Tensor | int, size: int | tuple[int, ...], replace: bool = True, prob: Tensor | None = None
) -> Tensor:
    """``size`` draws from the rows of the tensor ``a``, or from the integers below ``a``.

    Without ``replace``, none is drawn twice. ``prob`` gives each a weight, which need not sum to 1.
    """
    if isinstance(a, Tensor) and a.dim():
        ids = choice(len(a), size, replace, prob)
        return gathered("a", a, ids.flatten().to(a.device)).reshape(ids.shape + a.shape[1:])
    count = at_least(0, a, "a")
    shape = [at_least(0, n, "size") for n in (size if isinstance(size, tuple | list) else [size])]
    wanted = math.prod(shape)
    lists_all = not replace and wanted > count // 50  # as NumPy then does
    check_room_for_ids(max(wanted, count // 8 * lists_all), f"{wanted} draws")
    if count >= 2**63:
        raise DGLError(f"a must fit in int64, but is {count}")
    weights = None if prob is None else _checked_weights(prob, count)
    possible = count if weights is None else np.count_nonzero(weights)
    if (min(wanted, 1) if replace else wanted) > possible:
        raise DGLError(f"cannot make {wanted} draws from {possible} with replace={bool(replace)}")
    if not wanted:
        return torch.empty(shape, dtype=torch.int64, device="cpu")
    chances = None if weights is None else (scaled := weights / weights.max()) / scaled.sum()
    return torch.from_numpy(generator().choice(count, wanted, bool(replace), chances)).view(shape)


def _checked_weights(prob: Tensor, count: int) -> np.ndarray:
    check_values(prob, "prob")
    if prob.shape != (count,) or prob.is_complex():
        raise DGLError(f"prob must be {count} real numbers, but is {describe(prob)}")
    weights = prob.double().numpy(force=True)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DGLError("prob must be finite and not negative")
    return weights


hide_from_dynamo(choice)
