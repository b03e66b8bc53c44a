"""Kinds of torch call, and how to read their arguments."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mpkernels._fusion import views
from mpkernels._fusion.deferred import deferred_in, getters, tensors_in
from mpkernels._fusion.terms import Unknown, require
from mpkernels._fusion.translations import TRANSLATIONS, spellings

RESIZES = {
    Tensor.view: views.view,
    Tensor.reshape: views.reshape,
    torch.reshape: views.reshape,
    Tensor.expand: views.expand,
    Tensor.repeat: views.repeat,
}
RESIZES_AS = {
    Tensor.view_as: Tensor.view,
    Tensor.reshape_as: Tensor.reshape,
    Tensor.expand_as: Tensor.expand,
}
CONVERSIONS = {getattr(Tensor, name) for name in ("to", "type", "type_as", "float", "double")}
FACTORIES = set(spellings("new_zeros new_ones new_full new_tensor"))
LOOKUPS = {
    F.embedding: lambda table, index: F.embedding(index, table),
    Tensor.__getitem__: Tensor.__getitem__,
    **dict.fromkeys(spellings("index_select"), lambda table, index: table.index_select(0, index)),
}
SCATTERS = set(spellings("index_add index_add_ scatter_add scatter_add_"))
BACKWARD = {Tensor.backward, torch.autograd.backward, torch.autograd.grad}
WITHOUT_GRADIENT = set(spellings("detach zeros_like ones_like full_like"))
ALIASES = {*spellings("detach"), *getters("data")}
"""Their results share memory with a tensor, and are not its views."""
BLIND = set(spellings("tensor as_tensor asarray new new_tensor sparse_compressed_tensor"))
BLIND |= {getattr(torch, f"sparse_{kind}_tensor") for kind in ("coo", "csr", "csc", "bsr", "bsc")}
REPEATABLE = {*TRANSLATIONS, *RESIZES, *CONVERSIONS, *FACTORIES}
REPEATABLE |= {*getters("T mT data"), *spellings("t item tensor zeros ones full arange eye")}
"""Calls that give the same each time, and change nothing."""

IN_PLACE = {
    func: getattr(Tensor, name[:-1])
    for name in dir(Tensor)
    if name.endswith("_") and getattr(Tensor, name[:-1], None) in TRANSLATIONS
    for func in spellings(name)
} | {Tensor.__ipow__: Tensor.pow}
_NOT_IN_PLACE = {"__int__", "__index__", "__invert__", "__iter__"}
_SETTERS = {"__setitem__", "__set__", "__delete__"}
_HAND_OUTS = {"numpy", "__array__", "__dlpack__", "data_ptr", "const_data_ptr"}


def is_op(func: Any) -> bool:
    """A registered op, a collective or a TorchScript method, which may edit any argument."""
    is_registered = hasattr(type(func), "overloads") or hasattr(type(func), "redispatch")
    is_collective = str(getattr(func, "__module__", "")).startswith("torch.distributed.")
    return is_registered or is_collective or not hasattr(func, "__name__")


def hands_out_memory(func: Any) -> bool:
    return is_op(func) or func.__name__ in _HAND_OUTS or "storage" in func.__name__


def is_blind(func: Any) -> bool:
    """Whether it would read a deferred argument without asking its class."""
    return func in BLIND or getattr(func, "__name__", "") == "__set__"


def edited(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    """The tensors that a call may change in place."""
    found = [kwargs.get("out")]
    if "batch_norm" in func.__name__ or func.__name__ == "instance_norm":
        found += [x for x in tensors_in([args[1:], kwargs]) if not x.requires_grad]
    elif kwargs.get("max_norm") or (func.__name__.startswith("_") and _is_in_place(func.__name__)):
        found += [args[:1] if func.__name__.endswith("__") else args, kwargs]
    elif kwargs.get("inplace") or _is_in_place(func.__name__):
        found.append(args[0] if args else kwargs)
    return [*tensors_in(found)]


def _is_in_place(name: str) -> bool:
    if name.endswith("__"):
        return name in _SETTERS or (name.startswith("__i") and name not in _NOT_IN_PLACE)
    return name.endswith("_")


@lru_cache(maxsize=4096)
def is_harmless(func: Any) -> bool:
    """Whether it edits nothing and hands nothing out, if it has no keyword arguments."""
    if func in BACKWARD or func in BLIND or func in ALIASES or hands_out_memory(func):
        return False
    return not (_is_in_place(func.__name__) or "_norm" in func.__name__)


def out_of_place(func: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """For a known call that edits its first operand, the one that gives a new tensor."""
    if kwargs.get("inplace"):
        return func, kwargs | {"inplace": False}
    return (IN_PLACE[func], kwargs) if func in IN_PLACE else None


def plainly(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A call on plain tensors. If it fails, the user's own call will say why."""
    require(not deferred_in([args, kwargs]))
    require(all(type(x) in (Tensor, torch.nn.Parameter) for x in args if isinstance(x, Tensor)))
    try:
        return func(*args, **kwargs)
    except (RuntimeError, TypeError, ValueError):
        raise Unknown from None


def sizes_in(args: Sequence[Any]) -> tuple[int, ...]:
    sizes = args[0] if len(args) == 1 and isinstance(args[0], tuple | list) else args
    require(sizes and all(type(size) is int or isinstance(size, Integral) for size in sizes))
    return tuple(map(int, sizes))


def table_and_index(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The index is ``None`` unless the call picks whole rows by a tensor of ids."""
    if func is F.embedding:
        index, table = args
        is_plain = table.dim() == 2 and kwargs["padding_idx"] is kwargs["max_norm"] is None
        is_plain &= not (kwargs["sparse"] or kwargs["scale_grad_by_freq"])
    elif func is Tensor.__getitem__:
        (table, index), is_plain = args, True
        if isinstance(index, tuple) and index and all(_is_all(part) for part in index[1:]):
            index, is_plain = index[0], len(index) <= table.dim()
    else:
        table, *rest = *args, *kwargs.values()
        is_plain, index = len(rest) == 2 and type(rest[0]) is int and rest[0] == 0, rest[-1]
    has_ids = isinstance(index, Tensor) and index.dtype in (torch.int32, torch.int64)
    return table, index if is_plain and has_ids else None


def scattered(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor]:
    """The target, the ids and the rows of a call that adds whole rows, with one id for each."""
    require(len(args) == 4 and not kwargs and type(args[1]) is int and args[1] == 0)
    target, _, index, rows = args
    require(type(index) is Tensor and index.dtype is torch.int64 and index.layout == torch.strided)
    require(
        all(isinstance(x, Tensor) and not x.is_nested and x.dim() for x in (target, index, rows))
    )
    require((target.shape[1:], target.dtype) == (rows.shape[1:], rows.dtype))
    if func.__name__.startswith("scatter"):
        steps = zip(index.shape[1:], index.stride()[1:], strict=True)
        require(index.shape == rows.shape and all(n == 1 or not step for n, step in steps))
        index = index.as_strided(index.shape[:1], index.stride()[:1])
    require(index.shape == rows.shape[:1])
    return target, index, rows


def _is_all(part: Any) -> bool:
    return isinstance(part, slice) and part.start is part.stop is part.step is None
