"""Coarsening point clouds and graphs."""

from mpkernels._pickles import publish as _publish
from mpkernels._torch import hide_from_dynamo as _hide_from_dynamo
from mpkernels.geometry._coarsening import farthest_point_sampler as farthest_point_sampler
from mpkernels.geometry._coarsening import neighbor_matching as neighbor_matching

_publish(__name__)
# This module is imported on first use, after the other work on structure has been marked.
_hide_from_dynamo(farthest_point_sampler)
_hide_from_dynamo(neighbor_matching)
