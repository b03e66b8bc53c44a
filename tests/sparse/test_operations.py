"""Values and gradients beside dense torch in float64."""

import math
import operator

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from mpkernels import sparse as sp
from mpkernels._sparse import algebra
from tests import oracle

KINDS = "unsorted", "duplicates", "coalesced", "diagonal", "empty", "no rows"
kinds = pytest.mark.parametrize("kind", KINDS)
widths = pytest.mark.parametrize("width", [(), (3,)], ids=["scalars", "vectors"])


def values(*shape, device="cpu"):
    return (torch.rand(shape, dtype=torch.float64, device=device) + 0.5).requires_grad_()


def matrix(kind, width=(), device="cpu", shape=(5, 6)):
    rows, columns = shape = (0, shape[1]) if kind == "no rows" else shape
    if kind == "diagonal":
        return sp.diag(values(min(shape), *width, device=device), shape)
    places = torch.randperm(max(rows - 1, 0) * columns)[: 0 if kind == "empty" else 11]
    places = {"duplicates": torch.cat([places, places[:4]]), "coalesced": places.sort()[0]}.get(
        kind, places
    ).to(device)
    val = values(len(places), *width, device=device)
    return sp.from_coo(places // max(columns, 1), places % max(columns, 1), val, shape)


def dense(A):
    zeros = torch.zeros(*A.shape, *A.val.shape[1:], dtype=A.dtype, device=A.device)
    return zeros.index_put(A.coo(), A.val, accumulate=True)


def stored(A):
    return dense(sp.val_like(A, torch.ones(A.nnz, device=A.device))) > 0


def assert_alike(found, expected, *inputs):
    """The values, and the gradients too."""
    assert_close(found, expected.to(found.device))
    weights = torch.randn_like(found)
    options = {"materialize_grads": True, "retain_graph": True}
    grads = [torch.autograd.grad(x, inputs, weights.to(x), **options) for x in (found, expected)]
    assert_close(*grads)


def is_coalesced(A):
    return bool(((A.row * A.shape[1] + A.col).diff() > 0).all())


@kinds
@widths
def test_spmm(kind, width, device):
    A = matrix(kind, width, device)
    for M, full in (A, dense(A)), (A.T, dense(A).transpose(0, 1)):
        X = values(M.shape[1], 4, *width, device=device)
        assert_alike(M @ X, torch.einsum("ij...,jk...->ik...", full, X), A.val, X)


@pytest.mark.parametrize("row", [(), (0,), (2, 3)])
def test_scalar_values_multiply_rows_of_any_shape(row):
    A, X = matrix("duplicates"), values(6, *row)
    assert_alike(sp.spmm(A, X), torch.einsum("ij,j...->i...", dense(A), X), A.val, X)


@kinds
@widths
@pytest.mark.parametrize("inner", [(), (4,), (4, 3)], ids=["outer", "plain", "batched"])
def test_sddmm(kind, width, inner, device):
    A = matrix(kind, width, device)
    X1, X2 = (values(count, *inner, device=device) for count in A.shape)
    dots = X1[A.row] * X2[A.col]
    expected = oracle.binary("mul", dots.sum(1) if inner else dots, A.val)
    found = sp.bsddmm(A, X1, X2.transpose(0, 1) if inner else X2)
    assert torch.equal(found.indices(), A.indices())
    assert_alike(found.val, expected, A.val, X1, X2)


@kinds
@widths
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax(kind, width, dim, device):
    A = matrix(kind, width, device)
    expected = oracle.softmax(A.val.cpu(), A.coo()[1 - dim].cpu(), A.shape[1 - dim])
    assert_alike(sp.softmax(A, dim).val, expected, A.val)


@kinds
@widths
@pytest.mark.parametrize("name", ["sum", "smax", "smin", "smean", "sprod"])
def test_reductions(kind, width, name, device):
    A = matrix(kind, width, device)
    reducer = {"sum": "sum", "smax": "amax", "smin": "amin"}.get(name, name[1:])

    def reduced(val):
        return getattr(val, reducer if len(val) else "sum")(0)

    for dim in 0, 1:
        parts = [reduced(A.val[A.coo()[1 - dim] == i]) for i in range(A.shape[1 - dim])]
        assert_alike(getattr(sp, name)(A, dim), torch.stack(parts) if parts else A.val, A.val)
    assert_alike(getattr(A, name)(), A.val.prod(0) if name == "sprod" else reduced(A.val), A.val)


@kinds
@widths
@pytest.mark.parametrize("op", ["add", "sub", "mul", "truediv"])
def test_broadcasts(kind, width, op, device):
    A = matrix(kind, width, device)
    rows, columns = A.shape
    for shape in (columns,), (1, columns), (rows, 1), (1, columns, 3), (rows, 1, 3):
        v = values(*shape, device=device)
        expected = oracle.binary(op[-3:], A.val, v.expand(*A.shape, *shape[2:])[A.coo()])
        assert_alike(getattr(sp, f"sp_{op[-3:]}_v")(A, v).val, expected, A.val, v)


@pytest.mark.parametrize("kind", KINDS[:5])
@pytest.mark.parametrize("other", [*KINDS[:5], "the same"])
@widths
def test_sums_and_products_by_element(kind, other, width, device):
    A = matrix(kind, width, device)
    B = sp.val_like(A, values(A.nnz, *width, device=device))
    B = B if other == "the same" else matrix(other, width, device)
    for op, places in (sp.add, operator.or_), (sp.sub, operator.or_), (sp.mul, operator.and_):
        C = op(A, B)
        assert is_coalesced(C) and C.is_diag() == (A.is_diag() and B.is_diag())
        assert torch.equal(stored(C), places(stored(A), stored(B)))
        assert_alike(dense(C), getattr(torch, op.__name__)(dense(A), dense(B)), A.val, B.val)


@kinds
@widths
def test_quotients_keep_the_order_of_the_dividend(kind, width, device):
    A = matrix(kind, width, device)
    val = values(A.nnz, *width, device=device)
    for B in sp.val_like(A, val), sp.spmatrix(A.indices().flip(1), val, A.shape):
        assert torch.equal((A / B).indices(), A.indices())
        assert_alike(sp.div(A, B).val, A.val / dense(B)[A.coo()], A.val, val)


@pytest.mark.parametrize("x", [2, 0.5, torch.tensor(3.0)])
def test_numbers(x):
    A = matrix("unsorted")
    found = [A * x, x * A, sp.mul(x, A), A / x, A**x, sp.power(A, x), -A, sp.neg(A)]
    expected = [*[A.val * x] * 3, A.val / x, *[A.val**x] * 2, -A.val, -A.val]
    assert_close([M.val for M in found], expected)
    assert_close(sp.inv(sp.diag(A.val)).to_dense(), torch.diag(A.val).inverse())


@kinds
@pytest.mark.parametrize("other", KINDS[:5])
@pytest.mark.parametrize("sizes", [(5, 5, 5), (5, 3, 6), (3, 6, 4), (4, 4, 0)], ids=str)
def test_products_of_two_matrices(kind, other, sizes, device, monkeypatch):
    monkeypatch.setattr(algebra, "_TERMS_AT_ONCE", 8)
    A, B = matrix(kind, (), device, sizes[:2]), matrix(other, (), device, sizes[1:])
    C = sp.spspmm(A, B)
    assert_alike(dense(C), dense(A) @ dense(B), A.val, B.val)
    if "diagonal" not in (kind, other):
        assert is_coalesced(C)
        assert torch.equal(stored(C), dense(A) @ dense(B) > 0)


def test_terms_that_cancel_keep_their_entry():
    A = sp.from_coo([0, 0], [0, 1], torch.tensor([1.0, -1.0]))
    assert (A @ sp.from_coo([0, 1], [0, 0])).val.tolist() == [0]
    assert (A - A).val.tolist() == [0, 0]


@kinds
@widths
def test_other_forms(kind, width, device):
    A = matrix(kind, width, device)
    assert A.has_duplicate() == (kind == "duplicates")
    assert is_coalesced(A.coalesce())
    copies = [A.coalesce(), A.T.t()]
    for make, (indptr, indices, places) in (sp.from_csr, A.csr()), (sp.from_csc, A.csc()):
        copies.append(make(indptr, indices, A.val if places is None else A.val[places], A.shape))
    assert copies[2].csr()[2] is copies[2].T.csc()[2] is copies[3].csc()[2] is None
    for copy in copies:
        assert_alike(copy.to_dense(), dense(A), A.val)


@pytest.mark.filterwarnings("ignore:Sparse CS")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@kinds
@widths
def test_to_torch_and_back(layout, kind, width):
    A = matrix(kind, width)
    x = getattr(sp, f"to_torch_sparse_{layout}")(A)
    assert x.layout == getattr(torch, f"sparse_{layout}")
    with torch.sparse.check_sparse_tensor_invariants():
        assert_close(x.detach().clone().to_dense(), dense(A))
    assert_close(sp.from_torch_sparse(x.detach()).to_dense(), dense(A))
    if layout == "coo" or (A.nnz and not width):  # torch differentiates no others
        assert_alike(sp.from_torch_sparse(x).to_dense(), dense(A), A.val)


@pytest.mark.parametrize("kind", KINDS[:5])
@widths
@pytest.mark.parametrize("dim", [0, 1])
def test_selections(kind, width, dim, device):
    A = matrix(kind, width, device)
    for ids in [4, 0, 4, 2], [3], []:
        index = torch.tensor(ids, dtype=torch.int64, device=device)
        expected = dense(A).index_select(dim, index)
        assert_alike(dense(A.index_select(dim, index)), expected, A.val)
        assert_alike(dense(A.sample(dim, 99, index)), expected, A.val)
    for part in slice(1, 4), slice(None), slice(-2, None), slice(0, 9, 2), slice(3, 1):
        assert_close(dense(A.range_select(dim, part)), dense(A)[(slice(None),) * dim + (part,)])
    for leading in None, [4, 1]:
        small, old = A.compact(dim, leading)
        rest = sorted(set(A.coo()[dim].tolist()) - set(leading or []))
        assert old.tolist() == (leading or []) + rest
        assert_alike(dense(small), dense(A).index_select(dim, old), A.val)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("replace", [False, True])
def test_a_sample_holds_fanout_entries_of_each_row(dim, replace):
    A = matrix("unsorted")
    part, counts = A.sample(dim, 2, replace=replace), stored(A).sum(1 - dim)
    assert_close(part.val, dense(A)[part.coo()])
    expected = 2 * (counts > 0) if replace else counts.clamp(max=2)
    assert torch.equal(part.coo()[dim].bincount(minlength=A.shape[dim]), expected)
    assert replace or not part.has_duplicate()


def test_a_biased_sample_follows_the_values():
    A = sp.from_coo([0, 0, 0], [2, 0, 1], torch.tensor([3, 1, 0]))
    shares = A.sample(0, 4000, replace=True, bias=True).col.bincount() / 4000
    assert_close(shares, torch.tensor([0.25, 0, 0.75]), atol=0.03, rtol=0)


SMOOTH = {
    "attention": lambda A, B, x: sp.sddmm(A, x[:5], x.T).softmax() @ x,
    "algebra": lambda A, B, x: ((A + B) @ (A * A.coalesce()).T).to_dense(),
    "quotient": lambda A, B, x: sp.sp_div_v(A / A**2, x[:, 0]).smean(0),
    "reductions": lambda A, B, x: A.sprod(1) * B.smax(1) * (sp.diag(x[:5, 0]) @ A).sum(1),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_higher_and_forward_derivatives(name):
    A, B = matrix("duplicates"), matrix("unsorted")

    def function(a, b, x):
        return SMOOTH[name](sp.val_like(A, a), sp.val_like(B, b), x)

    inputs = A.val, B.val, values(6, 2)
    # torch has no forward derivative of a scattered product.
    assert gradcheck(function, inputs, fast_mode=True, check_forward_ad=name != "reductions")
    assert gradgradcheck(function, inputs, fast_mode=True)
    assert_close(
        torch.func.grad(lambda a: function(a, *inputs[1:]).sum())(A.val),
        torch.autograd.grad(function(*inputs).sum(), A.val)[0],
    )


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float16, torch.bfloat16])
def test_other_types(dtype):
    val = torch.tensor([1, 2, 4], dtype=dtype)
    A = sp.from_coo([1, 0, 1], [1, 0, 1], val)
    for M in A.coalesce(), A + A - A, A @ sp.identity((2, 2), dtype=dtype).coalesce():
        assert_close(M.to_dense(), torch.tensor([[2, 0], [0, 5]], dtype=dtype))
    assert_close(A @ val[:2], torch.tensor([2, 10], dtype=dtype))
    assert_close(A @ val[:2].double(), torch.tensor([2, 10.0]).double())
    assert A.smean(1).tolist() == [2, 2.5]
    assert math.isclose(A.smean(), 7 / 3, rel_tol=0.01)
