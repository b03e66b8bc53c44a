"""Small tools of DGL's for the code of a data set: files of tensors, tables and warnings."""

import csv
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from mpkernels._errors import DGLError, shown
from mpkernels._files.api import file_errors, format_errors
from mpkernels._files.atomic import Filename, replacing
from mpkernels._files.encoding import Reader, Writer
from mpkernels.data._csv_cells import numbers_or_text
from mpkernels.data._text import open_text

_MAGIC = 0xDD5A9FBE3FA2443F


def save_tensors(filename: Filename, tensor_dict: Mapping[str, Tensor]) -> bool:
    """Writes named tensors in DGL's format. A failure leaves an old file as it was."""
    if not isinstance(tensor_dict, Mapping):
        raise DGLError(f"tensor_dict must be a dictionary, but got {shown(tensor_dict)}")
    with file_errors("save", filename), replacing(filename) as file:
        writer = Writer(file.write)
        writer.numbers(_MAGIC, len(tensor_dict))
        writer.fields(tensor_dict)
    return True


def load_tensors(filename: Filename, return_dgl_ndarray: bool = False) -> dict[str, Tensor]:
    """The tensors of a file that `save_tensors` or DGL wrote. There are no DGL arrays to return."""
    if return_dgl_ndarray:
        raise DGLError("return_dgl_ndarray is not offered by mpkernels: use the tensors")
    with file_errors("load", filename), open(filename, "rb") as file, format_errors():
        reader = Reader(file)
        if reader.numbers(2)[0] != _MAGIC:
            raise DGLError("it does not start as a file of tensors does")
        tensors = reader.fields()
        reader.finish()
    return tensors


def loadtxt(path: Filename, delimiter: str, dtype: Any = None) -> np.ndarray:
    """A text file with no header as a matrix: of `dtype`, or else of ints, floats or objects."""
    with file_errors("load", path):
        reader = csv.reader(open_text(Path(path)), delimiter=delimiter, skipinitialspace=True)
        rows: list[list[str]] = []
        for row in ([cell.strip() for cell in row] for row in reader):
            if any(row):
                rows.append(row)
                if len(row) != len(rows[0]):
                    raise DGLError(
                        f"line {reader.line_num} has {len(row)} values, not {len(rows[0])}"
                    )
        matrix = np.column_stack([numbers_or_text(cells) for cells in zip(*rows, strict=True)])
        return matrix if dtype is None else matrix.astype(dtype)


def deprecate_property(old: str, new: str) -> None:
    """Warns that `old` has given way to `new`."""
    warnings.warn(f"{old} is deprecated: use {new}", stacklevel=2)
