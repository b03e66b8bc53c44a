"""One graph across several processes, each of which holds only its part."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._pickles import publish as _publish
from mpkernels.distributed._part import Part, load_part
from mpkernels.distributed._partition import partition

__all__ = ["Part", "load_part", "partition"]

_publish(__name__)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
