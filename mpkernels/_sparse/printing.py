"""A sparse matrix as text, laid out as torch lays out its own."""

import textwrap

from torch import Tensor


def as_text(indices: Tensor, val: Tensor, shape: tuple[int, int]) -> str:
    sizes = f"shape={shape}, nnz={len(val)}"
    if val.dim() > 1:
        sizes += f", val_size={tuple(val.shape[1:])}"
    parts = _hanging("indices=", indices), _hanging("values=", val), sizes
    return _hanging("SparseMatrix(", ",\n".join(parts)) + ")"


def _hanging(label: str, value: object) -> str:
    return label + textwrap.indent(str(value), " " * len(label)).lstrip()
