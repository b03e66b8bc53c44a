"""The CPU back end: hands addresses and strides to the native kernels."""

from mpkernels._backends.cpu.attention import attend, attend_backward, dropout_scales
from mpkernels._backends.cpu.kernels import plan, scatter_argmax, softmax
from mpkernels._backends.cpu.runtime import instruction_sets, use
from mpkernels._backends.cpu.structure import concat_shifted, sort_edges

__all__ = [
    "attend",
    "attend_backward",
    "concat_shifted",
    "dropout_scales",
    "instruction_sets",
    "plan",
    "scatter_argmax",
    "softmax",
    "sort_edges",
    "use",
]
