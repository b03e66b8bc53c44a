"""Finds what would tie a program to its example, and says where the model does it."""

from collections.abc import Mapping
from pathlib import Path
from traceback import FrameSummary, extract_tb
from typing import Any

import torch
from torch import Tensor

import mpkernels
from mpkernels import _torch
from mpkernels._errors import DGLError

_OURS, _TORCH = (Path(package.__path__[0]) for package in (mpkernels, torch))
_CHANGES = "it makes or changes a graph's structure. Do that before calling the model"
_CAUSES = {
    "_passing/buckets.py": "a reduce function in Python runs once for each in-degree that the "
    "graph has. Use a builtin reducer",
    **dict.fromkeys(["_conversion", "_structure", "sampling", "transforms"], _CHANGES),
}
"""By the file or folder of ours that tracing stopped in."""


def explained(error: Exception) -> DGLError:
    """What the tracing of a model raised, as the fault of the model's innermost line."""
    frames = [f for f in extract_tb(error.__traceback__) if not _is_in(f, _TORCH)]
    own = [f for f in frames if _is_in(f, _OURS / "nn") or not _is_in(f, _OURS)] or frames
    causes = [why for f in frames for path, why in _CAUSES.items() if _is_in(f, _OURS / path)]
    if type(error).__name__ in ("GuardOnDataDependentSymNode", "DataDependentOutputException"):
        causes.append("what it does next depends on the values in a tensor")
    return _refusal(own[-1], causes[0] if causes else error)


def free_sizes(inputs: Mapping[str, Tensor], structure: set[str]) -> None:
    """Refuses a trace that holds only for some graphs. ONNX would not even check for which.

    Of the conditions that the tracer has gathered, only those that the result needs are kept.
    """
    counts = {name: x.shape[-1] for name, x in inputs.items() if name in structure}
    fixed = {name: n for name, x in counts.items() if type(n := _torch.expression_of(x)) is int}

    def keeps(condition: Any, symbols: set[Any], frame: FrameSummary) -> bool:
        number: Any = getattr(condition, "rhs", None)
        for name, size in fixed.items():
            if size == number:
                raise _refusal(frame, f"it fixes the size of {name} at {size}")
        if condition.is_Equality:
            if is_users(frame) and number.is_number:  # The tracer leaves a size of 1 symbolic.
                for name, size in counts.items():
                    if _torch.expression_of(size) in symbols:
                        raise _refusal(frame, f"it fixes the size of {name} at {number}")
            return True
        if _is_in(frame, _TORCH):  # It asks whether a size is under 2 to work out strides.
            return number not in (1, 2)
        if _is_in(frame, _OURS):  # Our own branches choose between ways to one result.
            return False
        for name, x in inputs.items():
            if symbols.intersection(map(_torch.expression_of, x.shape)):
                raise _refusal(frame, f"it branches on the size of {name}")
        return True

    _torch.filter_guards(next(iter(counts.values())), keeps)
    if fixed:
        raise DGLError(f"the model is not portable: it fixes these inputs' sizes: {fixed}")


def is_users(frame: FrameSummary) -> bool:
    return not _is_in(frame, _OURS) and not _is_in(frame, _TORCH)


def _refusal(frame: FrameSummary, cause: object) -> DGLError:
    if _is_in(frame, _TORCH):
        return DGLError(f"the model is not portable: {cause}")
    return DGLError(f"`{frame.line}` ({frame.filename}:{frame.lineno}) is not portable: {cause}")


def _is_in(frame: FrameSummary, path: Path) -> bool:
    return Path(frame.filename).is_relative_to(path)
