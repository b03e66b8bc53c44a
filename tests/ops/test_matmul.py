"""``segment_mm`` and ``gather_mm``, on our kernels and on BLAS, beside a matrix for each row."""

import pytest
import torch
from torch.testing import assert_close

from mpkernels import DGLError, ops
from mpkernels._primitives import matmul

LENGTHS = torch.tensor([3, 0, 5, 1, 0])
SORTED = torch.repeat_interleave(LENGTHS)
SHUFFLED = torch.tensor([2, 0, 3, 2, 2, 0, 2, 0, 2])
PRODUCTS = {
    "segments": (lambda a, b: ops.segment_mm(a, b, LENGTHS), SORTED),
    "sorted": (lambda a, b: ops.gather_mm(a, b, idx_b=SORTED.int()), SORTED),
    "shuffled": (lambda a, b: ops.gather_mm(a, b, idx_b=SHUFFLED), SHUFFLED),
}
every_product = pytest.mark.parametrize(("product", "picks"), PRODUCTS.values(), ids=PRODUCTS)


@pytest.fixture(autouse=True, params=["kernels", "blas"])
def _way(request, monkeypatch):
    if request.param == "blas":
        monkeypatch.setattr(matmul, "_SMALL_BLOCK", 0)
        monkeypatch.setattr(matmul, "_FEW_TERMS", 0)


def factors(**options):
    """Neither is contiguous."""
    a, b = torch.randn(4, 9, **options).T, torch.randn(5, 3, 4, **options).mT
    return a.requires_grad_(), b.requires_grad_()


def row_by_row(a, b, picks):
    return torch.einsum("in,inm->im", a, b[picks])


@every_product
def test_values_and_gradients_after_an_edit_in_place(product, picks, device):
    a, b = factors(device=device)
    outs, upstream = (product(a, b), row_by_row(a, b, picks)), torch.randn(9, 3, device=device)
    assert_close(*outs)
    assert_close(*(torch.autograd.grad(out.mul_(2), (a, b), upstream) for out in outs))


@every_product
def test_second_derivatives(product, picks):
    assert torch.autograd.gradgradcheck(product, factors(dtype=torch.float64), fast_mode=True)


@every_product
def test_types_promote_and_follow_autocast(product, picks):
    a, b = factors()
    assert_close(product(a.double(), b), row_by_row(a.double(), b.double(), picks))
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(product(a, b), row_by_row(a, b, picks))


@every_product
def test_integers_stay_away_from_blas(product, picks, monkeypatch):
    """A GPU's has none."""
    a, b = torch.randint(9, (9, 4)), torch.randint(9, (5, 4, 3))
    monkeypatch.setattr(torch.Tensor, "bmm", None)
    assert_close(product(a, b), row_by_row(a, b, picks))


@pytest.mark.parametrize(("rows", "count", "n", "m"), [(0, 2, 3, 4), (0, 0, 3, 4), (2, 1, 0, 4)])
def test_empty_factors(rows, count, n, m):
    a, b = torch.ones(rows, n), torch.ones(count, n, m, requires_grad=True)
    gathered = ops.gather_mm(a, b, idx_b=torch.zeros(rows, dtype=torch.int64))
    for out in (gathered, ops.segment_mm(a, b, [rows] * count)):
        assert_close(out, torch.zeros(rows, m))
        assert_close(torch.autograd.grad(out.sum(), b)[0], torch.zeros_like(b))


def test_no_matrix_is_kept_for_a_row():
    a, b = torch.ones(200, 8, requires_grad=True), torch.ones(2, 8, 8, requires_grad=True)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
        ops.gather_mm(a, b, idx_b=torch.arange(200) % 2)
    assert 0 < sum(sizes) <= a.numel() + b.numel()


def test_beside_dgl(dgl):
    a, b = factors()
    assert_close(ops.segment_mm(a, b, LENGTHS), dgl.ops.segment_mm(a, b, LENGTHS))
    assert_close(ops.gather_mm(a, b, idx_b=SHUFFLED), dgl.ops.gather_mm(a, b, idx_b=SHUFFLED))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, b: ops.segment_mm(a, b, [3, 0, 5, 0, 0]), "add up to 9, but they add up to 8"),
        (lambda a, b: ops.segment_mm(a, b, [10, -1, 0, 0, 0]), "negative"),
        (lambda a, b: ops.segment_mm(a, b, [4, 5]), "2 segments, but 'b' has 5"),
        (lambda a, b: ops.segment_mm(a, b.mT, LENGTHS), r"\(9, 4\) and \(5, 3, 4\)"),
        (lambda a, b: ops.segment_mm(a, b.to("meta"), LENGTHS), "'b' is on meta"),
        (lambda a, b: ops.gather_mm(a, b[0], idx_b=SORTED), "must be"),
        (lambda a, b: ops.gather_mm(a, b, idx_b=SORTED + 2), "below 5, but found 5"),
        (lambda a, b: ops.gather_mm(a, b, idx_b=SORTED - 1), "found -1"),
        (lambda a, b: ops.gather_mm(a, b, idx_b=SORTED[1:]), "9 entries, but has 8"),
        (lambda a, b: ops.gather_mm(a, b, idx_b=SORTED.float()), "integers"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(*factors())
