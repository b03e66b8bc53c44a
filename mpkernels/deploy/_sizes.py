"""Two ways in which the tracer would lose track of a size: ``len``, and a test for 0."""

import builtins
import operator
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from traceback import FrameSummary, walk_stack
from typing import Any

from torch import SymInt, Tensor

from mpkernels._errors import DGLWarning
from mpkernels._passing.udf import EdgeBatch, NodeBatch
from mpkernels.deploy._refusals import is_users

_len = builtins.len

# The methods of a size that can set 0 apart, with the comparison that each makes.
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    **{f"__{op}__": getattr(operator, op) for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    "__sym_max__": operator.lt,
}
# The frames between such a method and the model's `if n` or `max(n, 1)`.
_RELAYS = "__bool__", "sym_max", "_tensor_min_max", "handle_torch_function", "__torch_function__"


@contextmanager
def symbolic_sizes() -> Iterator[None]:
    """Python turns what ``__len__`` returns into an int, so only another ``len`` keeps a symbol.

    ``torch.export`` replaces ``max`` and ``min`` likewise. For real tensors nothing changes.
    """
    replacements: list[tuple[Any, str, Any]] = [(builtins, "len", _symbolic_len)]
    replacements += [(SymInt, name, _watched(name)) for name in _COMPARISONS]
    with ExitStack() as undo:
        for owner, name, replacement in replacements:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield


def _symbolic_len(x: Any, /) -> Any:
    return x.__len__() if isinstance(x, (Tensor, EdgeBatch, NodeBatch)) else _len(x)


def _watched(name: str) -> Callable[[SymInt, Any], Any]:
    """The tracer assumes that a size is positive, and records nothing where it relies on that."""
    method, outcome = getattr(SymInt, name), _COMPARISONS[name]

    def watched(size: SymInt, other: Any) -> Any:
        if isinstance(other, int) and outcome(0, other) != outcome(1, other) == outcome(2, other):
            stack = walk_stack(sys._getframe(1))
            code, line = next((f.f_code, n) for f, n in stack if f.f_code.co_name not in _RELAYS)
            if is_users(frame := FrameSummary(code.co_filename, line, "", lookup_line=False)):
                message = f"`{frame.line}` tests for a size of 0, which the program will not do"
                warnings.warn_explicit(message, DGLWarning, frame.filename, line)
        return method(size, other)

    return watched
