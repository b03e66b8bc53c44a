"""The rows under a CSV file's header, less those that only decorate the table."""

import csv
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mpkernels._errors import DGLError

_ROW_COUNT = r"\(\d+ rows?( affected)?\)"  # with which psql and sqlcmd end


class Rows:
    """The cells of all rows lie end to end, since a list for each row would cost most of a load."""

    def __init__(self, path: Path, lines: list[str], start: int, separator: str) -> None:
        self._path, self._separator = path, separator
        cells, sizes, numbers = _split(path, lines[start:], start + 1, separator)
        cells = list(map(str.strip, cells))
        self.header, self._cells = cells[: sizes[0]], np.array(cells, object)
        self._offsets, self._sizes = np.cumsum(sizes)[:-1], np.array(sizes[1:], int)
        self.lines = np.array(numbers[1:], int)  # on which each row starts
        if self._have_names(lines, start):
            self.header.insert(0, "")
        kept = self._which_hold_data()
        self._offsets, self._sizes, self.lines = (
            of_rows[kept] for of_rows in (self._offsets, self._sizes, self.lines)
        )

    def column(self, index: int) -> list[str]:
        return self._cells[self._offsets + index].tolist()

    def _have_names(self, lines: list[str], start: int) -> bool:
        """Whether each row starts with a name that has no heading, as R's `write.table` has it.

        A stray separator makes a row as long, so the names must be quoted or count the rows.
        """
        width, rows = len(self.header), np.flatnonzero(self._sizes > 1)
        if (self._sizes[rows] != width + 1).any():
            return False
        names, last = (self._cells[self._offsets[rows] + i].tolist() for i in (0, width))
        if not any(last) or len(set(names)) < len(names):
            return False
        if all(lines[i].startswith('"') for i in (start, *self.lines[rows] - 1)):
            return True
        if are_counted := len(names) > 1 and names == [str(i + 1) for i in range(len(names))]:
            cause = "each row has one value more than the header, so the first is taken as its name"
            warnings.warn(f"{self._path}: {cause}", stacklevel=2)
        return are_counted

    def _which_hold_data(self) -> np.ndarray:
        """Only a row of another width, or with a telling first cell, needs a closer look."""
        header, kept = self.header, np.ones(len(self.lines), bool)
        width = max(i for i, name in enumerate(header) if name) + 1
        telling = re.compile(rf"[-+]*|{_ROW_COUNT}|{re.escape(header[0])}").fullmatch
        is_telling = np.fromiter(map(bool, map(telling, self.column(0))), bool)
        for i in np.flatnonzero(is_telling | (self._sizes != width)):
            row = self._cells[self._offsets[i] :][: self._sizes[i]].tolist()
            is_rule = _is_rule(row) and not kept[:i].any()
            if is_rule or not any(row) or re.fullmatch(_ROW_COUNT, row[0]):
                kept[i] = False
            else:
                self._check_width(row, width, self.lines[i])
                kept[i] = row[:width] != header[:width]  # Files that were joined repeat it.
        return kept

    def _check_width(self, row: list[str], width: int, line: int) -> None:
        if len(row) < width or any(row[len(self.header) :]):
            advice = f". Quote a value that holds {self._separator!r}" if len(row) > width else ""
            cause = f"it has {len(row)} values, but the header has {width}{advice}"
            raise DGLError(f"{self._path}, line {line}: {cause}")
        if any(row[width:]):
            cause = "it has a value beyond the last named column"
            raise DGLError(f"{self._path}, line {line}: {cause}")


def _is_rule(row: list[str]) -> bool:
    """The dashes that database shells put under the header."""
    return "---" in (text := "".join(row)) and not text.strip("-+")


def _split(
    path: Path, lines: list[str], first: int, separator: str
) -> tuple[list[str], list[int], Sequence[int]]:
    """All cells, how many each row has, and the line on which it starts, counted from `first`."""
    if separator != " " and '"' not in (text := separator.join(lines)):  # Each line is a row.
        sizes = [line.count(separator) + 1 for line in lines]
        return text.split(separator), sizes, range(first, first + len(lines))
    mark = re.escape(separator)
    padded = re.compile(rf'((?:^|{mark}) *"(?:[^"]|"")*") +(?={mark}|$)')  # which csv refuses
    trimmed = [padded.sub(r"\1", line) if '" ' in line else line for line in lines]
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    cells, sizes, numbers = [], [], [first]
    try:
        for row in reader:
            cells += row or [""]
            sizes.append(len(row) or 1)
            numbers.append(first + reader.line_num)
    except csv.Error as error:
        cause = f"a quote is misplaced or left open ({error})"
        raise DGLError(f"{path}, line {numbers[-1]}: {cause}") from None
    return cells, sizes, numbers[:-1]
