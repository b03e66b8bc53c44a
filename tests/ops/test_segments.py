from functools import partial

import pytest
import torch

from mpkernels import DGLError, ops
from tests import oracle
from tests.ops import cases
from tests.ops.cases import assert_same

each_split = pytest.mark.parametrize(
    "lengths", [[0, 3, 1, 0, 5, 0], [4], [0, 0], [], [2, 9001, 0, 1]], ids=str
)


@each_split
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
@pytest.mark.parametrize("shape", [(), (2, 5)], ids=str)
@pytest.mark.parametrize("reducer", cases.REDUCERS)
def test_reduce(device, reducer, shape, dtype, lengths):
    lengths = torch.tensor(lengths, dtype=torch.int64)
    rows = torch.repeat_interleave(lengths)
    cases.compare(
        partial(ops.segment_reduce, lengths.to(device), reducer=reducer),
        lambda x: oracle.reduce(reducer, x, rows, len(lengths)),
        [cases.values((len(rows), *shape), dtype, device)],
        oracle.result_type("copy", reducer, dtype),
    )


@each_split
@pytest.mark.parametrize("shape", [(), (2, 5)], ids=str)
def test_softmax(device, shape, lengths):
    lengths = torch.tensor(lengths, dtype=torch.int32)
    rows = torch.repeat_interleave(lengths).long()
    cases.compare(
        partial(ops.segment_softmax, lengths.to(device)),
        lambda x: oracle.softmax(x, rows, len(lengths)),
        [cases.values((len(rows), *shape), device=device)],
        torch.float32,
    )


def test_editing_the_lengths_afterwards_changes_nothing(device):
    lengths = torch.tensor([1, 0, 2], device=device)
    x = torch.tensor([1.0, 2.0, 4.0], device=device, requires_grad=True)
    out = ops.segment_reduce(lengths, x, "mean")
    lengths.fill_(10**9)
    out.sum().backward()
    assert_same(x.grad, [1, 0.5, 0.5])


@pytest.mark.parametrize("function", [ops.segment_reduce, ops.segment_softmax])
@pytest.mark.parametrize(
    ("lengths", "culprit"),
    [
        ([2, 2], "4"),
        ([4, 3], "7"),
        ([6, -1], "-1"),
        ([2.0, 3.0], "float32"),
        ([[2, 3]], r"\(1, 2\)"),
        # These add up to 5 if the sum wraps round.
        ([2**63 - 1, 2**63 - 1, 7], None),
    ],
    ids=str,
)
def test_bad_lengths(device, function, lengths, culprit):
    with pytest.raises(DGLError, match=culprit):
        function(torch.tensor(lengths, device=device), torch.ones(5, 2, device=device))


def test_an_unknown_reducer(device):
    with pytest.raises(DGLError, match="prod"):
        ops.segment_reduce(torch.tensor([2], device=device), torch.ones(2, device=device), "prod")
