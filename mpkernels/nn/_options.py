"""Checks on the arguments of the layers' constructors."""

from typing import Any

import torch
from torch import nn

from mpkernels._arguments import as_integer, checked_chance
from mpkernels._errors import DGLError
from mpkernels._limits import MAX_COUNT, check_room

_MODULE_BYTES = 4096
"""About what the Python and C++ objects of an ``nn.Linear`` take, without its weights."""


def check_sizes(least: int = 0, /, **sizes: Any) -> None:
    """Each keyword is a width or a count, which must be an integer from ``least`` on."""
    for name, size in sizes.items():
        if isinstance(size, bool) or not least <= as_integer(size, name) <= MAX_COUNT:
            raise DGLError(f"{name} must be at least {least} and at most {MAX_COUNT}, not {size}")


def check_divides(name: str, count: int, **widths: int) -> None:
    for what, width in widths.items():
        if width % count:
            raise DGLError(f"{name} must divide {what}, but they are {count} and {width}")


def width_pair(in_feats: int | tuple[int, int]) -> tuple[int, int]:
    """The sources' width and the destinations'."""
    is_pair = isinstance(in_feats, tuple) and len(in_feats) == 2
    widths: Any = in_feats if is_pair else (in_feats, in_feats)
    for width in widths:
        check_sizes(in_feats=width)
    return int(widths[0]), int(widths[1])


def check_room_for_modules(name: str, count: int, weights_each: int) -> None:
    """torch refuses one weight that is larger than memory, but not very many small ones."""
    default = torch.empty(0)  # has the type and the device that new weights get
    weight_bytes = weights_each * default.itemsize if default.is_cpu else 0
    check_room(int(count) * (_MODULE_BYTES + weight_bytes), f"a layer with {name}={count}")


def checked_dropout(rate: float, name: str) -> nn.Dropout:
    return nn.Dropout(checked_chance(rate, name))
