"""Checks on plain arguments: numbers, choices, lists and names."""

import operator
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from mpkernels._errors import DGLError, shown
from mpkernels._limits import MAX_COUNT


def as_integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except (TypeError, RuntimeError):
        raise DGLError(f"{what} must be an integer, but got {shown(value)}") from None


def at_least(least: int, value: Any, what: str) -> int:
    if (number := as_integer(value, what)) < least:
        demand = f"be at least {least}" if least else "not be negative"
        raise DGLError(f"{what} must {demand}, but got {number}")
    return number


def as_real(value: Any, what: str) -> float:
    try:
        return value.__float__()  # float() would read a string too
    except OverflowError:
        raise DGLError(f"{what} is too large for a float") from None
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise DGLError(f"{what} must be a number, but got {shown(value)}") from None


def checked_chance(value: Any, what: str) -> float:
    if not 0 <= (chance := as_real(value, what)) <= 1:
        raise DGLError(f"{what} must be a number from 0 to 1, but got {chance}")
    return chance


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise DGLError(f"{name} must be one of {choices}, not {shown(value)}")


def as_iterator(values: Any, demand: str) -> Iterator[Any]:
    """The items of anything that has them, such as a data set with only ``__getitem__``."""
    try:
        count, iterator = operator.length_hint(values), iter(values)
    except (TypeError, OverflowError):
        raise DGLError(f"{demand}, but got {type(values).__name__}") from None
    if count > MAX_COUNT:
        raise DGLError(f"{demand}, but got {count} items, which is more than {MAX_COUNT}")
    return iterator


def as_names(names: object, what: str) -> list[Any]:
    """Names of fields or types. A string is one name, and ``None`` is none."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    return [checked_name(name) for name in as_iterator(names, f"{what} must be a list of names")]


def checked_name(name: Any) -> Any:
    """A name is a string by custom, but may be any key of a dictionary other than a tensor."""
    try:
        if not isinstance(name, Tensor):
            hash(name)
            return name
    except TypeError:
        pass
    raise DGLError(f"expected the name of a field or a type, but got a {type(name).__name__}")
