"""First-dimension concat of CSR matrices, by the same code that batches graphs."""

from collections.abc import Iterable, Sequence
from operator import length_hint
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._adjacency.concat import concat_offsets
from mpkernels._errors import DGLError
from mpkernels._limits import check_count


def concat_csr(matrices: Iterable[Any]) -> Any:
    """The CSR matrix whose rows are those of each of ``matrices`` in turn.

    They are all SciPy's or all torch's, with one column count, and the result is of the same
    kind. Entries keep their order, value types promote, and torch values get gradients.
    """
    if hasattr(matrices, "shape") or not isinstance(matrices, Iterable):
        raise DGLError(f"concat_csr takes a list of matrices, but got {type(matrices).__name__}")
    check_count(length_hint(matrices), "the matrices")
    parts = list(matrices)
    if not parts:
        raise DGLError("concat_csr needs at least one matrix")
    in_torch = isinstance(parts[0], Tensor)
    for position, part in enumerate(parts):
        if not (_is_torch_csr if in_torch else _is_scipy_csr)(part):
            form = getattr(part, "layout", type(part).__name__)
            raise DGLError(
                "concat_csr takes two-dimensional CSR matrices, all SciPy's or all torch's, "
                f"but matrix {position} is {form} with shape {tuple(getattr(part, 'shape', ()))}"
            )
        if part.shape[1] != parts[0].shape[1]:
            raise DGLError(
                f"matrix {position} has {part.shape[1]} columns, "
                f"but matrix 0 has {parts[0].shape[1]}"
            )
        # torch does not check this by default, and the native concat writes by it.
        offsets = len(part.crow_indices() if in_torch else part.indptr)
        if offsets != part.shape[0] + 1:
            raise DGLError(
                f"matrix {position} has {part.shape[0]} rows, "
                f"so it needs {part.shape[0] + 1} row offsets, but has {offsets}"
            )
        if in_torch and part.device != parts[0].device:
            raise DGLError(
                f"matrix {position} is on {part.device}, but matrix 0 is on {parts[0].device}"
            )
    return _concat_torch(parts) if in_torch else _concat_scipy(parts)


def _is_torch_csr(matrix: Any) -> bool:
    return isinstance(matrix, Tensor) and matrix.layout == torch.sparse_csr and matrix.dim() == 2


def _is_scipy_csr(matrix: Any) -> bool:
    return getattr(matrix, "format", None) == "csr" and matrix.ndim == 2


def _offsets(parts: Sequence[Tensor], entries: list[int]) -> Tensor:
    wide = [part.long().contiguous() for part in parts]
    offsets = concat_offsets(wide, [len(part) - 1 for part in parts], entries)
    # torch.empty leaves the one offset of a matrix with no rows unset.
    offsets[-1:].fill_(sum(entries))  # An assignment would copy the number from the host.
    return offsets


def _concat_torch(parts: Sequence[Tensor]) -> Tensor:
    entries = [part.values() for part in parts]
    offsets = _offsets([part.crow_indices() for part in parts], [len(part) for part in entries])
    columns, values = torch.cat([part.col_indices() for part in parts]), torch.cat(entries)
    if values.shape[0] > torch.iinfo(columns.dtype).max:
        columns = columns.long()
    shape = (len(offsets) - 1, parts[0].shape[1])
    return torch.sparse_csr_tensor(
        offsets.to(columns.dtype),
        columns,
        values,
        shape,
        device=values.device,
        check_invariants=False,
    )


def _concat_scipy(parts: Sequence[Any]) -> Any:
    offsets = _offsets(
        [torch.from_numpy(part.indptr.copy()) for part in parts], [part.nnz for part in parts]
    )
    # SciPy's arrays may have room to spare after their last entry.
    columns = np.concatenate([part.indices[: part.nnz] for part in parts])
    values = np.concatenate([part.data[: part.nnz] for part in parts])
    small = len(values) <= np.iinfo(columns.dtype).max
    indptr = offsets.numpy().astype(columns.dtype if small else np.int64)
    return type(parts[0])((values, columns, indptr), shape=(len(indptr) - 1, parts[0].shape[1]))
