"""Edges as a file holds them: a sparse matrix in COO, CSR or CSC form."""

import numpy as np
import torch

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._errors import DGLError
from mpkernels._files.encoding import Magic, Reader, Writer, tensor_start
from mpkernels._limits import MAX_COUNT, check_count
from mpkernels._tracing import outside_inference

_NO_EDGE_IDS = tensor_start(torch.int64, (0,))


def read_matrix(reader: Reader, form: str) -> tuple[Adjacency, torch.dtype]:
    """The edges in the order of their ids, and the type that the ids were stored in."""
    num_columns, num_rows = reader.after_magic(Magic.COO if form == "coo" else Magic.CSR, 2)
    rows, columns, edge_ids = reader.ids(), reader.ids(), reader.ids()
    reader.raw(2 if form == "coo" else 1)  # whether the ids are sorted, which we do not trust
    idtype = torch.int32 if rows.itemsize == 4 else torch.int64
    if form != "coo":
        return from_compressed(form, rows, columns, edge_ids, num_rows, num_columns), idtype
    if len(edge_ids):
        raise DGLError("a COO matrix has edge ids")
    if len(rows) != len(columns):
        raise DGLError(f"a matrix has {len(rows)} row ids, but {len(columns)} column ids")
    src, dst = _checked(rows, num_rows, "row ids"), _checked(columns, num_columns, "column ids")
    return _adjacency(src, dst, num_rows, num_columns), idtype


def from_compressed(
    form: str,
    offsets: np.ndarray,
    columns: np.ndarray,
    edge_ids: np.ndarray,
    num_rows: int,
    num_columns: int,
) -> Adjacency:
    """The rows are sources in CSR and destinations in CSC. With no ``edge_ids``, they count up."""
    columns = _checked(columns, num_columns, "column ids")
    check_count(num_rows, "the rows of a matrix")
    if len(offsets) != num_rows + 1:
        raise DGLError(f"a matrix of {num_rows} rows has {len(offsets)} offsets")
    starts, stops = offsets[:-1], offsets[1:]
    if offsets[0] != 0 or offsets[-1] != len(columns) or np.count_nonzero(stops < starts):
        raise DGLError(f"the offsets of a matrix do not rise from 0 to {len(columns)}")
    rows = np.arange(num_rows, dtype=np.int32).repeat(stops - starts)
    if len(edge_ids):
        rows, columns = _in_id_order(edge_ids, rows, columns)
    if form == "csc":
        return _adjacency(columns, rows, num_columns, num_rows)
    return _adjacency(rows, columns, num_rows, num_columns)


def _in_id_order(
    edge_ids: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    count = len(rows)
    if len(edge_ids) == count and _are_below(edge_ids, count):
        new_rows, new_columns = np.empty(count, np.int32), np.empty(count, np.int32)
        new_rows.fill(-1)
        new_rows[edge_ids], new_columns[edge_ids] = rows, columns
        if new_rows[new_rows.argmin()] >= 0:
            return new_rows, new_columns
    raise DGLError(f"the edge ids of a matrix are not each of its {count} edges once")


def _checked(ids: np.ndarray, count: int, what: str) -> np.ndarray:
    """Only a failure goes through ``checked_ids``, which costs more than reading a small graph."""
    if max(len(ids), count) > MAX_COUNT or not _are_below(ids, count):
        checked_ids(ids, count, what)
    return ids.astype(np.int32, copy=False)


def _are_below(ids: np.ndarray, count: int) -> bool:
    return not len(ids) or 0 <= ids.item(ids.argmin()) <= ids.item(ids.argmax()) < count


def _adjacency(src: np.ndarray, dst: np.ndarray, num_src: int, num_dst: int) -> Adjacency:
    with outside_inference():
        return Adjacency(torch.from_numpy(src), torch.from_numpy(dst), num_src, num_dst)


def write_matrix(writer: Writer, adjacency: Adjacency, form: str, idtype: torch.dtype) -> None:
    shape = (adjacency.num_src, adjacency.num_dst)[:: 1 if form == "csc" else -1]
    if form == "coo":
        writer.numbers(Magic.COO, *shape)
        writer.ids(adjacency.src, idtype)
        writer.ids(adjacency.dst, idtype)
        writer.raw(_NO_EDGE_IDS + bytes(2))  # no claim to be sorted
    else:
        writer.numbers(Magic.CSR, *shape)
        for ids in adjacency.csr("v" if form == "csc" else "u"):
            writer.ids(ids, idtype)
        writer.raw(bytes(1))
