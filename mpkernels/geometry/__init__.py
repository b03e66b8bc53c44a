"""Coarsening point clouds and graphs."""

from mpkernels._pickles import publish as _publish
from mpkernels.geometry._coarsening import farthest_point_sampler as farthest_point_sampler
from mpkernels.geometry._coarsening import neighbor_matching as neighbor_matching

_publish(__name__)
