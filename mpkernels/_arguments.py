"""Checks on plain arguments: whole numbers, real ones and choices."""

import operator
from typing import Any

from mpkernels._errors import DGLError, shown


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
    except (AttributeError, TypeError, ValueError, RuntimeError, OverflowError):
        raise DGLError(f"{what} must be a number, but got {shown(value)}") from None


def checked_chance(value: Any, what: str) -> float:
    if not 0 <= (chance := as_real(value, what)) <= 1:
        raise DGLError(f"{what} must be a number from 0 to 1, but got {chance}")
    return chance


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise DGLError(f"{name} must be one of {choices}, not {shown(value)}")
