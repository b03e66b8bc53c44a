"""Functions from a graph to a new graph."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._graphs.transforms import add_self_loop, remove_self_loop, reverse, to_bidirected

__all__ = ["add_self_loop", "remove_self_loop", "reverse", "to_bidirected"]

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
