"""Sparse matrices inside ``fuse``."""

import pytest

import mpkernels as mp
from mpkernels import sparse as sp
from tests.fusion.both import agree


def attention(A, p):
    scores = (p.x[A.row] + p.y[A.col]).tanh()
    return sp.bspmm(sp.val_like(A, scores).softmax(), p.x[:, None])


def weighted(A, p):
    return sp.val_like(A, (p.x[A.row] * p.y[A.col]).sum(1))


PROGRAMS = {
    "attention": attention,
    "transposed attention": lambda A, p: attention(A.T, p),
    "softmax of columns": lambda A, p: weighted(A, p).softmax(0) @ p.x,
    "reductions": lambda A, p: weighted(A, p).smax(0) + weighted(A, p).smean(1),
    "sddmm": lambda A, p: sp.sddmm(weighted(A, p), p.x, p.y.T).T @ p.x,
    "broadcast": lambda A, p: sp.sp_add_v(weighted(A, p) * 2, p.s).to_dense(),
    "algebra": lambda A, p: ((B := weighted(A, p)) @ B.T + B * A).coalesce().val,
    "selection": lambda A, p: weighted(A, p).range_select(1, slice(2, 6)).compact(0)[0].sum(1),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_derivatives(name):
    report = agree(mp.fuse(lambda g, p: PROGRAMS[name](g.adj(), p)))
    assert "edge program" in report or "attention" not in name
