"""A column of text as numbers, truth values or lists of them."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import tee
from typing import Any

import numpy as np

from mpkernels._errors import DGLError

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}  # the last is MySQL's
_TRUTH = {"true", "false"}
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}(,\d{3})+(\.\d+)?")
_THOUSANDS_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")
_NESTED = re.compile(r"[\[(]\s*[\[(]")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_WRAPPED_LIST = re.compile(r"c\((.*)\)|(?:array|tensor)\(\[(.*)\](?:,\s*dtype=[\w.]+)?\)", re.S)
_BARE_SPACE = re.compile(r"(?<=[^\s,\[(])\s+(?=[^\s,\])])")


class BadCell(ValueError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def numbers(cells: Sequence[str], decimal: str | None) -> np.ndarray:
    """A row for each cell. A missing number is NaN.

    `decimal` is the decimal mark, or None if a cell such as `1,5` could be a number or a list.
    """
    if decimal != "," and (values := _plain(cells)) is not None:
        return values
    if _are_t_or_f(cells):
        return np.array(cells) == "t"
    cells = [_with_brackets(cell) if cell.endswith((")", "}", ")]")) else cell for cell in cells]
    if cells and _NESTED.match(cells[0]):
        return _stacked([_literal(row, cell) for row, cell in enumerate(cells)])
    cells = _with_points(cells, decimal)
    if not any("," in cell or cell.startswith(("[", "(")) for cell in cells):
        return _scalars(cells)
    lists = list(map(_items, cells))
    for row, items in enumerate(lists):
        if len(items) != len(lists[0]):
            raise BadCell(row, f"it has {len(items)} values, but the first row has {len(lists[0])}")
    try:
        return _scalars([item for items in lists for item in items]).reshape(len(cells), -1)
    except BadCell as error:
        raise BadCell(error.row // len(lists[0]), str(error)) from None


def numbers_or_text(cells: Sequence[str], decimal: str | None = None) -> np.ndarray:
    """Single numbers if all the cells are, and otherwise the text, with None for empty cells."""
    with suppress(BadCell):
        return _scalars(_with_points(cells, decimal))
    return np.array([cell or None for cell in cells], object)


def is_text(cells: Sequence[str]) -> bool:
    """Whether the cells are names or remarks. One word among numbers is more likely a fault."""
    words, again = tee(cell for cell in cells if cell.lower() not in _MISSING)
    return any(words) and not _are_t_or_f(cells) and not any(map(_is_value, again))


def _is_value(cell: str) -> bool:
    with suppress(BadCell):
        numbers([cell], ".")
        return cell not in ("t", "f")
    return False


def _are_t_or_f(cells: Sequence[str]) -> bool:
    """PostgreSQL's truth values. Beside other letters, they are text."""
    return bool(cells) and all(cell in ("t", "f") for cell in cells)


def _with_brackets(cell: str) -> str:
    """A list that PostgreSQL, R, NumPy or torch printed, as Python prints it."""
    cell = _NUMPY_SCALAR.sub(r"\1", cell).replace("{", "[").replace("}", "]")
    return found.expand(r"[\1\2]") if (found := _WRAPPED_LIST.fullmatch(cell)) else cell


def _with_points(cells: Sequence[str], decimal: str | None) -> Sequence[str]:
    commas = {row: cell for row, cell in enumerate(cells) if "," in cell}
    if decimal == "," and commas and all(map(_DECIMAL_COMMA.fullmatch, commas.values())):
        for row, cell in enumerate(cells):
            if "." in cell and row not in commas:
                raise BadCell(row, f"{cell!r} has a point, but others have a decimal comma")
        return [cell.replace(".", "").replace(",", ".") for cell in cells]
    points = {row: cell for row, cell in enumerate(cells) if decimal == "," and "." in cell}
    if points and all(map(_THOUSANDS_POINTS.fullmatch, points.values())):
        advice = "Save it without thousands separators, or set decimal to '.' in meta.yaml"
        raise BadCell(min(points), f"the point in {points[min(points)]!r} is in doubt. {advice}")
    is_doubtful = (_DECIMAL_COMMA.fullmatch(c) or _THOUSANDS.fullmatch(c) for c in commas.values())
    if decimal != "." and commas and all(is_doubtful):
        row = min(commas)
        raise BadCell(
            row,
            f"{commas[row]!r} may be one number or a list. In meta.yaml, set decimal to ',' for a "
            "decimal comma or to '.' for lists. Save numbers without thousands separators",
        )
    return cells


def _items(cell: str) -> list[str]:
    # Without a comma, round brackets are an accountant's minus sign.
    if cell[:1] + cell[-1:] in (("[]", "()") if "," in cell else ("[]",)):
        cell = cell[1:-1].strip().removesuffix(",")
        if "," not in cell:  # NumPy prints arrays with spaces alone.
            return cell.split()
    return list(map(str.strip, cell.split(",")))


def _plain(cells: Sequence[str]) -> np.ndarray | None:
    """The numbers, if Python reads every cell as one."""
    if "_" not in "".join(cells):  # Python would read the code 2020_01 as a number.
        for dtype in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                return np.array(cells, dtype)
    return None


def _scalars(cells: Sequence[str]) -> np.ndarray:
    if (plain := _plain(cells)) is not None:
        return plain
    words = [cell.lower().replace("\N{MINUS SIGN}", "-") for cell in cells]
    is_truth = words[0] in _TRUTH
    values: list[Any] = []
    for row, word in enumerate(words):
        if is_truth and word not in _TRUTH:
            raise BadCell(row, f"{cells[row]!r} is neither true nor false, as the first row is")
        try:
            values.append(word == "true" if is_truth else _number(word))
        except (ValueError, OverflowError):
            raise BadCell(row, f"{cells[row][:80]!r} is not a number") from None
    return np.array(values)


def _number(word: str) -> Any:
    if word in _MISSING:
        return np.nan
    if "_" in word:
        raise ValueError(word)
    return np.int64(word) if word.lstrip("+-").isdigit() else float(word)


def _literal(row: int, cell: str) -> np.ndarray:
    with suppress(ValueError, SyntaxError, TypeError):
        if (array := np.array(ast.literal_eval(_BARE_SPACE.sub(",", cell)))).dtype.kind in "bif":
            return array
    raise BadCell(row, f"{cell[:80]!r} is not a nested list of numbers")


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    for row, array in enumerate(arrays):
        if array.shape != arrays[0].shape:
            raise BadCell(row, f"it has shape {array.shape}, but the first has {arrays[0].shape}")
    return np.stack(arrays)


class DefaultDataParser:
    """What `CSVDataset` does without a parser, for a parser to call on the remaining columns."""

    def __call__(self, df: Any) -> dict[str, np.ndarray]:
        """An array for each column of a pandas `DataFrame` of numbers, truth values or lists."""
        fields = {}
        for name in (name for name in df if not str(name).startswith("Unnamed")):
            values = df[name].to_numpy()
            try:
                is_raw = values.dtype == object
                fields[name] = numbers([str(v).strip() for v in values], ".") if is_raw else values
            except BadCell as error:
                raise DGLError(f"in column {name!r}, row {error.row}: {error}") from None
        return fields
