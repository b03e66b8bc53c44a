"""Initialisers: what a field holds for nodes or edges that were given no value."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._graphs.storage import zero_initializer
from mpkernels._pickles import allow_old_name as _allow_old_name
from mpkernels._pickles import publish as _publish

__all__ = ["zero_initializer"]

_allow_old_name(zero_initializer, __name__)  # A graph may hold it, and loads with weights_only.
_publish(__name__)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
