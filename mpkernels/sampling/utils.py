"""Parts for samplers of your own."""

from mpkernels._pickles import publish as _publish
from mpkernels.sampling._excluder import EidExcluder as EidExcluder

_publish(__name__)
