"""Sparse matrices from indices, diagonals and torch's sparse tensors, and back."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers
from mpkernels._arguments import at_least
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import Device, resolve_device
from mpkernels._limits import check_room
from mpkernels._primitives.compute import check_field
from mpkernels._sparse.matrix import SparseMatrix, assemble, checked_matrix
from mpkernels._sparse.pattern import Pattern, checked_shape, untraced
from mpkernels._tensors import check_dense
from mpkernels.sparse._functions import checked

Shape = tuple[int, int] | None


def spmatrix(indices: Tensor, val: Tensor | None = None, shape: Shape = None) -> SparseMatrix:
    """A matrix with ``val[i]`` in row ``indices[0, i]`` and column ``indices[1, i]``.

    ``val`` is ``[nnz]`` or ``[nnz, d]``, and ones by default. ``shape`` defaults to the least that
    holds the indices. The indices are copied, and the values are not.
    """
    check_dense(indices, "indices")
    if indices.dim() != 2 or indices.shape[0] != 2:
        raise DGLError(f"indices must have shape (2, nnz), but got {tuple(indices.shape)}")
    return from_coo(indices[0], indices[1], val, shape)


def from_coo(
    row: Tensor, col: Tensor, val: Tensor | None = None, shape: Shape = None
) -> SparseMatrix:
    """As ``spmatrix``, with the rows and the columns apart."""
    sizes = (None, None) if shape is None else checked_shape(shape)
    return checked_matrix(Pattern.checked(row, col, sizes), val)


def from_csr(
    indptr: Tensor, indices: Tensor, val: Tensor | None = None, shape: Shape = None
) -> SparseMatrix:
    """As ``spmatrix``, with the columns of row ``i`` in ``indices[indptr[i] : indptr[i + 1]]``."""
    return checked_matrix(_compressed("csr", indptr, indices, shape), val)


def from_csc(
    indptr: Tensor, indices: Tensor, val: Tensor | None = None, shape: Shape = None
) -> SparseMatrix:
    """As ``spmatrix``, with the rows of column ``i`` in ``indices[indptr[i] : indptr[i + 1]]``."""
    return checked_matrix(_compressed("csc", indptr, indices, shape), val)


@untraced
def _compressed(form: str, indptr: Any, indices: Any, shape: Shape) -> Pattern:
    indptr, indices = as_integers(indptr, "indptr"), as_integers(indices, "indices")
    ends = indptr[:1].tolist() + indptr[-1:].tolist()
    if ends != [0, len(indices)] or (indptr[1:] < indptr[:-1]).any():
        raise DGLError(f"indptr must rise from 0 to {len(indices)}, the number of indices")
    dim, count = ("csr", "csc").index(form), len(indptr) - 1
    sizes = ((count, None), (None, count))[dim] if shape is None else checked_shape(shape)
    if sizes[dim] != count:
        raise DGLError(f"shape is {sizes}, but indptr is for {count} {('rows', 'columns')[dim]}")
    owners = torch.repeat_interleave(indptr.diff(), output_size=len(indices)).to(indices.dtype)
    row, col = (indices, owners) if dim else (owners, indices)
    return Pattern.checked(row, col, sizes, form)


def val_like(mat: SparseMatrix, val: Tensor) -> SparseMatrix:
    """The matrix with other values. It shares the indices, and whatever sorting of them is done."""
    pattern = checked(mat, "mat")._pattern
    pattern.check_values(val)
    return assemble(pattern, val)


def diag(val: Tensor, shape: Shape = None) -> SparseMatrix:
    """A matrix with ``val`` on its diagonal. It is square unless ``shape`` is given."""
    check_field(val, "val")
    sizes = checked_shape((val.shape[0], val.shape[0]) if shape is None else shape)
    return checked_matrix(Pattern.diagonal(sizes, val.device), val)


def identity(
    shape: tuple[int, int],
    d: int | None = None,
    dtype: torch.dtype | None = None,
    device: Device = None,
) -> SparseMatrix:
    """A matrix with ones on its diagonal, which are vectors of ``d`` ones if that is given."""
    count, width = min(checked_shape(shape)), () if d is None else (at_least(0, d, "d"),)
    one = torch.ones((), device=None if device is None else resolve_device(device))
    if not (dtype is None or isinstance(dtype, torch.dtype)):
        raise DGLError(f"dtype must be a torch.dtype, but got {shown(dtype)}")
    check_room(count * (d or 1) * (dtype or one.dtype).itemsize, "a diagonal", one.device)
    return diag(one.new_ones(count, *width, dtype=dtype), shape)


@untraced
def from_torch_sparse(torch_sparse_tensor: Tensor) -> SparseMatrix:
    """The matrix of a sparse COO, CSR or CSC tensor, with gradients to its values."""
    x, layouts = torch_sparse_tensor, (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)
    if not isinstance(x, Tensor) or x.layout not in layouts or x.dim() - x.dense_dim() != 2:
        found = f"{x.layout} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else shown(x)
        raise DGLError(f"expected a COO, CSR or CSC tensor of 2 sparse dimensions, not {found}")
    shape = x.shape[0], x.shape[1]
    if x.layout == torch.sparse_csr:
        return from_csr(x.crow_indices(), x.col_indices(), x.values(), shape)
    if x.layout == torch.sparse_csc:
        return from_csc(x.ccol_indices(), x.row_indices(), x.values(), shape)
    as_stored = spmatrix(x._indices(), x._values(), shape)  # checks what torch does not
    if not x.requires_grad:
        return as_stored
    x = x.coalesce()  # torch differentiates the values of no other
    return spmatrix(x.indices(), x.values(), shape)


@untraced
def to_torch_sparse_coo(spmat: SparseMatrix) -> Tensor:
    """The matrix as a sparse COO tensor, with its entries as they stand."""
    indices, val = checked(spmat, "spmat").indices().long(), spmat.val
    shape = *spmat.shape, *val.shape[1:]
    return torch.sparse_coo_tensor(indices, val, shape, device=val.device, check_invariants=False)


def to_torch_sparse_csr(spmat: SparseMatrix) -> Tensor:
    """The matrix as a sparse CSR tensor. It is coalesced, as torch requires."""
    return _to_compressed(checked(spmat, "spmat"), spmat.shape, torch.sparse_csr)


def to_torch_sparse_csc(spmat: SparseMatrix) -> Tensor:
    """The matrix as a sparse CSC tensor. It is coalesced, as torch requires."""
    return _to_compressed(checked(spmat, "spmat").T, spmat.shape, torch.sparse_csc)


@untraced
def _to_compressed(matrix: SparseMatrix, shape: tuple[int, int], layout: torch.layout) -> Tensor:
    matrix = matrix.coalesce()
    (indptr, indices, _), val = matrix.csr(), matrix.val.contiguous()
    size = *shape, *val.shape[1:]
    return torch.sparse_compressed_tensor(
        indptr, indices, val, size, layout=layout, device=val.device, check_invariants=False
    )
