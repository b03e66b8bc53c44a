import numpy as np
import pytest
import scipy.sparse
import torch

from mpkernels import DGLError
from mpkernels.ops import concat_csr

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CSR tensor|invariant checks)")


def dense_parts(columns=4):
    """Among them are parts with no rows and parts with no entries."""
    shapes = (0, 0.5), (3, 0.5), (2, 0), (0, 0.5), (5, 0.7), (1, 0)
    return [torch.randn(n, columns).double() * (torch.rand(n, columns) < p) for n, p in shapes]


@pytest.mark.parametrize("columns", [0, 4])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
def test_scipy(kind, columns):
    parts = dense_parts(columns)
    joined = concat_csr(kind(part.numpy()) for part in parts)
    assert (type(joined), joined.indptr.dtype) == (kind, np.int32)
    joined.check_format()
    assert np.array_equal(joined.toarray(), torch.cat(parts).numpy())


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_torch_values_and_gradients(device, idtype):
    parts = [part.to(device).to_sparse_csr() for part in dense_parts()]
    values = [part.values().clone().requires_grad_() for part in parts]
    joined = concat_csr(
        torch.sparse_csr_tensor(p.crow_indices().to(idtype), p.col_indices().to(idtype), v, p.shape)
        for p, v in zip(parts, values, strict=True)
    )
    assert joined.crow_indices().dtype == joined.col_indices().dtype == idtype
    assert torch.equal(joined.to_dense(), torch.cat([part.to_dense() for part in parts]))
    joined.values().square().sum().backward()
    torch.testing.assert_close([v.grad for v in values], [2 * v for v in values])


def test_entries_keep_their_order_and_nothing_is_made_dense():
    wide = scipy.sparse.csr_array(([1, 0, 2], [2**40, 5, 5], [0, 3]), shape=(1, 2**41))
    joined = concat_csr([wide, wide * 0.5])
    assert joined.indices.tolist() == [2**40, 5, 5] * 2
    assert joined.data.tolist() == [1, 0, 2, 0.5, 0, 1]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (lambda csr: [], "at least one"),
        (lambda csr: [csr(2, 3), csr(2, 4)], "matrix 1 has 4 columns, but matrix 0 has 3"),
        (lambda csr: [scipy.sparse.eye(2).tocsr(), scipy.sparse.eye(3).tocsr()], "3 columns"),
        (lambda csr: [csr(2, 2), scipy.sparse.eye(2).tocsr()], "matrix 1 is csr_matrix"),
        (lambda csr: [scipy.sparse.eye(2).tocsc()], "matrix 0 is csc_matrix"),
        (lambda csr: [csr(2, 2), torch.eye(2)], "matrix 1 is torch.strided"),
        (lambda csr: [csr(2, 2, 2)], r"shape \(2, 2, 2\)"),
        (lambda csr: [None], "NoneType"),
    ],
)
def test_bad_parts_are_named(parts, message):
    with pytest.raises(DGLError, match=message):
        concat_csr(parts(lambda *shape: torch.ones(shape).to_sparse_csr()))


@pytest.mark.parametrize(("offsets", "rows"), [([], 0), ([0, 0], 3)])
def test_row_offsets_must_match_the_shape(offsets, rows):
    none = torch.empty(0, dtype=torch.int64)
    damaged = torch.sparse_csr_tensor(
        none.new_tensor(offsets), none, none.float(), (rows, 3), check_invariants=False
    )
    with pytest.raises(DGLError, match=f"matrix 0 .* needs {rows + 1} row offsets"):
        concat_csr([damaged, torch.eye(3).to_sparse_csr()])


@pytest.mark.parametrize("lone", [None, scipy.sparse.csr_array((2, 2))])
def test_a_list_is_needed(lone):
    with pytest.raises(DGLError, match="takes a list of matrices"):
        concat_csr(lone)


def test_a_last_part_made_by_torch_empty():
    blank = torch.empty(0, 3, layout=torch.sparse_csr)
    blank.crow_indices().fill_(99)  # whatever the memory held
    joined = concat_csr([torch.eye(3).to_sparse_csr(), blank])
    assert joined.crow_indices().tolist() == [0, 1, 2, 3]
