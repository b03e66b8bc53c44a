"""Initialisers: what a field holds for nodes or edges that were given no value."""

from mpkernels._graphs.storage import zero_initializer as zero_initializer
from mpkernels._pickles import allow_old_name as _allow_old_name
from mpkernels._pickles import publish as _publish

_allow_old_name(zero_initializer, __name__)  # A graph may hold it, and loads with weights_only.
_publish(__name__)
