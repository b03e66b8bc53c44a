"""The CUDA back end: templates in csrc/cuda, compiled by NVRTC for the call and the card."""

from mpkernels._backends.cuda.argmax import scatter_argmax as scatter_argmax
from mpkernels._backends.cuda.attention import attend as attend
from mpkernels._backends.cuda.attention import attend_backward as attend_backward
from mpkernels._backends.cuda.attention import dropout_scales as dropout_scales
from mpkernels._backends.cuda.kernels import plan as plan
from mpkernels._backends.cuda.kernels import softmax as softmax
from mpkernels._backends.cuda.programs import plan_pass as plan_pass
from mpkernels._backends.cuda.structure import concat_shifted as concat_shifted
from mpkernels._backends.cuda.structure import sort_edges as sort_edges
