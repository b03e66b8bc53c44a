"""A CSV file with a header, as people and spreadsheets save it."""

import csv
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpkernels._errors import DGLError
from mpkernels.data._csv_cells import BadCell, is_text, numbers
from mpkernels.data._csv_rows import Rows
from mpkernels.data._text import open_text

_SEPARATORS = ",;\t|"
_MARKS = "\ufeff\x1a\0"  # A joined file's byte order mark, DOS's end of file, and padding.
_MAX_TITLE_LINES = 50


@dataclass
class Table:
    path: Path
    lines: np.ndarray  # on which each row starts
    columns: dict[str, Sequence[str]]
    decimal: str | None

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def find(self, name: str) -> str | None:
        """The column with this name, or else one that differs in case or in spaces."""
        similar = (column for column in self.columns if _folded(column) == _folded(name))
        return name if name in self.columns else next(similar, None)

    def pop(self, name: str) -> Sequence[str]:
        """Takes out a column of names, of which each row must have one."""
        cells = self.columns.pop(self.find(name) or name)
        if not all(cells) or "\n" in "".join(cells):
            row = next(row for row, cell in enumerate(cells) if not cell or "\n" in cell)
            fault = "runs over several lines. Is a quote left open?" if cells[row] else "is empty"
            raise DGLError(f"{self.where(row)}: {name} {fault}")
        return cells

    def fields(self) -> dict[str, np.ndarray]:
        """The columns other than those of text."""
        if text := [name for name, cells in self.columns.items() if is_text(cells)]:
            message = (
                f"{self.path}: the columns {text} hold text, and are left out without a parser"
            )
            warnings.warn(message, stacklevel=2)
        return {name: self.numbers(name) for name in self.columns if name not in text}

    def numbers(self, name: str) -> np.ndarray:
        try:
            values = numbers(self.columns[self.find(name) or name], self.decimal)
        except BadCell as error:
            raise DGLError(f"{self.where(error.row)}, column {name!r}: {error}") from None
        if len(rows := np.isnan(values).nonzero()[0]):
            message = f"{self.where(rows[0])}: column {name!r} lacks a value, which becomes NaN"
            warnings.warn(message, stacklevel=2)
        return values


def read_table(
    path: Path,
    required: Sequence[str],
    separator: str = ",",
    decimal: str | None = None,
    encoding: str | None = None,
) -> Table:
    """The header is the first row that names the `required` columns, and shows the separator."""
    try:
        # Other encodings' bytes stay distinct, so ids match between files that were saved alike.
        file = open_text(path, encoding, errors="backslashreplace")
        lines = [unicodedata.normalize("NFC", line.strip(_MARKS)) for line in file]
    except (OSError, EOFError, LookupError, UnicodeError, zlib.error) as error:
        raise DGLError(f"Cannot read {path}: {error}") from error
    csv.field_size_limit(max([csv.field_size_limit(), *map(len, lines)]))
    start, found = _find_header(path, lines, required, separator)
    rows = Rows(path, lines, start, found)
    _check_header(f"{path}, line {start + 1}", [name for name in rows.header if name])
    _check_titles(path, lines[:start], found, rows.header, required)
    columns: dict[str, Sequence[str]] = {
        name: rows.column(i)
        for i, name in enumerate(rows.header)
        if name and not name.startswith("Unnamed: ")  # That is the index that pandas and R add.
    }
    # Spreadsheets switch to semicolons where the comma is the decimal mark.
    return Table(path, rows.lines, columns, decimal or ("," if separator != found == ";" else None))


def _folded(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).casefold()


def _first_row(lines: Sequence[str], separator: str) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])


def _find_header(
    path: Path, lines: list[str], required: Sequence[str], separator: str
) -> tuple[int, str]:
    wanted = set(map(_folded, required))
    for start in range(min(len(lines), _MAX_TITLE_LINES)):
        marks = separator + _SEPARATORS + " " * ('" "' in lines[start])  # R's default
        rows = {mark: _first_row(lines[start : start + 5], mark) for mark in marks}
        if fitting := [mark for mark, row in rows.items() if wanted <= set(map(_folded, row))]:
            return start, max(fitting, key=lambda mark: len(rows[mark]))
    first = f"line 1 is {lines[0].strip()[:80]!r}" if lines else "the file is empty"
    raise DGLError(f"{path}: expected a header that names {' and '.join(required)}, but {first}")


def _check_header(where: str, names: list[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DGLError(f"{where}: two columns are called {twice[0]!r}")


def _check_titles(
    path: Path, lines: list[str], separator: str, header: list[str], required: Sequence[str]
) -> None:
    """Lines above the header are skipped, unless they are rows that a sort moved there."""
    ids = [i for i, name in enumerate(header) if _folded(name) in map(_folded, required)]
    for number, line in enumerate(lines, 1):
        row = [cell.strip() for cell in _first_row([line], separator)]
        if len(row) == len(header) and sum(map(bool, row)) > 1 and all(row[i] for i in ids):
            raise DGLError(f"{path}, line {number}: a row stands above the header")
