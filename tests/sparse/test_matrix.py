"""The class itself: graphs, sharing, pickles, compiling and bad input."""

import copy
import gc
import io
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch.testing import assert_close

import mpkernels
from benchmarks import sparse as benchmark
from mpkernels import DGLError, ops
from mpkernels import sparse as sp
from mpkernels._backends import cpu
from tests.sparse import calls
from tests.torch_features.models import needs_recent_torch

SAMPLE = "A + B", "V @ x"
CHOSEN = [pytest.param(c, marks=[] if c in SAMPLE else pytest.mark.slow) for c in calls.CALLS]


@pytest.fixture
def names():
    return calls.operands(mpkernels, sp)


@pytest.fixture
def compiled():
    yield lambda f, **options: torch.compile(f, backend="aot_eager", **options)
    torch.compiler.reset()


def test_a_graphs_matrix_has_a_row_for_each_source(names, device):
    h = names["h"].to(device)
    A, (src, dst) = h.adj("likes", "w"), h.edges(etype="likes")
    assert A.shape == (h.num_nodes("a"), h.num_nodes("b"))
    assert A.val is h.edges["likes"].data["w"]
    assert_close(A.coo(), (src, dst))
    assert h.int().adjacency_matrix("knows").indices().dtype == torch.int32
    batch = mpkernels.batch([names["g"], mpkernels.rand_graph(4, 9)]).to(device)
    x = torch.randn(batch.num_nodes(), 2, device=device)
    assert_close(batch.adj().T @ x, ops.copy_u_sum(batch, x))
    assert_close(batch.adj() @ x, ops.copy_u_sum(batch.reverse(), x))


@pytest.mark.parametrize("kind", ["in", "out", "both"])
def test_incidence_matrices_are_dgls(dgl, kind):
    edges = [0, 1, 1, 3, 0], [1, 1, 2, 0, 1]
    ours, theirs = (lib.graph(edges).incidence_matrix(kind) for lib in (mpkernels, dgl))
    calls.assert_same(calls.plain(ours, sp), calls.plain(theirs, sp))


def test_the_entries_are_sorted_once_in_each_direction(names, monkeypatch):
    sorts, sort_edges = [], cpu.sort_edges
    monkeypatch.setattr(cpu, "sort_edges", lambda *args: sorts.append(1) or sort_edges(*args))
    g = names["g"]
    x = torch.randn(g.num_nodes(), 2, requires_grad=True)
    for _ in range(2):
        A = g.adj()
        B = sp.val_like(A.T, torch.rand(A.nnz, requires_grad=True)).softmax(0).double() * 2
        (A @ (B.T @ (B @ ops.copy_u_sum(g, x)))).sum().backward()
    assert len(sorts) == 2


def test_no_edit_of_indices_reaches_the_matrix():
    indices = torch.tensor([[0, 1], [1, 0]], dtype=torch.int32)
    A = sp.spmatrix(indices)
    for ids in indices, A.indices(), *A.coo(), *A.csr(), *A.csc():
        ids.fill_(10**6)
    assert (A @ torch.tensor([1.0, 2.0])).tolist() == [2, 1]


def test_a_matrix_is_freed_with_its_last_name():
    A = mpkernels.rand_graph(5, 9).adj()
    A.coalesce().sum(0), A.sum(1), A.T.coalesce()
    held = [weakref.ref(x) for x in (A, *A._pattern[:2])]
    gc.disable()
    del A
    alive = [ref() for ref in held]
    gc.enable()
    assert alive == [None] * 3


def test_a_pattern_made_in_inference_mode_can_be_trained_on():
    with torch.inference_mode():
        A = sp.from_coo([1, 0], [0, 1])
        made = [A, A + sp.identity((2, 2)), A @ A, A * A.T, A.index_select(0, [1, 0])]
    for M in made:
        val = torch.ones(M.nnz, requires_grad=True)
        M = sp.val_like(M, val)
        (M.coalesce().to_dense().sum() + M.sum(1).sum()).backward()
        assert val.grad.tolist() == [2] * M.nnz


def saved_and_loaded(A):
    torch.save(A, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


COPIES = {
    "pickle": lambda A: pickle.loads(pickle.dumps(A)),
    "process": lambda A: pickle.loads(ForkingPickler.dumps(A)),
    "deepcopy": copy.deepcopy,
    "torch": saved_and_loaded,
}


@pytest.mark.parametrize("how", COPIES)
def test_copies(names, how):
    for A in names["V"].T, names["D"], names["twice"], names["g"].int().adj():
        A.note = "kept"
        B = COPIES[how](A)
        calls.assert_same(calls.plain(B, sp), calls.plain(A, sp))
        assert (B.note, B.val.requires_grad) == ("kept", A.val.requires_grad)
        assert_close(B.sum(0), A.sum(0))
    assert b"mpkernels._" not in pickle.dumps(A)


@pytest.mark.parametrize(
    "damage",
    [{"format": 2}, {"shape": (2, 2)}, {"val": torch.ones(1)}, {"indices": torch.ones(3)}],
    ids=lambda damage: next(iter(damage)),
)
def test_a_damaged_pickle_is_an_error(names, damage):
    with pytest.raises(DGLError):
        object.__new__(sp.SparseMatrix).__setstate__(names["A"].__getstate__() | damage)


def test_printing():
    assert repr(sp.identity((2, 3), 1)) == (
        "SparseMatrix(indices=tensor([[0, 1],\n"
        "                             [0, 1]]),\n"
        "             values=tensor([[1.],\n"
        "                            [1.]]),\n"
        "             shape=(2, 3), nnz=2, val_size=(1,))"
    )


def test_conversions(names):
    A = names["A"]
    assert A.to() is A.cpu() is A.double() is A.to("cpu", torch.float64) is A
    assert [M.dtype for M in (A.float(), A.int(), A.long())] == [torch.float, torch.int, torch.long]
    moved = names["D"].to("meta", torch.float32)
    assert moved.is_diag() and moved.row.is_meta and moved.val.is_meta
    assert (moved.dtype, moved.shape) == (torch.float32, A.shape)


@needs_recent_torch
def test_a_layer_compiles_whole_and_serves_other_graphs(compiled):
    def layer(g, A, x):
        scale = sp.diag((A.sum(1) + 1) ** -0.5)
        scores = sp.sddmm(g.adj(), x, x.T).val + x[A.row, 0] - x[A.col, 1]
        B = sp.sp_div_v(sp.matmul(scale, sp.val_like(A, scores).softmax()), x[:, 0].exp())
        return sp.spmm(B.T, sp.matmul(B, x))

    fast = compiled(layer, fullgraph=True)
    for stance in "default", "fail_on_recompile":
        g, x = mpkernels.rand_graph(6, 20), torch.randn(6, 3, requires_grad=True)
        with torch.compiler.set_stance(stance):
            outs = [f(g, g.adj(), x) for f in (fast, layer)]
        assert_close(*[(out, *torch.autograd.grad(out.sum(), x)) for out in outs])


@needs_recent_torch
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CHOSEN)
def test_a_compiled_call_gives_its_eager_result(compiled, call):
    found = calls.outcome(call, mpkernels, sp, compiled)
    calls.assert_same(found, calls.outcome(call, mpkernels, sp))


BAD = {
    "sp.SparseMatrix(A)": "use spmatrix",
    "sp.spmatrix(torch.ones(3, 2).long())": r"shape \(2, nnz\)",
    "sp.spmatrix(torch.ones(2, 2))": "must be integers",
    "sp.from_coo([0], [-1])": "column indices must be at least 0",
    "sp.from_coo([2], [0], shape=(2, 2))": "row indices .* below 2, but found 2",
    "sp.from_coo([0, 1], [0])": "2 row indices but 1 column",
    "sp.from_coo([0], [0], shape=(1, 1, 1))": "pair of integers",
    "sp.from_coo([0], [0], shape=(1, 2**31))": "columns of a sparse matrix",
    "sp.from_coo([0], [0], [1.0])": "val must be a dense tensor",
    "sp.from_csr([0, 2, 1], [0])": "indptr must rise",
    "sp.from_csc([0, 1], [0], shape=(1, 2))": "indptr is for 1 columns",
    "sp.val_like(A, x)": "each of the 20 entries",
    "sp.val_like(A, None)": "val must be a dense tensor",
    "sp.val_like(A, A.val.to('meta'))": "val is on meta",
    "sp.diag(A.val, (2, 3))": "each of the 2 entries",
    "sp.identity((2, 2), dtype='float')": "torch.dtype",
    "sp.identity((2**30, 2**30), 2**10)": "GiB",
    "sp.from_coo([0], [0], shape=(2**30, 2**30)).to_dense()": "GiB",
    "sp.from_torch_sparse(x)": "COO, CSR or CSC",
    "sp.from_torch_sparse(x.to_sparse())": "2 sparse dimensions",
    "sp.spmm(x, x)": "A must be a SparseMatrix",
    "sp.matmul(x, A)": "unless both are dense",
    "A @ y": r"takes X of shape \(9, n\), but got \(7, 4, 3\)",
    "V @ x[:, 0]": r"takes X of shape \(9, n, 3\)",
    "A @ 2": "dense tensor",
    "A @ B": "matching inner sizes",
    "V @ V.T": "scalar values",
    "sp.sddmm(A, y[..., 0], x[..., 0])": r"X2 of shape \(n, 9\)",
    "sp.bsddmm(V, y[..., :2], x.transpose(0, 1)[..., :2])": r"X1 of shape \(7, n, 3\)",
    "sp.sp_add_v(A, y[:, 0, 0])": r"or \(7, 1\), but got \(7,\)",
    "sp.sp_broadcast_v(A, x[:, 0, 0], 'div')": "op must be one of",
    "A + A.T": "one shape",
    "A * V": "values of one width",
    "A + A.to('meta')": "the other on meta",
    "A / B": "same places",
    "A + 1": "two sparse matrices",
    "A * A.val": "see sp_broadcast_v",
    "A**A": "takes a number",
    "A.inv()": "square matrix from diag",
    "D.inv()": "square matrix from diag",
    "A.sum(2)": "dim must be 0 or 1",
    "A.reduce(0, 'max')": "rtype must be one of",
    "A.long().softmax()": "softmax takes",
    "A.index_select(0, [7])": "below 7, but found 7",
    "A.range_select(0, ids)": "slice of integers",
    "A.sample(0, -2)": "fanout must be",
    "V.sample(0, 1, bias=True)": "one real value",
    "(-A).sample(0, 1, bias=True)": "at least 0",
    "A.compact(1, [9])": "leading_indices",
    "A.to(torch.float32)": "expected a device",
    "g.adj(eweight_name='w')": "edge field",
    "h.adj()": "edge type",
    "g.inc('all')": "typestr must be one of",
    "h.inc('both', etype='likes')": "within one node type",
}


@pytest.mark.parametrize("call", BAD)
def test_bad_input_names_its_cause(names, call):
    with pytest.raises(DGLError, match=BAD[call]):
        eval(call, names | {"sp": sp, "torch": torch})


@pytest.mark.parametrize("call", ["A + 1", "1 + A", "A - 1", "1 / A", "2**A", "A * 'x'"])
def test_a_wrong_operand_is_a_type_error_as_in_dgl(names, call):
    with pytest.raises(TypeError):
        eval(call, names)


def test_the_benchmarks_two_ways_agree():
    """It compares their gradients before it times them."""
    assert [row.split()[1] for row in benchmark.rows("tiny", 9, 30, 1)] == ["GCN", *["GAT"] * 3]
