"""A tensor's storage can be freed or shrunk under it. Even torch's own ops then crash."""

from contextlib import suppress

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._limits import check_room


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


def has_memory(tensor: Tensor) -> bool:
    """Fake tensors, wrappers such as ``MaskedTensor`` and torch's lazy zeros have none."""
    try:
        return tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize
    except RuntimeError:  # a field that was set inside a transform, and is still wrapped
        return False


def check_memory(tensor: Tensor) -> None:
    if tensor.numel() and not has_memory(tensor):
        raise DGLError(f"Kernels need a tensor's memory, but this {type(tensor).__name__} has none")


def with_dense_rows(tensor: Tensor, keep_broadcast: bool = True) -> Tensor:
    """The same values in memory that kernels can read, copied only if there is no other way.

    Rows may stand at any stride. With ``keep_broadcast``, an expanded dimension of a row comes
    back with size 1.
    """
    check_storage(tensor, "a kernel's operand")
    if tensor.is_neg() or not has_memory(tensor):  # torch defers negation, and filling with zeros
        check_room(tensor.nbytes, "a dense copy of an operand", tensor.device)
        tensor = tensor.clone()
        check_memory(tensor)
    if tensor.is_contiguous():
        return tensor
    steps = enumerate(tensor.stride())
    expanded = [step == 0 and (keep_broadcast or dim == 0) for dim, step in steps]
    distinct = tensor[tuple(slice(1 if repeats else None) for repeats in expanded)]
    if not distinct[:1].is_contiguous():
        check_room(distinct.nbytes, "a dense copy of an operand", tensor.device)
        distinct = distinct.contiguous()
    return distinct.expand(tensor.shape[0], *distinct.shape[1:])
