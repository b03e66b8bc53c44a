"""Small internals of DGL that layers and data sets that were written for it import."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, DGLWarning
from mpkernels._graphs.storage import EID, ETYPE, NID, NTYPE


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


def is_sorted_srcdst(
    src: Tensor, dst: Tensor, num_src: int | None = None, num_dst: int | None = None
) -> tuple[bool, bool]:
    """Whether the edges are in order of source, and whether also of destination within each."""
    by_src = bool((src.diff() >= 0).all())
    return by_src, by_src and bool((dst.diff()[src.diff() == 0] >= 0).all())


def recursive_apply(data: Any, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A nest of dicts, tuples and lists, with ``fn`` applied to all else in it."""
    if isinstance(data, Mapping):
        return {key: recursive_apply(item, fn, *args, **kwargs) for key, item in data.items()}
    if isinstance(data, tuple | list):
        items = [recursive_apply(item, fn, *args, **kwargs) for item in data]
        return tuple(items) if isinstance(data, tuple) else items
    return fn(data, *args, **kwargs)


def matmul_maybe_select(A: Tensor, B: Tensor) -> Tensor:
    """``A @ B``, where a vector of ids stands for one-hot rows."""
    return B[A] if _are_ids(A) else A @ B


def bmm_maybe_select(A: Tensor, B: Tensor, index: Tensor) -> Tensor:
    """``A[i] @ B[index[i]]`` for each row, where a vector of ids stands for one-hot rows."""
    return B[index, A] if _are_ids(A) else (A[:, None] @ B[index]).squeeze()


def _are_ids(x: Tensor) -> bool:
    return x.dim() == 1 and x.dtype == torch.int64


def gather_pinned_tensor_rows(tensor: Tensor, rows: Tensor) -> Tensor:
    """The rows, on the device of their ids."""
    return tensor[rows.to(tensor.device)].to(rows.device)


def scatter_pinned_tensor_rows(dest: Tensor, rows: Tensor, source: Tensor) -> None:
    dest[rows.to(dest.device)] = source.to(dest.device)


def pin_memory_inplace(tensor: Tensor) -> Tensor:
    """Pins nothing, since those two copy the rows and need no pinned memory."""
    return tensor


def is_internal_column(name: str) -> bool:
    return name in (NID, EID, NTYPE, ETYPE)


def dgl_warning(message: str, category: type[Warning] = DGLWarning, stacklevel: int = 2) -> None:
    warnings.warn(message, category, stacklevel=stacklevel)


def _get_dgl_url(file_url: str) -> str:
    from mpkernels.data._files import dgl_url  # Most programs never import the data sets.

    return dgl_url("").removesuffix("dataset/") + file_url
