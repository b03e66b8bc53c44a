"""From the ids that a user's files hold to the numbers of graphs and nodes."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import repeat

import numpy as np

from mpkernels._errors import DGLError
from mpkernels.data._csv_table import Table

_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total", "Sum", "SUM")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


def in_order(ids: Iterable[str]) -> list[str]:
    """The distinct ids, sorted as DGL sorts them: by value if all are numbers."""
    names = sorted(set(ids))
    return sorted(names, key=Decimal) if all(map(_NUMBER.fullmatch, names)) else names


def positions(names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """The index of each wanted id among the names, or -1.

    Ids are text, so `007` and `7` can be two nodes. But a spreadsheet may respell the numbers of
    one file, so `7.0` finds either of them if there is only one.
    """
    index = {name: i for i, name in enumerate(names)}
    found = np.fromiter(map(index.get, wanted, repeat(-1)), np.int64)
    unknown = np.flatnonzero(found < 0).tolist()
    if respelt := [row for row in unknown if _NUMBER.fullmatch(wanted[row])]:
        by_value: dict[Decimal, int] = {}
        for name in filter(_NUMBER.fullmatch, names):
            by_value[Decimal(name)] = -1 if Decimal(name) in by_value else index[name]
        found[respelt] = [by_value.get(Decimal(wanted[row]), -1) for row in respelt]
    return found


def refuse_footer(table: Table, ids: Sequence[str]) -> None:
    """It would pass for one more node or graph."""
    if ids and (ids[-1] in _TOTALS or ids[-1].startswith("# ")):
        cause = "this looks like a row of totals or a comment. Delete it, or else move it up"
        raise DGLError(f"{table.where(-1)}: {cause}")


def refuse_repeats(table: Table, keys: np.ndarray, ids: Sequence[str]) -> None:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    if len(again := np.flatnonzero(first[inverse] != np.arange(len(keys)))):
        row, earlier = again[0], table.lines[first[inverse[again[0]]]]
        raise DGLError(f"{table.where(row)}: the id {ids[row]!r} is on line {earlier} too")


def refuse_unknown(table: Table, is_known: np.ndarray, ids: Sequence[str], home: str) -> None:
    if not is_known.all():
        row = int(is_known.argmin())
        raise DGLError(f"{table.where(row)}: the id {ids[row]!r} is not in {home}")


class Nodes:
    """The nodes of one type in all graphs, sorted by their graph and then by their id."""

    def __init__(self, table: Table, ids: Sequence[str], owners: np.ndarray, count: int) -> None:
        refuse_footer(table, ids)
        self._file, self._names = table.path.name, in_order(ids)
        keys = owners * len(self._names) + positions(self._names, ids)
        refuse_repeats(table, keys, ids)
        order = keys.argsort()
        self._keys = keys[order]
        self._starts = owners[order].searchsorted(np.arange(count))
        self.rows = np.split(order, self._starts[1:])  # of each graph's nodes in the table
        self.ids = [[ids[row] for row in rows] for rows in self.rows]

    def find(self, table: Table, ids: Sequence[str], owners: np.ndarray) -> np.ndarray:
        """The number, in its own graph, of each node that a table of edges names."""
        ranks = positions(self._names, ids)
        keys = owners * len(self._names) + ranks
        home = self._file + " for this graph" * (len(self.rows) > 1)
        is_known = (ranks >= 0) & np.isin(keys, self._keys)
        if not is_known.all() and any("\\x" in name for name in (*self._names, *ids)):
            home += ". If the files' encodings differ, save both as UTF-8"
        refuse_unknown(table, is_known, ids, home)
        return self._keys.searchsorted(keys) - self._starts[owners]
