"""A tensor's storage can be freed or shrunk under it. Even torch's own ops then crash."""

from contextlib import suppress

import torch
from torch import Tensor

from mpkernels._errors import DGLError


def check_storage(tensor: Tensor, what: str) -> None:
    if is_cut_short(tensor):
        raise DGLError(
            f"{what} has shape {tuple(tensor.shape)}, but its storage was resized to "
            f"{tensor.untyped_storage().nbytes()} bytes"
        )


def any_cut_short(parts: list[Tensor]) -> bool:
    """For the many parts of a batch, where it pays to look at sizes alone first."""
    if torch.compiler.is_dynamo_compiling():
        return False
    if type(parts[0]) is Tensor:
        with suppress(RuntimeError):
            parts = [part for part in parts if part.untyped_storage().nbytes() != part.nbytes]
    return any(map(is_cut_short, parts))


def is_cut_short(tensor: Tensor) -> bool:
    if torch.compiler.is_dynamo_compiling():
        return False
    try:
        held = tensor.untyped_storage().nbytes()
    except RuntimeError:  # sparse, or wrapped by a transform
        return False
    if type(held) is not int:  # symbolic
        return False
    count = span = tensor.numel()
    if not tensor.is_contiguous():
        span = 1 + sum(
            (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
        )
    return held < (tensor.storage_offset() + span) * tensor.itemsize and count > 0
