"""Tables in text files, as publishers write them and as spreadsheets save them again."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

_Rows = Iterator[tuple[int, str]]


def table_lines(file: Iterable[str], separators: str) -> tuple[str | None, _Rows]:
    """The first of ``separators`` that the table uses, and its rows with their line numbers.

    Empty rows, empty cells at the end of a row and Excel's ``sep=`` line are left out.
    """
    trimmed = (line.rstrip(" \t,;\r\n") for line in file)
    rows = ((number, line) for number, line in enumerate(trimmed, 1) if line)
    for number, line in rows:
        if not re.match(r'"?sep=', line):
            separator = next((mark for mark in separators if mark in line), None)
            return separator, chain([(number, line)], rows)
    raise ValueError("there are no lines")


def read_numbers(file: Iterable[str], whole: bool) -> np.ndarray:
    """A matrix of float64, or of int64 if the numbers must be ``whole``, as ``1.0`` is."""
    separator, rows = table_lines(file, ";,")  # Otherwise tabs or spaces separate them.
    numbers = []

    def lines() -> Iterator[str]:
        for number, line in rows:
            numbers.append(number)
            yield line

    try:
        table = np.loadtxt(lines(), comments=None, delimiter=separator, quotechar='"', ndmin=2)
    except ValueError as error:  # NumPy stops at the bad row, but counts rows in its own way.
        if isinstance(error, UnicodeError):
            raise
        raise ValueError(f"line {numbers[-1]}: {str(error).split(' at row')[0]}") from error
    if whole and (bad := (table != table.round()) | (abs(table) > 2**53)).any():
        line = numbers[bad.any(1).argmax()]
        raise ValueError(f"line {line}: {table[bad][0]} is not a whole number below 2**53")
    return table.astype(np.int64) if whole else table
