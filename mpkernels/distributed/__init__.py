"""One graph across several processes, each of which holds only its part."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels.distributed._part import Part, load_part
from mpkernels.distributed._partition import partition

__all__ = ["Part", "load_part", "partition"]

if not _TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
