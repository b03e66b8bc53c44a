from functools import partial

import pytest
import torch

from mpkernels import DGLError, ops
from tests import oracle
from tests.ops import cases
from tests.ops.cases import OPERATORS, assert_same


def check(op, left, right, i, j):
    def plain(a, b):
        return oracle.binary(op, a if i is None else a[i.cpu()], b if j is None else b[j.cpu()])

    cases.compare(
        partial(ops.sampled_op, left_index=i, right_index=j, op=op),
        plain,
        [left, right],
        oracle.result_type(op, None, left.dtype, right.dtype),
    )


@pytest.mark.parametrize("dtype", cases.DTYPES, ids=str)
@pytest.mark.parametrize("indexed", ["both", "left", "right", "neither"])
@pytest.mark.parametrize("op", OPERATORS)
def test_against_the_oracle(device, op, indexed, dtype):
    i = torch.randint(5, (13,)).to(device) if indexed in ("both", "left") else None
    j = torch.randint(20, (13,)).int().to(device) if indexed in ("both", "right") else None
    left = cases.values((13 if i is None else 5, 19), dtype, device)
    right = cases.values((13 if j is None else 20, 19), dtype, device)
    check(op, left, right, i, j)


@pytest.mark.parametrize("pairs", [0, 13, 20_000])
@pytest.mark.parametrize(
    ("op", "left", "right"),
    [("mul", (4, 2), (4, 1)), ("sub", (), (3,)), ("div", (), ()), ("dot", (2, 5), (5,))],
    ids=str,
)
@pytest.mark.usefixtures("instruction_set")
def test_shapes_and_sizes(device, op, left, right, pairs):
    i, j = torch.randint(3, (pairs,)).to(device), torch.randint(50, (pairs,)).to(device)
    left, right = cases.values((3, *left), device=device), cases.values((50, *right), device=device)
    check(op, left, right, i, j)


def test_the_default_is_a_plain_sum(device):
    x, y = cases.values((2, 4, 3), device=device)
    assert_same(ops.sampled_op(x, y), x + y)


@pytest.mark.parametrize("side", ["left_index", "right_index"])
@pytest.mark.parametrize(
    ("ids", "words"),
    [
        ([0, 9, 1, 1], ["9", "4"]),
        ([0, 4, 1, 1], ["4"]),
        ([0, -1, 1, 1], ["-1", "4"]),
        ([0, 2**32, 1, 1], [str(2**32), "4"]),
        ([0.0, 1.0, 1.0, 1.0], ["float32"]),
        ([True, False, True, True], ["bool"]),
        ([[0, 1], [1, 1]], ["(2, 2)"]),
    ],
    ids=str,
)
def test_bad_ids(device, ids, words, side):
    x = torch.ones(4, 2, device=device)
    with pytest.raises(DGLError) as error:
        ops.sampled_op(x, x, **{side: torch.tensor(ids, device=device)})
    assert [word for word in words if word not in str(error.value)] == []


def test_unequal_lengths(device):
    x, ids = torch.ones(7, 2, device=device), torch.zeros(5, dtype=torch.int64, device=device)
    for arguments in [(x, x, ids, ids[:3]), (x, x[:3], ids), (x[:3], x, None, ids), (x[:5], x[:3])]:
        with pytest.raises(DGLError, match=r"5.*3|3.*5"):
            ops.sampled_op(*arguments)


def test_an_unknown_operator(device):
    x = torch.ones(4, 2, device=device)
    with pytest.raises(DGLError, match="pow"):
        ops.sampled_op(x, x, op="pow")


@pytest.mark.parametrize("idtype", cases.INTEGERS, ids=str)
def test_ids_are_read_at_the_call_and_checked_on_each(device, idtype):
    x = torch.tensor([2.0, 3.0, 5.0], device=device, requires_grad=True)
    i, j = torch.tensor([[0, 0], [1, 2]], dtype=idtype, device=device)
    out = ops.sampled_op(x, x, i, j, "mul")
    # Through .data, so that autograd's version counter sees nothing.
    i.data.fill_(2**30)
    out.sum().backward()
    assert_same(x.grad, [8, 2, 2])
    with pytest.raises(DGLError, match=str(2**30)):
        ops.sampled_op(x, x, i, j, "mul")
