from functools import partial
from math import inf, nan

import pytest
import torch

from mpkernels import DGLError, ops
from tests import oracle
from tests.ops import cases
from tests.ops.cases import FLOATS, Case, assert_same

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(), (4, 1), (2, 3, 5), *[(w,) for w in cases.WIDTHS]], ids=str)
def test_against_the_oracle(device, shape, dtype):
    case = cases.uniform(11, 70, device)
    for norm_by in ("dst", "src"):
        case.check_softmax(case.field("e", shape, dtype), norm_by)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_node_is_stable_on_its_own(device, dtype):
    g = Case([0, 0, 0], [0, 0, 1], 2, device).graph
    for size in (1e4, torch.finfo(dtype).max):
        scores = torch.tensor([size, size, -size], dtype=dtype, device=device)
        assert_same(ops.edge_softmax(g, scores), [0.5, 0.5, 1])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("width", [1, 19])
def test_a_row_of_minus_infinity_gives_zeros_and_no_gradient(device, width, dtype):
    g = Case([0] * 4, [0, 1, 0, 1], 2, device).graph
    scores = torch.tensor([-inf, -inf, -inf, 3], dtype=dtype, device=device)
    scores = scores[:, None].repeat(1, width).requires_grad_()
    out = ops.edge_softmax(g, scores)
    assert_same(out, [[0] * width] * 3 + [[1] * width])
    incoming = cases.values(out.shape, dtype, device)
    (first,) = torch.autograd.grad(out, scores, incoming, create_graph=True)
    (second,) = torch.autograd.grad(first, scores, incoming)
    assert_same(first, torch.zeros_like(scores))
    assert_same(second, torch.zeros_like(scores))


@pytest.mark.parametrize("degree", [3, 9001])
@pytest.mark.parametrize("others", [0, -inf])
def test_a_nan_spoils_its_own_node_and_column_only(device, others, degree):
    g = Case([0] * (degree + 1), [0] * degree + [1], 2, device).graph
    scores = torch.full((degree + 1, 4), float(others), device=device)
    scores[0, 0] = scores[degree // 2, 1] = scores[degree - 1, 2] = nan
    spoilt = torch.zeros_like(scores, dtype=torch.bool)
    spoilt[:degree, :3] = True
    assert_same(ops.edge_softmax(g, scores).isnan(), spoilt)


@pytest.mark.parametrize(("dtype", "gap"), [(torch.float32, 80), (torch.float64, 700)], ids=str)
def test_tiny_weights_keep_their_relative_accuracy(device, dtype, gap):
    scores = torch.linspace(-gap, 0, 999, dtype=dtype, device=device)
    scores = torch.stack([scores, torch.zeros_like(scores)])
    out = ops.edge_softmax(cases.star(2, device).graph, scores)
    expected = scores.double().softmax(0).to(dtype)
    torch.testing.assert_close(out, expected, atol=0, rtol=16 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("shape", [(), (9,)], ids=str)
@pytest.mark.slow_to_emulate
def test_hubs(device, set_threads, shape, dtype):
    set_threads(2)
    case = cases.hubs(9001, device)
    for norm_by in ("dst", "src"):
        case.check_softmax(4 * case.field("e", shape, dtype), norm_by)


def test_chunks_of_a_hub_with_very_different_scores(device):
    scores = torch.full((9001, 6), -inf, dtype=torch.float64)
    scores[-2:, 1] = scores[:2, 2] = scores[4500, 3] = -1e4
    scores[:, 4] = torch.linspace(-1e4, 1e4, 9001)
    scores[:, 5] = -scores[:, 4]
    case = cases.star(9001, device)
    case.check_softmax(scores.to(device))
    for column in scores.to(device).T:
        case.check_softmax(column)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_sums_in_float32(device, dtype):
    scores = torch.zeros(8192, dtype=dtype, device=device)
    assert_same(ops.edge_softmax(cases.star(8192, device).graph, scores), scores + 2**-13)


@pytest.mark.parametrize("num_nodes", [0, 3])
def test_no_edges(device, num_nodes):
    case = Case([], [], num_nodes, device)
    case.check_softmax(case.field("e", (2,)))


@pytest.mark.parametrize("eids", [[7, 0, 9, 3, 5], [4], []], ids=str)
@pytest.mark.parametrize("norm_by", ["dst", "src"])
def test_a_subset_of_edges(device, norm_by, eids):
    case, eids = cases.small(device), torch.tensor(eids, dtype=torch.int64)
    rows = (case.dst if norm_by == "dst" else case.src)[eids]
    cases.compare(
        partial(ops.edge_softmax, case.graph, eids=eids.to(device), norm_by=norm_by),
        lambda x: oracle.softmax(x, rows, case.num_nodes),
        [cases.values((len(eids), 3), device=device)],
        torch.float32,
    )


def test_bad_arguments(device):
    case = cases.small(device)
    g, scores = case.graph, case.field("e", (2,))
    with pytest.raises(DGLError, match="int64"):
        ops.edge_softmax(g, scores.long())
    with pytest.raises(DGLError, match="both"):
        ops.edge_softmax(g, scores, norm_by="both")
    with pytest.raises(DGLError, match="11"):
        ops.edge_softmax(g, scores[:11])
    with pytest.raises(DGLError, match="99"):
        ops.edge_softmax(g, scores[:2], torch.tensor([0, 99], device=device))
    with pytest.raises(DGLError, match="-1"):
        ops.edge_softmax(g, scores[:2], torch.tensor([0, -1], device=device))
    with pytest.raises(DGLError, match="3"):
        ops.edge_softmax(g, scores[:2], torch.tensor([0, 1, 2], device=device))
