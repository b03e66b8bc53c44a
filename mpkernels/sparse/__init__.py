"""Sparse matrices with DGL's API, on the message-passing kernels."""

from mpkernels._pickles import publish as _publish
from mpkernels._sparse.matrix import SparseMatrix as SparseMatrix
from mpkernels.sparse._construct import diag as diag
from mpkernels.sparse._construct import from_coo as from_coo
from mpkernels.sparse._construct import from_csc as from_csc
from mpkernels.sparse._construct import from_csr as from_csr
from mpkernels.sparse._construct import from_torch_sparse as from_torch_sparse
from mpkernels.sparse._construct import identity as identity
from mpkernels.sparse._construct import spmatrix as spmatrix
from mpkernels.sparse._construct import to_torch_sparse_coo as to_torch_sparse_coo
from mpkernels.sparse._construct import to_torch_sparse_csc as to_torch_sparse_csc
from mpkernels.sparse._construct import to_torch_sparse_csr as to_torch_sparse_csr
from mpkernels.sparse._construct import val_like as val_like
from mpkernels.sparse._functions import add as add
from mpkernels.sparse._functions import bsddmm as bsddmm
from mpkernels.sparse._functions import bspmm as bspmm
from mpkernels.sparse._functions import div as div
from mpkernels.sparse._functions import inv as inv
from mpkernels.sparse._functions import matmul as matmul
from mpkernels.sparse._functions import mul as mul
from mpkernels.sparse._functions import neg as neg
from mpkernels.sparse._functions import power as power
from mpkernels.sparse._functions import reduce as reduce
from mpkernels.sparse._functions import sddmm as sddmm
from mpkernels.sparse._functions import smax as smax
from mpkernels.sparse._functions import smean as smean
from mpkernels.sparse._functions import smin as smin
from mpkernels.sparse._functions import softmax as softmax
from mpkernels.sparse._functions import sp_add_v as sp_add_v
from mpkernels.sparse._functions import sp_broadcast_v as sp_broadcast_v
from mpkernels.sparse._functions import sp_div_v as sp_div_v
from mpkernels.sparse._functions import sp_mul_v as sp_mul_v
from mpkernels.sparse._functions import sp_sub_v as sp_sub_v
from mpkernels.sparse._functions import spmm as spmm
from mpkernels.sparse._functions import sprod as sprod
from mpkernels.sparse._functions import spspmm as spspmm
from mpkernels.sparse._functions import sub as sub
from mpkernels.sparse._functions import sum as sum

sp_add = spsp_add = add
sp_sub = sub
sp_mul = spsp_mul = mul
sp_div = spsp_div = div
sp_power = power

_publish(__name__)
