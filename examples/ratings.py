"""Reads a table of ratings in MovieLens's forms: `::`, tabs, or CSV with a header."""

import io
import re
from pathlib import Path

import pandas as pd

SEPARATORS = ["::", "\t", ";", ","]
# Eighteen digits fit in int64. An exponent means that a spreadsheet has rounded the number.
WHOLE = r"\d{1,18}(?:\.0)?"
# The columns that are used: what a header may call each, what it holds, and that in words.
COLUMNS = {
    "user": (r"user(id)?", WHOLE, "a whole number"),
    "item": (r"(movie|item)(id)?", WHOLE, "a whole number"),
    "timestamp": (r"time(stamp)?", f"-?{WHOLE}", "a whole number of seconds"),
}


class RatingsError(Exception):
    """A file that is not a table of ratings. The message says why."""


def read_ratings(path: Path) -> pd.DataFrame:
    """The `user`, `item` and `timestamp` of each rating, as integers, in the file's order."""
    try:
        cells = named_columns(read_cells(path.read_text(encoding="utf-8-sig")))
        check_cells(cells)
    except UnicodeDecodeError as error:
        raise RatingsError(f"{path}: this is not UTF-8 text; save it as UTF-8") from error
    except (OSError, pd.errors.ParserError, RatingsError) as error:
        problem = str(error).strip()
        if row := re.search(r"string starting at row (\d+)", problem):  # pandas counts these from 0
            problem = f"line {int(row[1]) + 1}: a quote is never closed"
        raise RatingsError(f"{path}: {problem}") from error
    return cells.replace(r"\..*", "", regex=True).astype("int64").reset_index(drop=True)


def read_cells(text: str) -> pd.DataFrame:
    """The rows that are not empty, as text, indexed by their line numbers."""
    first = re.search(r'^(?!"?sep=).*\w.*', text, re.MULTILINE)  # Excel's sep= line is no row.
    if first is None:
        raise RatingsError("there are no ratings")
    skipped = text.count("\n", 0, first.start())
    separator = next((s for s in SEPARATORS if first[0].count(s) >= len(COLUMNS) - 1), None)
    if separator is None:
        raise not_a_start(skipped + 1, first[0])
    if separator == "::":  # pandas's fast parser takes one character
        text, separator = text.replace("::", "\t"), "\t"
    cells = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        skiprows=skipped,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += skipped + 1
    cells = cells.apply(lambda column: column.str.strip())
    return cells[(cells != "").any(axis=1)]


def named_columns(cells: pd.DataFrame) -> pd.DataFrame:
    """The columns by the names in the header, or else around the rating, which is the third."""
    top = cells.iloc[0]
    names = top.str.lower().str.replace(r"[\W_]", "", regex=True)
    found = [names.index[names.str.fullmatch(name)] for name, _, _ in COLUMNS.values()]
    if all(len(places) == 1 for places in found):
        cells = cells.iloc[1:, [places[0] for places in found]]
    else:
        filled = cells.columns[(cells != "").any()]
        if filled[-1] - filled[0] != 3 or not top.str.fullmatch(WHOLE).any():
            raise not_a_start(top.name, " ".join(top))
        cells = cells[[filled[0], filled[0] + 1, filled[-1]]]
    if cells.empty:
        raise RatingsError("there is a header, but no ratings")
    return cells.set_axis(list(COLUMNS), axis=1)


def check_cells(cells: pd.DataFrame) -> None:
    bad = pd.DataFrame({name: ~cells[name].str.fullmatch(COLUMNS[name][1]) for name in COLUMNS})
    if bad.any(axis=None):
        line = bad.any(axis=1).idxmax()
        name = bad.loc[line].idxmax()
        value = cells.at[line, name]
        problem = f"must be {COLUMNS[name][2]}, not {value!r:.60}" if value else "is missing"
        raise RatingsError(f"line {line}: the {name} {problem}")


def not_a_start(line: int, text: str) -> RatingsError:
    return RatingsError(
        f"line {line}: {text.strip()!r:.60} is neither a rating nor a header. Expected four "
        "columns (userId, movieId, rating, timestamp) between '::', tabs, commas or semicolons. "
        "If this line is a title, remove it"
    )
