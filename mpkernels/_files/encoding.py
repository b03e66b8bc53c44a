"""The values that a file is made of: numbers, strings, lists and tensors, all little-endian."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Mapping
from enum import IntEnum
from functools import lru_cache
from io import BufferedIOBase
from struct import Struct, pack, unpack
from typing import Any, TypeVar

import _mpkernels as native
import numpy as np
import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._graphs.storage import Fields
from mpkernels._limits import check_room
from mpkernels._tensors import check_values, has_memory, is_readable

_Value = TypeVar("_Value")


class Magic(IntEnum):
    """The magic number that each kind of record starts with."""

    FILE = 0xDD2E4FF046B4A13F
    GRAPH = 0xDD589FBE35224ABF
    METAGRAPH = 0xDD3C5FFE20046ABF
    RELATION = 0xDD2E60F0F6B4A127
    COO = 0xDD61FFD305DFF127
    CSR = 0xDD6CD31205DFF127
    TENSOR = 0xDD5E40F096B4A13F


WORD = 8
_TENSOR = Struct("<QQQIBBH")  # magic, mark, device, dimensions, and the type's code, bits, lanes
_BOOL = int.from_bytes(b"mpk-bool", "little")
"""Marks the uint8 that was bool. DGL has no bool in files, and ignores this word of the header."""
_CPU = 1
_MAX_DIMENSIONS = 64

# Each type's code in DLPack, and a NumPy type that can hold its bits.
_TYPES = {
    torch.bool: (1, "uint8"),
    torch.int8: (0, "int8"),
    torch.int16: (0, "int16"),
    torch.int32: (0, "int32"),
    torch.int64: (0, "int64"),
    torch.uint8: (1, "uint8"),
    torch.uint16: (1, "uint16"),
    torch.uint32: (1, "uint32"),
    torch.uint64: (1, "uint64"),
    torch.float16: (2, "float16"),
    torch.float32: (2, "float32"),
    torch.float64: (2, "float64"),
    torch.bfloat16: (4, "int16"),
    torch.complex32: (5, "int32"),
    torch.complex64: (5, "complex64"),
    torch.complex128: (5, "complex128"),
    torch.float8_e4m3fn: (10, "uint8"),
    torch.float8_e4m3fnuz: (11, "uint8"),
    torch.float8_e5m2: (12, "uint8"),
    torch.float8_e5m2fnuz: (13, "uint8"),
}


class Reader:
    """Reads values from a range of a file's bytes. Every stored length is checked against it."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file
        self._recent: dict[object, list[tuple[bytes, Any]]] = {}
        self.size = os.fstat(file.fileno()).st_size
        self.position, self.end = 0, self.size

    def enter(self, start: int, end: int) -> None:
        """Goes to ``start``, and reads no further than ``end`` from now on."""
        if not 0 <= start <= end <= self.size:
            raise DGLError(f"a part runs from byte {start} to {end}, but there are {self.size}")
        self.position, self.end = self._file.seek(start), end

    def finish(self) -> None:
        """Raises unless the range has been read to its end."""
        if self.position != self.end:
            raise DGLError(f"a part ends at byte {self.position}, in place of {self.end}")

    def raw(self, size: int) -> bytes:
        if size > self.end - self.position or len(data := self._file.read(size)) < size:
            raise self._too_short(size)
        self.position += size
        return data

    def number(self) -> int:
        return int.from_bytes(self.raw(WORD), "little")

    def numbers(self, count: int) -> tuple[int, ...]:
        return unpack(f"<{count}Q", self.raw(count * WORD))

    def after_magic(self, magic: Magic, count: int = 0) -> tuple[int, ...]:
        """The ``count`` numbers that follow a record's magic number."""
        numbers = self.numbers(1 + count)
        if numbers[0] != magic:
            raise _bad_magic(magic)
        return numbers[1:]

    def string(self) -> str:
        return self.raw(self.number()).decode()

    def many(self, read: Callable[[Reader], _Value]) -> list[_Value]:
        return [read(self) for _ in range(self.number())]

    def array(self, shape: tuple[int, ...], dtype: np.dtype, size: int) -> np.ndarray:
        """The next ``size`` bytes, which are those of an array of that shape and type."""
        if size > self.end - self.position:
            raise self._too_short(size)
        array = np.empty(shape, dtype)
        if size and self._file.readinto(array.data) < size:
            raise self._too_short(size)
        self.position += size
        return array

    def tensor(self) -> Tensor:
        dtype, array = self._typed_array()
        tensor = torch.from_numpy(array)
        if dtype is torch.bool:
            return tensor.bool()  # A view would keep a damaged byte that is neither 0 nor 1.
        return tensor if tensor.dtype is dtype else tensor.view(dtype)

    def ids(self) -> np.ndarray:
        dtype, array = self._typed_array()
        if array.ndim != 1 or dtype not in (torch.int64, torch.int32):
            raise DGLError(f"ids are stored as {dtype} with shape {array.shape}")
        return array

    def _typed_array(self) -> tuple[torch.dtype, np.ndarray]:
        """A tensor's type, and its bits."""
        dtype, numpy_type, sizes = _decode_tensor_header(self.raw(_TENSOR.size))
        numbers = sizes.unpack(self.raw(sizes.size))
        shape, size = numbers[:-1], numbers[-1]
        if math.prod(shape) * numpy_type.itemsize != size:
            raise DGLError(f"a tensor of {dtype} with shape {shape} has {size} bytes")
        return dtype, self.array(shape, numpy_type, size)

    def fields(self) -> Fields:
        fields: Fields = {}
        for _ in range(self.number()):
            if (name := self.string()) in fields:
                raise DGLError(f"there are two tensors called {name!r}")
            fields[name] = self.tensor()
        return fields

    def repeated(self, read: Callable[[Reader], _Value]) -> _Value:
        """``read(self)``, or a recent result if the same bytes come again.

        Most of a small graph's bytes describe its types, and are those of the graph before it.
        """
        start, recent = self.position, self._recent.get(read, [])
        for data, value in recent:
            if len(data) <= self.end - start and self.raw(len(data)) == data:
                return value
            self.enter(start, self.end)
        value = read(self)
        size = self.position - start
        self.enter(start, self.end)
        self._recent[read] = [(self.raw(size), value), *recent[:3]]
        return value

    def _too_short(self, size: int) -> DGLError:
        return DGLError(f"{size} bytes are needed at byte {self.position}, but fewer are left")


@lru_cache
def _decode_tensor_header(header: bytes) -> tuple[torch.dtype, np.dtype, Struct]:
    """A tensor's type, its NumPy type, and the layout of the shape and size that follow."""
    magic, mark, _, dims, code, bits, lanes = _TENSOR.unpack(header)
    if magic != Magic.TENSOR:
        raise _bad_magic(Magic.TENSOR)
    if dims > _MAX_DIMENSIONS:
        raise DGLError(f"a tensor has {dims} dimensions")
    for dtype, (its_code, numpy_type) in _TYPES.items():
        is_marked_right = (mark == _BOOL) == (dtype is torch.bool)
        if is_marked_right and (code, bits, lanes) == (its_code, 8 * dtype.itemsize, 1):
            return dtype, np.dtype(numpy_type), Struct(f"<{dims + 1}Q")
    raise DGLError(f"a tensor has an unknown type: code {code}, {lanes} x {bits} bits")


def _bad_magic(part: Magic) -> DGLError:
    return DGLError(f"the mark of a {part.name.lower()} is missing")


class Writer:
    """Encodes the values that a ``Reader`` reads, and passes their bytes to ``raw``."""

    def __init__(self, raw: Callable[[bytes | memoryview], object]) -> None:
        self.raw = raw

    def numbers(self, *values: int) -> None:
        self.raw(pack(f"<{len(values)}Q", *values))

    def string(self, value: str) -> None:
        self.raw(encoded(value))

    def many(self, write: Callable[[_Value], None], values: Collection[_Value]) -> None:
        self.numbers(len(values))
        for value in values:
            write(value)

    def tensor(self, value: Tensor) -> None:
        self.raw(tensor_start(value.dtype, value.shape))
        self._values(_readable(value))

    def ids(self, ids: Tensor, idtype: torch.dtype) -> None:
        """``ids`` are an adjacency's, so they are contiguous."""
        self.raw(tensor_start(idtype, ids.shape))
        if ids.is_cpu and ids.dtype is torch.int32 and idtype is torch.int64:
            self.raw(native.widened_bytes(ids, ids.numel()))
        else:
            self._values(ids.to("cpu", idtype))

    def fields(self, fields: Mapping[str, Tensor]) -> None:
        self.numbers(len(fields))
        for name, value in fields.items():
            if not (is_readable(value) and value.is_cpu) or value.is_conj():
                check_values(value, f"{name!r} cannot be stored: it")
                value = _readable(value)
            self.raw(_field_start(name, value.dtype, value.shape))
            self._values(value)

    def _values(self, value: Tensor) -> None:
        """Read in place. NumPy's view would cost more than the rest of saving a small tensor."""
        if size := value.nbytes:
            self.raw(native.memory_of(value, size))


def _readable(value: Tensor) -> Tensor:
    if not value.is_contiguous():
        check_room(value.nbytes, "a dense copy of a tensor")
    value = value.detach().cpu().resolve_conj().resolve_neg().contiguous()
    return value if has_memory(value) else value.clone()  # torch's lazy zeros


@lru_cache(maxsize=4096)
def encoded(*values: int | str) -> bytes:
    """Numbers and strings. Cached, since small graphs repeat each other's."""
    return b"".join(
        pack("<Q", len(data := value.encode())) + data
        if isinstance(value, str)
        else pack("<Q", value)
        for value in values
    )


@lru_cache(maxsize=4096)
def tensor_start(dtype: torch.dtype, shape: tuple[int, ...]) -> bytes:
    mark, code = _BOOL if dtype is torch.bool else 0, _TYPES[dtype][0]
    header = _TENSOR.pack(Magic.TENSOR, mark, _CPU, len(shape), code, 8 * dtype.itemsize, 1)
    return header + pack(f"<{len(shape) + 1}Q", *shape, math.prod(shape) * dtype.itemsize)


@lru_cache(maxsize=4096)
def _field_start(name: object, dtype: torch.dtype, shape: tuple[int, ...]) -> bytes:
    if not isinstance(name, str):
        raise DGLError(f"{name!r} cannot be stored, since its name is not a string")
    if dtype not in _TYPES:
        raise DGLError(f"{name!r} cannot be stored, since the format has no {dtype}")
    return encoded(name) + tensor_start(dtype, shape)
