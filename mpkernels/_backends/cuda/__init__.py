"""The CUDA back end: templates in csrc/cuda, compiled by NVRTC for the call and the card."""

from mpkernels._backends.cuda.kernels import aggregate, edgewise, route, softmax
from mpkernels._backends.cuda.structure import concat_shifted, sort_edges

__all__ = ["aggregate", "concat_shifted", "edgewise", "route", "softmax", "sort_edges"]
