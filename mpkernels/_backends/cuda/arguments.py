"""The kernels' argument structs, field for field. csrc/cuda says what the fields mean.

Fields start as zero, and a nested struct may be given as a tuple. ``__slots__`` makes a misspelt
field an error. The usual calls go by ``packer``, which is several times faster than setting fields.
"""

import struct
from collections.abc import Callable
from ctypes import Structure, c_double, c_float, c_int32, c_int64, c_uint32, c_void_p
from functools import cache
from typing import Any

import torch

MAX_RANK = 6  # Dimensions::kMaxRank


def _of(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def packer(kind: Any, before: str = "") -> Callable[..., bytes]:
    """Packs the fields that ``kind`` adds to its base, in order and without nesting."""
    names = [name for name, _ in kind._fields_]
    fields = kind._fields_[: names.index(before) if before else None]
    return struct.Struct("".join(_format(field) for _, field in fields)).pack


def _format(kind: Any) -> str:
    if issubclass(kind, Structure):
        return "".join(_format(field) for _, field in kind._fields_) + "0P"  # padded as in C
    return kind._type_


class Work(Structure):
    __slots__ = ()
    _fields_ = (
        ("offsets", c_void_p),
        *_of(c_int64, "num_rows num_edges"),
        ("edge_ids", c_void_p),
        *_of(c_int64, "num_cuts edge_bits column_bits depth_bits columns tiles"),
    )


class RowAccessor(Structure):
    _fields_ = _of(c_void_p, "data index") + _of(c_int64, "edge_stride row_stride")


class Offsets(Structure):
    _fields_ = _of(c_uint32, "a b argmax")


class Axis(Structure):
    _fields_ = (("size", c_uint32), ("strides", Offsets))


class Dimensions(Structure):
    _fields_ = (("rank", c_int32), ("axes", Axis * MAX_RANK))


class Layout(Structure):
    _fields_ = _of(c_uint32, "width depth") + _of(Dimensions, "kept summed")


class Call(Work):
    __slots__ = ()
    _fields_ = (
        *_of(RowAccessor, "a b out argmax"),
        *_of(c_void_p, "chunk_values chunk_argmax"),
        ("layout", Layout),
    )


class ScatterCall(Call):
    __slots__ = ()
    _fields_ = (("result", c_void_p), *_of(c_int64, "size precision"))


class ProgramOperand(Structure):
    _fields_ = (("data", c_void_p), ("stride", c_int64))


class ProgramOutput(Structure):
    _fields_ = _of(c_void_p, "data argmax chunk_values chunk_argmax")


@cache
def program_call(computed: torch.dtype, lengths: tuple[int, ...]) -> type[Work]:
    outputs, operands, indices, numbers = lengths

    class ProgramCall(Work):
        __slots__ = ()
        _fields_ = (
            ("items", c_int64),
            ("outputs", ProgramOutput * outputs),
            ("operands", ProgramOperand * operands),
            ("indices", c_void_p * indices),
            ("numbers", (c_double if computed is torch.float64 else c_float) * numbers),
        )

    return ProgramCall


class NodeField(Structure):
    _fields_ = (("data", c_void_p), ("row_bytes", c_uint32))


class EdgeField(Structure):
    _fields_ = (("data", c_void_p), *_of(c_int64, "stride head_stride"))


class DropoutParams(Structure):
    _fields_ = (("seed", c_void_p), ("threshold", c_int64), ("kept_scale", c_double))


class DropoutCall(Structure):
    _fields_ = (("dropout", DropoutParams), ("out", c_void_p), *_of(c_int64, "edges heads"))


class AttentionCall(Work):
    __slots__ = ()
    _fields_ = (
        ("neighbours", c_void_p),
        *_of(c_int64, "heads key_width value_width"),
        *_of(NodeField, "own_keys other_keys other_values out"),
        *_of(EdgeField, "bias weight"),
        *_of(c_void_p, "vector state chunk_keys chunk_values chunk_states"),
        ("dropout", DropoutParams),
        *_of(c_double, "scale slope"),
    )


class GradientCall(AttentionCall):
    __slots__ = ()
    _fields_ = (
        *_of(NodeField, "own_values stats"),
        *_of(c_void_p, "key_gradient value_gradient bias_gradient weight_gradient vector_terms"),
    )
