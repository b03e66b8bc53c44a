"""Tables in text files, as publishers write them and as spreadsheets save them again."""

import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from mpkernels.data._files import cause, within

_Rows = Iterator[tuple[int, str]]


def open_text(path: Path, encoding: str | None = None, errors: str = "strict") -> io.TextIOWrapper:
    """A file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark or gzip."""
    raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return io.TextIOWrapper(io.BytesIO(raw), encoding or json.detect_encoding(raw), errors)


@contextmanager
def each_line(path: Path, errors: str = "strict") -> Iterator[Iterator[str]]:
    """A file's lines that are not blank, stripped. A failure in the block names the latest."""
    number = 0

    def lines(file: Iterable[str]) -> Iterator[str]:
        nonlocal number
        for line in map(str.strip, file):
            number += 1
            if line:
                yield line

    with within(path):
        file = open_text(path, errors=errors)
        try:
            yield lines(file)
        except StopIteration:
            raise ValueError(f"more is expected after line {number}, the last") from None
        except (ValueError, LookupError) as error:
            raise ValueError(f"line {number}: {cause(error)}") from error


def cells_of(line: str, count: int, separator: str = "\t") -> list[str]:
    if len(cells := line.split(separator)) != count:
        raise ValueError(f"expected {count} values between {separator!r}, but found {len(cells)}")
    return [cell.strip().strip('"') for cell in cells]


def read_matrix(path: Path, whole: bool = True) -> np.ndarray:
    with within(path):
        return read_numbers(open_text(path), whole)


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
