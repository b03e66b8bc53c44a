"""Initialisers: what a field holds for nodes or edges that were given no value."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._graphs.storage import zero_initializer

__all__ = ["zero_initializer"]

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
