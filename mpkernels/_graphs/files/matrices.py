"""Edges as a file holds them: a sparse matrix in COO, CSR or CSC form."""

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.ids import checked_ids
from mpkernels._errors import DGLError
from mpkernels._graphs.files.encoding import Magic, Reader, Writer

_NO_EDGE_IDS = torch.empty(0, dtype=torch.int64, device="cpu")


def read_matrix(reader: Reader, form: str) -> tuple[Adjacency, torch.dtype]:
    """The edges in the order of their ids, and the type that the ids were stored in."""
    num_columns, num_rows = reader.marked(Magic.COO if form == "coo" else Magic.CSR, 2)
    rows, columns, edge_ids = read_ids(reader), read_ids(reader), read_ids(reader)
    reader.raw(2 if form == "coo" else 1)  # whether the ids are sorted, which we do not trust
    if form != "coo":
        adjacency = from_csr(rows, columns, edge_ids, num_rows, num_columns)
    elif edge_ids.numel():
        raise DGLError("a COO matrix has edge ids")
    else:
        adjacency = _from_coo(rows, columns, num_rows, num_columns)
    return adjacency.reversed() if form == "csc" else adjacency, rows.dtype


def read_ids(reader: Reader) -> Tensor:
    ids = reader.tensor()
    if ids.dim() != 1 or ids.dtype not in (torch.int32, torch.int64):
        raise DGLError(f"ids are stored as {ids.dtype} with shape {tuple(ids.shape)}")
    return ids


def _from_coo(rows: Tensor, columns: Tensor, num_rows: int, num_columns: int) -> Adjacency:
    if rows.numel() != columns.numel():
        raise DGLError(f"a matrix has {len(rows)} row ids, but {len(columns)} column ids")
    src, _ = checked_ids(rows, num_rows, "row ids")
    dst, _ = checked_ids(columns, num_columns, "column ids")
    return Adjacency(src, dst, num_rows, num_columns)


def from_csr(
    offsets: Tensor, columns: Tensor, edge_ids: Tensor, num_rows: int, num_columns: int
) -> Adjacency:
    """An edge from row to column for each entry. With no ``edge_ids``, they count up."""
    starts, num_edges = offsets.numpy(), columns.numel()
    if len(starts) != num_rows + 1:
        raise DGLError(f"a matrix of {num_rows} rows has {len(starts)} offsets")
    if starts[0] != 0 or starts[-1] != num_edges or (starts[1:] < starts[:-1]).any():
        raise DGLError(f"the offsets of a matrix do not rise from 0 to {num_edges}")
    rows = np.arange(num_rows, dtype=starts.dtype).repeat(starts[1:] - starts[:-1])
    if edge_ids.numel():
        rows, entries = _in_id_order(edge_ids.numpy(), rows, columns.numpy())
        columns = torch.from_numpy(entries)
    return _from_coo(torch.from_numpy(rows), columns, num_rows, num_columns)


def _in_id_order(
    edge_ids: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if len(edge_ids) == len(rows) and edge_ids.min() >= 0 and edge_ids.max() < len(rows):
        new_rows, new_columns = np.full_like(rows, -1), np.empty_like(columns)
        new_rows[edge_ids], new_columns[edge_ids] = rows, columns
        if new_rows.min() >= 0:
            return new_rows, new_columns
    raise DGLError(f"the edge ids of a matrix are not each of its {len(rows)} edges once")


def write_matrix(writer: Writer, adjacency: Adjacency, form: str, idtype: torch.dtype) -> None:
    if form == "coo":
        writer.numbers(Magic.COO, adjacency.num_dst, adjacency.num_src)
        tensors = [adjacency.src.to(idtype), adjacency.dst.to(idtype), _NO_EDGE_IDS]
    else:
        adjacency = adjacency.reversed() if form == "csc" else adjacency
        writer.numbers(Magic.CSR, adjacency.num_dst, adjacency.num_src)
        tensors = [ids.to(idtype) for ids in adjacency.csr("u")]
    for tensor in tensors:
        writer.tensor(tensor)
    writer.raw(bytes(2 if form == "coo" else 1))  # no claim to be sorted
