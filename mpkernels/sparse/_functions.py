"""The operations on sparse matrices, as functions."""

from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._sparse import kernels
from mpkernels._sparse.matrix import Scalar, SparseMatrix, assemble


def checked(matrix: Any, name: str) -> SparseMatrix:
    if not isinstance(matrix, SparseMatrix):
        hint = ". See from_torch_sparse" if isinstance(matrix, Tensor) else ""
        raise DGLError(f"{name} must be a SparseMatrix, but got {type(matrix).__name__}{hint}")
    return matrix


def spmm(A: SparseMatrix, X: Tensor) -> Tensor:
    """``A @ X``, for a dense ``X`` of shape ``[columns]`` or ``[columns, n]``."""
    return kernels.spmm(*checked(A, "A")._entries, X)


def bspmm(A: SparseMatrix, X: Tensor) -> Tensor:
    """``A @ X`` for each index of the last dimension.

    The values are ``[nnz, k]``, ``X`` is ``[columns, n, k]``, and the result ``[rows, n, k]``.
    """
    return spmm(A, X)


def spspmm(A: SparseMatrix, B: SparseMatrix) -> SparseMatrix:
    """``A @ B``, for two sparse matrices with scalar values.

    A square diagonal factor keeps the other's entries as they stand. Other products are coalesced.
    """
    return checked(A, "A").__matmul__(checked(B, "B"))  # Dynamo traces no @ but a tensor's.


def matmul(A: Tensor | SparseMatrix, B: Tensor | SparseMatrix) -> Tensor | SparseMatrix:
    """``A @ B``. For a dense ``A`` and a sparse ``B``, write ``(B.T @ A.T).T``."""
    if isinstance(A, Tensor) and isinstance(B, Tensor):
        return torch.matmul(A, B)
    A = checked(A, "A, unless both are dense,")
    return spspmm(A, B) if isinstance(B, SparseMatrix) else spmm(A, B)


def sddmm(A: SparseMatrix, X1: Tensor, X2: Tensor) -> SparseMatrix:
    """``(X1 @ X2) * A``, computed only at the entries of ``A``.

    ``X1`` is ``[rows, n]`` and ``X2`` is ``[n, columns]``. Two vectors give their outer product.
    """
    pattern, val = checked(A, "A")._entries
    return assemble(pattern, kernels.sddmm(pattern, val, X1, X2))


def bsddmm(A: SparseMatrix, X1: Tensor, X2: Tensor) -> SparseMatrix:
    """``sddmm`` for each index of the last dimension.

    ``X1`` is ``[rows, n, k]``, ``X2`` is ``[n, columns, k]``, and the result's values ``[nnz, k]``.
    """
    return sddmm(A, X1, X2)


def sp_broadcast_v(A: SparseMatrix, v: Tensor, op: str) -> SparseMatrix:
    """``op`` of each entry and the element of ``v`` for its column, or for its row.

    ``v`` is ``[columns]``, ``[1, columns]`` or ``[rows, 1]``. With a vector for each element, it
    is ``[1, columns, k]`` or ``[rows, 1, k]``. ``op`` is ``"add"``, ``"sub"``, ``"mul"`` or
    ``"truediv"``.
    """
    pattern, val = checked(A, "A")._entries
    return assemble(pattern, kernels.broadcast(pattern, val, v, op))


def sp_add_v(A: SparseMatrix, v: Tensor) -> SparseMatrix:
    """``sp_broadcast_v`` with the operator ``add``."""
    return sp_broadcast_v(A, v, "add")


def sp_sub_v(A: SparseMatrix, v: Tensor) -> SparseMatrix:
    """``sp_broadcast_v`` with the operator ``sub``."""
    return sp_broadcast_v(A, v, "sub")


def sp_mul_v(A: SparseMatrix, v: Tensor) -> SparseMatrix:
    """``sp_broadcast_v`` with the operator ``mul``."""
    return sp_broadcast_v(A, v, "mul")


def sp_div_v(A: SparseMatrix, v: Tensor) -> SparseMatrix:
    """``sp_broadcast_v`` with the operator ``truediv``."""
    return sp_broadcast_v(A, v, "truediv")


def add(A: SparseMatrix, B: SparseMatrix) -> SparseMatrix:
    """``A + B``, coalesced, with an entry wherever either has one."""
    return checked(A, "A") + B


def sub(A: SparseMatrix, B: SparseMatrix) -> SparseMatrix:
    """``A - B``, coalesced, with an entry wherever either has one."""
    return checked(A, "A") - B


def mul(A: SparseMatrix | Scalar, B: SparseMatrix | Scalar) -> SparseMatrix:
    """``A * B``. That of two matrices is coalesced, with an entry wherever both have one."""
    return A * B if isinstance(A, SparseMatrix) else checked(B, "A or B") * A


def div(A: SparseMatrix, B: SparseMatrix | Scalar) -> SparseMatrix:
    """``A / B``, at the entries of ``A``. A matrix ``B`` must have entries in the same places."""
    return checked(A, "A") / B


def power(A: SparseMatrix, scalar: Scalar) -> SparseMatrix:
    """``A ** scalar``, for each stored value."""
    return checked(A, "A") ** scalar


def neg(A: SparseMatrix) -> SparseMatrix:
    """``-A``."""
    return -checked(A, "A")


def inv(A: SparseMatrix) -> SparseMatrix:
    """As ``SparseMatrix.inv``."""
    return checked(A, "A").inv()


def softmax(input: SparseMatrix, dim: int = 1) -> SparseMatrix:
    """As ``SparseMatrix.softmax``."""
    return checked(input, "input").softmax(dim)


def reduce(input: SparseMatrix, dim: int | None = None, rtype: str = "sum") -> Tensor:
    """As ``SparseMatrix.reduce``."""
    return checked(input, "input").reduce(dim, rtype)


def sum(input: SparseMatrix, dim: int | None = None) -> Tensor:
    """As ``SparseMatrix.sum``."""
    return reduce(input, dim, "sum")


def smax(input: SparseMatrix, dim: int | None = None) -> Tensor:
    """As ``SparseMatrix.smax``."""
    return reduce(input, dim, "smax")


def smin(input: SparseMatrix, dim: int | None = None) -> Tensor:
    """As ``SparseMatrix.smin``."""
    return reduce(input, dim, "smin")


def smean(input: SparseMatrix, dim: int | None = None) -> Tensor:
    """As ``SparseMatrix.smean``."""
    return reduce(input, dim, "smean")


def sprod(input: SparseMatrix, dim: int | None = None) -> Tensor:
    """As ``SparseMatrix.sprod``."""
    return reduce(input, dim, "sprod")
