"""One graph across several processes, each of which holds only its part."""

from mpkernels._pickles import publish as _publish
from mpkernels.distributed._part import Part as Part
from mpkernels.distributed._part import load_part as load_part
from mpkernels.distributed._partition import partition as partition

_publish(__name__)
