"""The CUDA back end: templates in csrc/cuda, compiled by NVRTC for the call and the card."""

from mpkernels._backends.cuda.attention import attend, attend_backward, dropout_scales
from mpkernels._backends.cuda.kernels import plan, scatter_argmax, softmax
from mpkernels._backends.cuda.structure import concat_shifted, sort_edges

__all__ = [
    "attend",
    "attend_backward",
    "concat_shifted",
    "dropout_scales",
    "plan",
    "scatter_argmax",
    "softmax",
    "sort_edges",
]
