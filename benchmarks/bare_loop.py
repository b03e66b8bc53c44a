"""Compiles and calls bare_loop.cpp."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

_OVERRUN = 64  # as far as the loop prefetches past the last edge

Found = Literal["by_row", "by_node", "by_index", "by_position"]


class Rows(NamedTuple):
    """How a walk finds one side's rows."""

    found: Found
    index: Tensor | None = None

    @staticmethod
    def at(ids: Tensor, found: Found = "by_index") -> "Rows":
        return Rows(found, torch.nn.functional.pad(ids.int(), (0, _OVERRUN)))


class Stream(NamedTuple):
    rows: Rows
    row_bytes: int
    written: bool


class BareLoop:
    """One walk, that reads or writes a row of each stream for each of its edges or rows."""

    def __init__(self, offsets: Tensor, streams: Sequence[Stream]) -> None:
        self._offsets, self._streams = offsets, streams
        entries = (f"{{{s.rows.found}, {s.row_bytes}, {s.written:d}}}" for s in streams)
        self._library = _compile(", ".join(entries))
        self.ways = range(self._library.num_ways())

    def run(self, way: int, tensors: Sequence[Tensor]) -> None:
        """Takes a contiguous tensor for each stream."""
        fields = [self._offsets.data_ptr(), len(self._offsets) - 1]
        fields += [tensor.data_ptr() for tensor in tensors]
        fields += [0 if s.rows.index is None else s.rows.index.data_ptr() for s in self._streams]
        self._library.run((ctypes.c_int64 * len(fields))(*fields), way, torch.get_num_threads())


@cache
def _compile(streams: str) -> ctypes.CDLL:
    flags = ["-std=c++20", "-O2", "-march=native", "-fopenmp", "-shared", "-fPIC", "-Wall"]
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".cpp"), Path(folder, "loop.so")
        compiler = os.environ.get("CXX", "c++")
        command = [compiler, *flags, f"-DSTREAMS={streams}", source, "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(str(library))
