"""What a user's tensor must be before its memory is read.

Its storage can be freed or shrunk under it, and even torch's own ops then crash.
"""

import math
from contextlib import suppress
from itertools import starmap

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._torch import LOST, describe_loss

_PLAIN = (Tensor, torch.nn.Parameter)


def is_readable(tensor: Tensor) -> bool:
    """Whether it is contiguous values in memory, as nearly all are. No other check then applies."""
    if type(tensor) not in _PLAIN or tensor.is_nested or tensor.is_neg():
        return False
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        end = tensor.data_ptr() + tensor.nbytes
    except RuntimeError:  # sparse, or wrapped by a transform
        return False
    return start != 0 and end <= start + storage.nbytes() and tensor.is_contiguous()


def check_dense(tensor: object, what: str) -> None:
    """Raises unless ``tensor`` is a strided tensor whose storage holds all of it."""
    if not isinstance(tensor, Tensor):
        raise DGLError(f"{what} must be a dense tensor, but got {type(tensor).__name__}")
    if tensor.layout != torch.strided or tensor.is_nested:
        found = "a nested one" if tensor.is_nested else f"a sparse one ({tensor.layout})"
        raise DGLError(f"{what} must be a dense tensor, but got {found}")
    check_storage(tensor, what)


def check_values(tensor: Tensor, what: str) -> None:
    """``check_dense``, for a tensor whose values are read at once, even under a tracer."""
    check_dense(tensor, what)
    if tensor.is_meta:
        raise DGLError(f"{what} must be a dense tensor that has values, but got a meta one")
    if type(tensor) is not Tensor:  # Even the copies of a wrapper have no address.
        check_memory(tensor)


def check_storage(tensor: Tensor, what: str) -> None:
    if is_cut_short(tensor):
        raise DGLError(
            f"{what} has shape {tuple(tensor.shape)}, but its storage was resized to "
            f"{tensor.untyped_storage().nbytes()} bytes"
        )


def are_joinable(parts: list[Tensor]) -> bool:
    """Whether they have one type and whole storages. With so many, sizes alone are tried first."""
    dtype, doubtful = parts[0].dtype, parts
    if type(parts[0]) is Tensor and not torch.compiler.is_dynamo_compiling():
        with suppress(RuntimeError):
            doubtful = [
                x for x in parts if x.dtype is not dtype or x.untyped_storage().nbytes() != x.nbytes
            ]
    return all(x.dtype == dtype and not is_cut_short(x) for x in doubtful)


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
        cause = f"Kernels need a tensor's memory, but this {type(tensor).__name__} has none"
        raise DGLError(". ".join([cause, *starmap(describe_loss, LOST.items())]))


def zeros(shape: tuple[int, ...], dtype: torch.dtype, like: Tensor) -> Tensor:
    """The result of a kernel that has nothing to do."""
    check_room(math.prod(shape) * dtype.itemsize, "the result", like.device)
    return like.new_zeros(shape, dtype=dtype)


def with_dense_rows(tensor: Tensor, keep_broadcast: bool = True) -> Tensor:
    """The same values in memory that kernels can read, copied only if there is no other way.

    Rows may stand at any stride. With ``keep_broadcast``, an expanded dimension of a row comes
    back with size 1.
    """
    if is_readable(tensor):
        return tensor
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
