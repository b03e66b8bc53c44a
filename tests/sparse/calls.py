"""Calls that mean the same to ``dgl.sparse`` and to ours.

Run as a program, it saves what real DGL gives. So it imports nothing of this package.
"""

import re
import sys
import types

import numpy as np
import torch

ROWS, COLUMNS, NNZ, HEADS = 7, 9, 20, 3

SAME_ORDER = """
    A; V; D; A.T; D.T; A.t(); A.transpose(); twice.coalesce(); twice.has_duplicate()
    A.has_duplicate(); repr(A.float()); repr(V.float()); A.nnz; A.shape; A.dtype; A.coo()
    A.row; A.col; A.indices(); A.csr(); A.csc(); A.T.csr(); D.csr(); D.csc(); twice.csr()
    A.to_dense(); V.to_dense(); D.to_dense(); A.int(); A.long(); A.float().double(); A.cpu()
    A.to(dtype=torch.float32); sp.spmatrix(A.indices()); sp.from_coo(A.row.int(), A.col.int())
    sp.from_csr(*A.csr()[:2]); sp.from_csr(*A.csr()[:2], V.val, A.shape).csr()
    sp.from_csc(*A.csc()[:2]); sp.from_csc(*A.csc()[:2], V.val, A.shape).csc()
    sp.from_csr(*A.csr()[:2]).T.csc(); sp.val_like(A, V.val); sp.val_like(D, D.val + 1)
    sp.diag(V.val); sp.identity((3, 4)); sp.identity((4, 3), 2, torch.int32, "cpu")
    sp.to_torch_sparse_coo(V); sp.to_torch_sparse_csr(A.coalesce())
    sp.to_torch_sparse_csc(A.coalesce()); sp.from_torch_sparse(sp.to_torch_sparse_coo(A.int()))
    sp.from_torch_sparse(A.to_dense().detach().to_sparse_csr())
    sp.from_torch_sparse(A.to_dense().detach().to_sparse_csc())
    A @ x[:, 0, 0]; A @ x[:, :, 0]; V @ x; twice @ x[:, :, 0]; D @ x[:, :, 0]; A.T @ y[:, :, 0]
    sp.spmm(A, x[:, :, 0]); sp.bspmm(V, x); sp.matmul(A, x[:, :, 0]); sp.matmul(y[0].T, x[0])
    sp.sddmm(A, y[:, 0, 0], x[:, 0, 0]); sp.sddmm(A, y[:, :, 0], x[:, :, 0].T)
    sp.bsddmm(A, y, x.transpose(0, 1)); sp.bsddmm(V, y, x.transpose(0, 1))
    A.softmax(); V.softmax(0); sp.softmax(twice, 1); -V; A.neg(); sp.neg(D); S.inv(); sp.inv(S)
    [f(M, d) for f in (sp.sum, sp.smax, sp.smin, sp.smean, sp.sprod) for M in (A, V) for d in DIMS]
    [A.sum(0), A.smax(1), A.smin(), A.smean(1), A.sprod(0), A.reduce(1), sp.reduce(V, 0, "smin")]
    [f(V, x[:, 0, 0]) for f in (sp.sp_add_v, sp.sp_sub_v, sp.sp_mul_v, sp.sp_div_v)]
    sp.sp_broadcast_v(A, y[:, :1, 0], "truediv"); sp.sp_broadcast_v(A, x[:, :1, 0].T, "sub")
    A + B; A - B; V + V; A + D; D + D; D - D; twice + A; sp.add(A, B); sp.sub(A, B)
    A * 2; 2 * V; A * x[0, 0, 0]; x[0, 0, 0] * A; A / 3; A**2; D**-0.5; D * D; D / D; A / A
    A / A.coalesce(); sp.mul(2, A); sp.div(A, 2); sp.power(V, 3); S @ A; A.T @ S; D.T @ D; S @ D
    A.index_select(0, ids); V.index_select(1, ids); A.range_select(0, slice(2, 5))
    V.range_select(1, slice(None, 4))
    g.adj(); g.adjacency_matrix(); g.int().adj(); h.adj("likes"); h.adj("likes", "w")
    [g.inc(kind) for kind in ("in", "out", "both")]; h.incidence_matrix("out", etype="likes")
    h.inc("in", torch.device("cpu"), "likes"); A.compact(0); A.compact(1); A.compact(1, ids[:2])
"""
ANY_ORDER = """
    A * B; A * A; A * D; sp.mul(V, V); A @ B.T; sp.spspmm(A.T, B); sp.matmul(A, A.T)
    A.sample(0, 100, ids); V.sample(1, 100, ids)
"""
WITHOUT_GRADIENTS = r"coalesce|torch_sparse|sample|A [+-]|V \+|\+ A|sp\.(add|sub)"  # in DGL


def split(calls):
    return [call.strip() for line in calls.strip().splitlines() for call in line.split(";")]


CALLS = split(SAME_ORDER) + split(ANY_ORDER)


def operands(lib, sp):
    """From NumPy's generator, since torch's numbers may change between its releases."""
    random, shape = np.random.RandomState(0), (ROWS, COLUMNS)

    def values(*size):
        return torch.tensor(random.rand(*size) + 0.5, requires_grad=True)

    def indices():  # unsorted, and with an empty first row and column
        places = torch.tensor(random.permutation((ROWS - 1) * (COLUMNS - 1))[:NNZ])
        return torch.stack([places // (COLUMNS - 1), places % (COLUMNS - 1)]) + 1

    first = indices()
    h = lib.heterograph({("a", "likes", "b"): tuple(first), ("b", "knows", "b"): ([0], [1])})
    h.edges["likes"].data["w"] = values(NNZ)
    return {
        "A": sp.spmatrix(first, values(NNZ), shape),
        "B": sp.spmatrix(indices(), values(NNZ), shape),
        "V": sp.spmatrix(first, values(NNZ, HEADS), shape),
        "twice": sp.spmatrix(first.repeat(1, 2), values(2 * NNZ), shape),
        "D": sp.diag(values(ROWS), shape),
        "S": sp.diag(values(ROWS)),
        "x": values(COLUMNS, 4, HEADS),
        "y": values(ROWS, 4, HEADS),
        "g": lib.graph(tuple(first)),
        "h": h,
        "ids": torch.tensor([5, 0, 2, 5]),
        "DIMS": (None, 0, 1),
    }


def plain(value, sp, any_order=False):
    """A flat list of tensors and of text."""
    if isinstance(value, sp.SparseMatrix):
        order = (value.row * value.shape[1] + value.col).argsort() if any_order else slice(None)
        value = value.indices()[:, order], value.val[order], value.shape, value.is_diag()
    elif isinstance(value, torch.Tensor) and value.is_sparse:
        value = value._indices(), value._values(), tuple(value.shape)
    elif isinstance(value, torch.Tensor) and value.layout != torch.strided:
        value = value.layout, value.detach().to_dense()
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in plain(item, sp)]
    return [value if isinstance(value, torch.Tensor) else str(value).split(", grad_fn")[0]]


def outcome(call, lib, sp, wrap=lambda function: function):
    """The result, and the gradients of its squares."""
    names = operands(lib, sp)
    function = eval(f"lambda {', '.join(names)}: {call}", {"sp": sp, "torch": torch})
    leaves = plain(wrap(function)(**names), sp, call in split(ANY_ORDER))
    tracked = [x for x in leaves if isinstance(x, torch.Tensor) and x.requires_grad]
    if tracked and not re.search(WITHOUT_GRADIENTS, call):
        inputs = [getattr(names[name], "val", names[name]) for name in "ABVDSxy"]
        loss = sum(x.square().sum() for x in tracked)
        leaves += torch.autograd.grad(loss, inputs, materialize_grads=True)
    return [x.detach() if isinstance(x, torch.Tensor) else x for x in leaves]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        if isinstance(theirs, str):
            assert ours == theirs
        else:
            torch.testing.assert_close(ours, theirs)


if __name__ == "__main__":
    sys.modules["dgl.graphbolt"] = types.ModuleType("dgl.graphbolt")
    import dgl.sparse

    torch.save({call: outcome(call, dgl, dgl.sparse) for call in CALLS}, sys.argv[1])
