"""Products in which each row picks its own matrix. No matrix is ever copied for a row."""

from typing import Any

from torch import Tensor

from mpkernels._adjacency.ids import checked_ids
from mpkernels._adjacency.segments import Segments, checked_segments
from mpkernels._backends.contraction import FLOAT_TYPES
from mpkernels._errors import DGLError
from mpkernels._limits import check_room
from mpkernels._primitives.compute import check_field
from mpkernels._primitives.matmul import multiply_by_type, multiply_segments
from mpkernels._tracing import is_exported, outside_inference


def segment_mm(a: Tensor, b: Tensor, seglen_a: Tensor) -> Tensor:
    """Splits ``a`` into segments of ``seglen_a[i]`` rows, and multiplies each by its ``b[i]``.

    ``a`` is ``[rows, n]``, ``b`` is ``[segments, n, m]``, and the result ``[rows, m]``.
    """
    _check_factors(a, b)
    if is_exported() and seglen_a.shape == b.shape[:1]:
        return multiply_by_type(a, b, checked_segments(seglen_a, a.shape[0], a.device).dst)
    segments = Segments.checked(seglen_a, len(a), a.device, "seglen_a")
    if segments.count != len(b):
        raise DGLError(f"seglen_a has {segments.count} segments, but 'b' has {len(b)} matrices")
    return multiply_segments(a, b, segments)


def gather_mm(a: Tensor, b: Tensor, *, idx_b: Tensor) -> Tensor:
    """Multiplies each row of ``a`` by the matrix that it picks: ``out[i] = a[i] @ b[idx_b[i]]``.

    ``a`` is ``[rows, n]``, ``b`` is ``[matrices, n, m]``, and the result ``[rows, m]``.
    """
    _check_factors(a, b)
    return multiply_by_type(a, b, checked_types(idx_b, len(b), a, "idx_b"))


def _check_factors(a: Tensor, b: Tensor) -> None:
    for name, factor in (("a", a), ("b", b)):
        check_field(factor, name)
        if factor.is_floating_point() and factor.dtype not in FLOAT_TYPES:
            raise DGLError(f"A product's floats are {FLOAT_TYPES}, but {name!r} is {factor.dtype}")
    if a.dim() != 2 or b.dim() != 3 or a.shape[1] != b.shape[1]:
        raise DGLError(
            "'a' must be [rows, n] and 'b' [matrices, n, m], "
            f"but they have shapes {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if a.device != b.device:
        raise DGLError(f"'a' is on {a.device}, but 'b' is on {b.device}")
    nbytes = a.shape[0] * b.shape[2] * b.itemsize
    check_room(2 * nbytes, "the product", a.device)  # the segments' products, then concatenated


def checked_types(types: Any, count: int, rows: Tensor, name: str) -> Tensor:
    """A checked copy of ``types``, which has an id below ``count`` for each of ``rows``."""
    ids = checked_ids(types, count, name)[0]
    if len(ids) != len(rows):
        raise DGLError(f"{name} needs {len(rows)} entries, but has {len(ids)}")
    with outside_inference():
        return ids.to(rows.device)
