"""The CUDA back end: templates in csrc/cuda, compiled by NVRTC for the call and the card."""

from mpkernels._backends.cuda.attention import attend, attend_backward, dropout_scales
from mpkernels._backends.cuda.kernels import aggregate, edgewise, route, softmax
from mpkernels._backends.cuda.structure import concat_shifted, sort_edges

__all__ = [
    "aggregate",
    "attend",
    "attend_backward",
    "concat_shifted",
    "dropout_scales",
    "edgewise",
    "route",
    "softmax",
    "sort_edges",
]
