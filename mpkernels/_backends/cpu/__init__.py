"""The CPU back end: hands addresses and strides to the native kernels."""

from mpkernels._backends.cpu.attention import attend, attend_backward, dropout_scales
from mpkernels._backends.cpu.kernels import aggregate, edgewise, route, softmax
from mpkernels._backends.cpu.runtime import instruction_sets, use
from mpkernels._backends.cpu.structure import concat_shifted, sort_edges

__all__ = [
    "aggregate",
    "attend",
    "attend_backward",
    "concat_shifted",
    "dropout_scales",
    "edgewise",
    "instruction_sets",
    "route",
    "softmax",
    "sort_edges",
    "use",
]
