"""The CPU back end: hands tensors and strides to the native kernels."""

from mpkernels._backends.cpu.attention import attend as attend
from mpkernels._backends.cpu.attention import attend_backward as attend_backward
from mpkernels._backends.cpu.attention import dropout_scales as dropout_scales
from mpkernels._backends.cpu.kernels import plan as plan
from mpkernels._backends.cpu.kernels import scatter_argmax as scatter_argmax
from mpkernels._backends.cpu.kernels import softmax as softmax
from mpkernels._backends.cpu.programs import plan_pass as plan_pass
from mpkernels._backends.cpu.runtime import instruction_sets as instruction_sets
from mpkernels._backends.cpu.runtime import use as use
from mpkernels._backends.cpu.structure import concat_shifted as concat_shifted
from mpkernels._backends.cpu.structure import sort_edges as sort_edges
