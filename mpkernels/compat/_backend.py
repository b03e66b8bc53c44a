"""The plain tensor helpers of ``dgl.backend``, which DGL had to serve several frameworks."""

import numbers
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor


def tensor(data: Any, dtype: torch.dtype | None = None) -> Tensor:
    """``torch.as_tensor``, but a single number gets a dimension."""
    return torch.as_tensor([data] if isinstance(data, numbers.Number) else data, dtype=dtype)


def asnumpy(input: Tensor) -> np.ndarray:
    return input.numpy(force=True)


def arange(start: int, stop: int, dtype: torch.dtype = torch.int64, ctx: Any = None) -> Tensor:
    return torch.arange(start, stop, dtype=dtype, device=ctx)


def pad_packed_tensor(input: Tensor, lengths: Any, value: float, l_min: int | None = None) -> Any:
    """Consecutive runs of rows, each padded with ``value`` to the longest, or to ``l_min``."""
    lengths = torch.as_tensor(lengths)
    width = max(int(lengths.max()), l_min or 0)
    padded = input.new_full((len(lengths), width, *input.shape[1:]), value)
    padded[_filled(padded, lengths)] = input
    return padded


def pack_padded_tensor(input: Tensor, lengths: Any) -> Tensor:
    return input[_filled(input, torch.as_tensor(lengths))]


def _filled(padded: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(padded.shape[1], device=padded.device) < lengths.to(padded.device)[:, None]


def attach_grad(x: Tensor) -> Tensor:
    """``x``, which from now on gathers a gradient, starting at zero."""
    if x.grad is not None:
        x.grad.zero_()
    return x.requires_grad_()


def backward(x: Tensor, head_gradient: Tensor | None = None) -> None:
    x.backward(None if head_gradient is None else head_gradient.reshape(x.shape))


def grad(x: Tensor) -> Tensor | None:
    x.retain_grad()
    return x.grad


_DTYPES = "bool uint8 int8 int16 int32 int64 bfloat16 float16 float32 float64"
_AS_IN_TORCH = """cat clone cumsum exp inverse is_tensor logical_not mean no_grad reshape
    sqrt squeeze stack sum unsqueeze zeros_like"""
_TYPES = {name: getattr(torch, name) for name in _DTYPES.split()}
_WRITTEN_OUT = tensor, asnumpy, arange, pad_packed_tensor, pack_padded_tensor
_GRADIENTS = attach_grad, backward, grad

BACKEND: dict[str, Any] = {
    **_TYPES,
    **{name: getattr(torch, name) for name in _AS_IN_TORCH.split()},
    **{function.__name__: function for function in _WRITTEN_OUT + _GRADIENTS},
    "backend_name": "pytorch",
    "data_type_dict": _TYPES,
    "reverse_data_type_dict": {dtype: name for name, dtype in _TYPES.items()},
    "get_preferred_backend": lambda: "pytorch",
    "sync": lambda: None,
    # Gradients
    "record_grad": nullcontext,
    "is_recording": torch.is_grad_enabled,
    "is_no_grad": lambda x: x.grad is None or not x.grad.any(),
    # About a tensor
    "shape": lambda input: input.shape,
    "ndim": lambda input: input.dim(),
    "dtype": lambda input: input.dtype,
    "context": lambda input: input.device,
    "is_pinned": lambda input: input.is_pinned(),
    "cpu": lambda: torch.device("cpu"),
    "device_type": lambda ctx: torch.device(ctx).type,
    # Conversions
    "as_scalar": lambda data: data.item(),
    "astype": lambda input, ty: input.type(ty),
    "copy_to": lambda input, ctx, **kwargs: input.to(ctx, **kwargs),
    "zerocopy_from_numpy": lambda np_array: torch.as_tensor(np_array),
    "zerocopy_to_numpy": asnumpy,
    "zerocopy_from_dlpack": lambda dlpack_tensor: torch.from_dlpack(dlpack_tensor),
    "zerocopy_to_dlpack": lambda input: torch.to_dlpack(input.contiguous()),
    # New tensors
    "empty": lambda shape, dtype, ctx: torch.empty(shape, dtype=dtype, device=ctx),
    "zeros": lambda shape, dtype, ctx: torch.zeros(shape, dtype=dtype, device=ctx),
    "ones": lambda shape, dtype, ctx: torch.ones(shape, dtype=dtype, device=ctx),
    "full_1d": lambda length, fill_value, dtype, ctx: torch.full(
        [length], fill_value, dtype=dtype, device=ctx
    ),
    "uniform": lambda shape, dtype, ctx, low, high: torch.empty(
        shape, dtype=dtype, device=ctx
    ).uniform_(low, high),
    "randint": lambda shape, dtype, ctx, low, high: torch.randint(
        low, high, shape, dtype=dtype, device=ctx
    ),
    # Reductions and order
    "max": lambda input, dim: input.max(dim).values,
    "min": lambda input, dim: input.min(dim).values,
    "reduce_sum": torch.sum,
    "reduce_mean": torch.mean,
    "reduce_max": torch.max,
    "reduce_min": torch.min,
    "count_nonzero": lambda input: int(input.count_nonzero()),
    "topk": lambda input, k, dim, descending=True: input.topk(k, dim, descending).values,
    "argtopk": lambda input, k, dim, descending=True: input.topk(k, dim, descending).indices,
    "argsort": lambda input, dim, descending: input.argsort(dim, descending),
    "sort_1d": torch.sort,
    "unique": lambda input, return_inverse=False, return_counts=False: input.unique(
        return_inverse=return_inverse, return_counts=return_counts
    ),
    # Rows and shapes
    "gather_row": lambda data, row_index: data[row_index.long()],
    "scatter_row": lambda data, row_index, value: data.index_copy(0, row_index.long(), value),
    "scatter_row_inplace": lambda data, row_index, value: data.__setitem__(row_index.long(), value),
    "index_add_inplace": lambda data, row_idx, value: data.index_add_(0, row_idx, value),
    "narrow_row": lambda x, start, stop: x[start:stop],
    "slice_axis": lambda data, axis, begin, end: data.narrow(axis, begin, end - begin),
    "take": lambda data, indices, dim: data[(slice(None),) * (dim % data.dim()) + (indices,)],
    "boolean_mask": lambda input, mask: input[torch.as_tensor(mask, dtype=torch.bool)],
    "nonzero_1d": lambda input: input.nonzero().flatten(),
    "rand_shuffle": lambda arr: arr[torch.randperm(len(arr))],
    "repeat": lambda input, repeats, dim: input.repeat_interleave(repeats, dim),
    "split": lambda input, sizes_or_sections, dim: input.split(sizes_or_sections, dim),
    "swapaxes": lambda input, axis1, axis2: input.transpose(axis1, axis2),
    # Element by element
    "equal": lambda x, y: x == y,
    "allclose": lambda x, y, rtol=1e-4, atol=1e-4: torch.allclose(x, y, rtol, atol),
    "floor_div": lambda in1, in2: in1 // in2,
    "logical_and": lambda input1, input2: input1 & input2,
    "clamp": lambda data, min_val, max_val: data.clamp(min_val, max_val),
    "replace_inf_with_zero": lambda x: x.masked_fill(x.isinf(), 0),
    "softmax": lambda input, dim=-1: input.softmax(dim),
}
