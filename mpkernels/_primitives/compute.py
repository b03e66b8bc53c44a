"""From operands as users give them to a contraction: checks, broadcasting and types."""

import math
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends.contraction import (
    FLOAT_TYPES,
    KERNEL_TYPES,
    Contraction,
    Side,
    Slot,
)
from mpkernels._deferring import fused_call
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._primitives.contract import contract
from mpkernels._primitives.plans import contraction, plan_for, signature
from mpkernels._tensors import check_dense
from mpkernels._tracing import is_eager
from mpkernels.function import _OPERATORS

Operand = tuple[Side, Tensor, str]
"""Where a tensor lives, the tensor, and its name in error messages."""

BINARY_OPS = (*(op for op in _OPERATORS if op != "copy"), "dot")
SIDES: tuple[Side, ...] = ("u", "v", "e")
REDUCERS = ("sum", "mean", "max", "min")
_ROWS = {"u": "source nodes", "v": "destination nodes", "e": "edges"}
_NARROW_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16)
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def adjacency_of(graph: Any) -> Adjacency:
    try:
        return graph._adjacency
    except AttributeError:
        raise DGLError(f"Expected an mpkernels graph, but got {type(graph)}") from None


def check_field(tensor: Tensor, name: str) -> None:
    check_dense(tensor, repr(name))
    if not tensor.dim():
        raise DGLError(f"{name!r} must have a dimension for its rows, but is a single number")


def converted(tensor: Tensor, dtype: torch.dtype, name: str) -> Tensor:
    if tensor.dtype is dtype:
        return tensor
    check_room(tensor.numel() * dtype.itemsize, f"{name!r} as {dtype}", tensor.device)
    return tensor.to(dtype)


def check_operand(adjacency: Adjacency, side: Side, tensor: Tensor, name: str) -> None:
    check_field(tensor, name)
    if tensor.shape[0] != adjacency.count(side):
        raise DGLError(
            f"{name!r} has {tensor.shape[0]} rows, but there are "
            f"{adjacency.count(side)} {_ROWS[side]}"
        )
    if tensor.device != adjacency.device:
        raise DGLError(f"{name!r} is on {tensor.device}, but the edges are on {adjacency.device}")


def compute(
    adjacency: Adjacency,
    op: str,
    reducer: str | None,
    first: Operand,
    second: Operand | None = None,
) -> Tensor:
    """Each edge's message ``op(first, second)``, or their reduction at each destination."""
    if call := fused_call():
        return call.contraction(adjacency, op, reducer, *filter(None, (first, second)))
    lhs_side, lhs, lhs_name = first
    rhs_side, rhs, rhs_name = second or first
    if is_eager() and adjacency.num_edges and (left := signature(adjacency, lhs_side, lhs)):
        right = signature(adjacency, rhs_side, rhs) if second else left
        plan = right and plan_for(
            adjacency.device, op, reducer, left, right, torch.is_grad_enabled()
        )
        if plan:
            return plan(adjacency, lhs, rhs)

    operands = (first, second) if second else (first,)
    for operand in operands:
        check_operand(adjacency, *operand)
    rows = Slot(lhs_side, tuple(lhs.shape[1:])), Slot(rhs_side, tuple(rhs.shape[1:]))
    spec = contraction(op, reducer, *rows)
    if spec is None:
        raise DGLError(
            f"{lhs_name!r} of shape {tuple(lhs.shape)} and {rhs_name!r} of shape "
            f"{tuple(rhs.shape)} do not broadcast after their first dimension"
        )
    if lhs.dtype is rhs.dtype and lhs.dtype in FLOAT_TYPES:
        return contract(spec, adjacency, lhs, rhs)
    if op == "copy" and lhs.dtype not in KERNEL_TYPES:
        return _copy_other_type(adjacency, reducer, first)

    dtype = _autocast_type(spec, lhs, rhs) or _common_type(op, operands)
    lhs, rhs = converted(lhs, dtype, lhs_name), converted(rhs, dtype, rhs_name)
    out = contract(spec, adjacency, lhs, rhs)
    return out.to(_float_type(dtype)) if reducer == "mean" else out


def _float_type(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def _autocast_type(spec: Contraction, lhs: Tensor, rhs: Tensor) -> torch.dtype | None:
    """The type of an operand that autocast made narrow, if promoting it would copy the messages."""
    device, width = lhs.device.type, math.prod(spec.terms)
    if not (torch.is_autocast_enabled(device) and width > 1):
        return None
    pairs = (spec.lhs, lhs), (spec.rhs, rhs)
    large = [x.dtype for slot, x in pairs if slot.side == "e" and math.prod(slot.shape) == width]
    narrow = torch.get_autocast_dtype(device)
    return (
        narrow if large == [narrow] and {lhs.dtype, rhs.dtype} == {narrow, torch.float32} else None
    )


def _common_type(op: str, operands: tuple[Operand, ...]) -> torch.dtype:
    dtypes = [tensor.dtype for _, tensor, _ in operands]
    if all(dtype in KERNEL_TYPES or dtype in _NARROW_INTEGERS for dtype in dtypes):
        dtype = torch.promote_types(dtypes[0], dtypes[-1])
        if op == "div":
            return _float_type(dtype)
        if dtype in KERNEL_TYPES:
            return dtype
    found = " and ".join(f"{name!r} is {tensor.dtype}" for _, tensor, name in operands)
    raise DGLError(f"{op} computes in one of {KERNEL_TYPES}, but {found}")


def _copy_other_type(adjacency: Adjacency, reducer: str | None, operand: Operand) -> Tensor:
    """Copies of a type that no kernel computes in travel as one that holds it exactly."""
    side, tensor, name = operand

    def copy(carrier: Tensor) -> Tensor:
        return compute(adjacency, "copy", reducer, (side, carrier, name))

    if tensor.is_complex() and reducer not in ("max", "min"):
        parts = copy(torch.view_as_real(tensor.resolve_conj()))
        return torch.complex(parts[..., 0], parts[..., 1])
    if tensor.is_floating_point():
        return copy(converted(tensor, torch.float32, name)).to(tensor.dtype)
    if reducer is None and tensor.dtype in _SIGNED:  # Older torch cannot index these.
        return copy(tensor.view(_SIGNED[tensor.dtype])).view(tensor.dtype)
    if reducer is None:  # No arithmetic and no gradient: bytes move as they are.
        nbytes = adjacency.num_edges * math.prod(tensor.shape[1:]) * tensor.itemsize
        check_room(nbytes, "the result", tensor.device)
        if side == "e":
            return tensor.clone()
        return tensor[adjacency.src if side == "u" else adjacency.dst]
    if tensor.dtype in _NARROW_INTEGERS:
        if reducer in ("sum", "mean"):
            return copy(converted(tensor, torch.int64, name))
        return copy(converted(tensor, torch.int32, name)).to(tensor.dtype)
    raise DGLError(f"{name!r} is {tensor.dtype}, which has no {reducer}")
