"""Message passing as functions of tensors, with no fields stored on the graph."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels.ops._concat_csr import concat_csr as concat_csr
from mpkernels.ops._general import gsddmm as gsddmm
from mpkernels.ops._general import gspmm as gspmm
from mpkernels.ops._named import *  # noqa: F403
from mpkernels.ops._sampled import sampled_op as sampled_op
from mpkernels.ops._segments import segment_reduce as segment_reduce
from mpkernels.ops._segments import segment_softmax as segment_softmax
from mpkernels.ops._softmax import edge_softmax as edge_softmax

if not _TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
