"""Message passing as functions of tensors, with no fields stored on the graph."""

from mpkernels._pickles import publish as _publish
from mpkernels.ops._attention import dot_attention as dot_attention
from mpkernels.ops._attention import gat_attention as gat_attention
from mpkernels.ops._attention import gatv2_attention as gatv2_attention
from mpkernels.ops._concat_csr import concat_csr as concat_csr
from mpkernels.ops._general import gsddmm as gsddmm
from mpkernels.ops._general import gspmm as gspmm
from mpkernels.ops._matmul import gather_mm as gather_mm
from mpkernels.ops._matmul import segment_mm as segment_mm
from mpkernels.ops._named import *  # noqa: F403
from mpkernels.ops._sampled import sampled_op as sampled_op
from mpkernels.ops._segments import segment_reduce as segment_reduce
from mpkernels.ops._segments import segment_softmax as segment_softmax
from mpkernels.ops._softmax import edge_softmax as edge_softmax

_publish(__name__)
