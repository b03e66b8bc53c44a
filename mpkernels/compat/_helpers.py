"""Small internals of DGL that layers and data sets that were written for it import."""

import numbers
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.function import _Message, copy_e, copy_u, u_mul_e


def expand_as_pair(input_: Any, g: DGLGraph | None = None) -> tuple[Any, Any]:
    """A value for the sources and one for the destinations, which in a block come first."""
    if isinstance(input_, tuple):
        return input_
    if g is None or not g.is_block:
        return input_, input_
    if isinstance(input_, Mapping):
        return input_, {ntype: rows[: g.num_dst_nodes(ntype)] for ntype, rows in input_.items()}
    return input_, input_[: g.num_dst_nodes()]


def check_eq_shape(input_: Tensor | tuple[Tensor, Tensor]) -> None:
    src, dst = (tuple(rows.shape[1:]) for rows in expand_as_pair(input_))
    if src != dst:
        raise DGLError(f"the sources' rows have shape {src}, but the destinations' have {dst}")


def tensor(data: Any, dtype: torch.dtype | None = None) -> Tensor:
    """``torch.as_tensor``, but a single number gets a dimension."""
    return torch.as_tensor([data] if isinstance(data, numbers.Number) else data, dtype=dtype)


def asnumpy(input: Tensor) -> np.ndarray:
    return input.numpy(force=True)


_DTYPES = ("bool", "float16", "float32", "float64", "int32", "int64")
_FUNCTIONS = ("cat", "reshape", "stack", "sum")

BACKEND = {name: getattr(torch, name) for name in _DTYPES + _FUNCTIONS} | {
    "asnumpy": asnumpy,
    "backend_name": "pytorch",
    "tensor": tensor,
    "zerocopy_from_numpy": torch.as_tensor,
    "zerocopy_to_numpy": asnumpy,
}
"""The part of ``dgl.backend`` that clients call. DGL had it to serve several frameworks."""


def _get_dgl_url(file_url: str) -> str:
    return f"{os.environ.get('DGL_REPO', 'https://data.dgl.ai').rstrip('/')}/{file_url}"


def generate_mask_tensor(mask: np.ndarray) -> Tensor:
    return torch.tensor(mask, dtype=torch.bool)


def copy_src(src: str, out: str) -> _Message:
    """``copy_u``, as it was called before DGL 1.0."""
    return copy_u(src, out)


def copy_edge(edge: str, out: str) -> _Message:
    """``copy_e``, as it was called before DGL 1.0."""
    return copy_e(edge, out)


def src_mul_edge(src: str, edge: str, out: str) -> _Message:
    """``u_mul_e``, as it was called before DGL 1.0."""
    return u_mul_e(src, edge, out)
