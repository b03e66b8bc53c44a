"""Fused attention has the values and gradients of the plain composition."""

import math
from itertools import product

import pytest
import torch

from mpkernels import DGLError, ops
from tests.ops import cases
from tests.ops.attention import EXTRAS, SCORES, Attending, bipartite
from tests.ops.cases import assert_same, with_gradients

every_score = pytest.mark.parametrize("score", SCORES)
# Heads, their width and the values' width: on and around vectors and groups of heads.
SHAPES = [
    (1, 1, 1),
    (1, 64, 7),
    (2, 2, 50),
    (3, 5, 4),
    (4, 4, 4),
    (4, 8, 8),
    (4, 16, 16),
    (4, 32, 32),
    (12, 8, 8),
    (5, 4, 1),
    (8, 8, 8),
    (2, 33, 130),
    (16, 1, 2),
    (19, 3, 8),
    (1, 300, 129),
    (8, 10, 10),
    (3, 24, 20),
    (6, 4, 4),
    (7, 17, 9),
]


@every_score
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.slow_to_emulate  # test_every_way_to_spread_a_head is lighter.
def test_head_counts_and_widths(device, instruction_set, score, shape):
    attending = Attending(cases.uniform(23, 90, device), score)
    attending.check(*attending.inputs(*shape))


@every_score
@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(3, 5, 4), (4, 16, 32), (9, 2, 3)], ids=str)
@pytest.mark.slow_to_emulate
def test_types_with_edge_fields(device, instruction_set, score, dtype, shape):
    attending = Attending(cases.small(device), score, EXTRAS)
    attending.check(*attending.inputs(*shape, dtype))


@every_score
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.slow_to_emulate  # tests/cuda has smaller hubs.
def test_hubs(device, instruction_set, score, dtype):
    attending = Attending(cases.hubs(1100, device, 60), score, EXTRAS)
    attending.check(*attending.inputs(3, 4, 5, dtype))


@every_score
@pytest.mark.parametrize("dtype", cases.FLOATS[:3], ids=str)
@pytest.mark.parametrize("width", [4, 16])
def test_hubs_with_whole_vectors(instruction_set, score, dtype, width):
    attending = Attending(cases.hubs(530, "cpu", 60), score)
    attending.check(*attending.inputs(8, width, width, dtype))


@every_score
@pytest.mark.parametrize("sizes", [(5, 40, 90), (40, 5, 90), (700, 1300, 30)], ids=str)
@pytest.mark.slow_to_emulate
def test_bipartite(device, score, sizes):
    attending = Attending(bipartite(*sizes, device), score, ["bias"])
    attending.check(*attending.inputs(2, 3, 4))


@every_score
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
def test_idle_sources_change_no_bit(instruction_set, score, dtype):
    """With more sources than edges, the kernels pack them row by row."""
    case = cases.hubs(530, "cpu", 40)
    busy = Attending(case, score, EXTRAS)
    idle = busy._replace(case=cases.Case(case.src, case.dst, 2000, "cpu"))
    fields = idle.inputs(5, 3, 6, dtype)
    for field in fields[:3]:
        field[40:] = math.nan
    expected = with_gradients(busy.run, *[x[:40] for x in fields[:3]], *fields[3:])
    for actual, wanted in zip(with_gradients(idle.run, *fields), expected, strict=True):
        if wanted.shape != (5, 3):  # The gradient of GATv2's vector is summed task by task.
            assert_same(actual[: len(wanted)], wanted)
        assert not actual[len(wanted) :].any()


@every_score
@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 3), (2, 3, 0)], ids=str)
def test_no_heads_or_no_width(device, score, shape):
    attending = Attending(cases.small(device), score, EXTRAS)
    attending.check(*attending.inputs(*shape))


@every_score
@pytest.mark.parametrize("nodes", [0, 3])
def test_no_edges(device, score, nodes):
    attending = Attending(cases.Case([], [], nodes, device), score, EXTRAS)
    attending.check(*attending.inputs(2, 3, 4))


def test_scale_and_slope(device):
    for score, options in [("dot", {"scale": -0.7}), ("gatv2", {"negative_slope": 1.5})]:
        attending = Attending(cases.small(device), score)
        attending.check(*attending.inputs(2, 3, 4), **options)


@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_layouts(device, layout):
    attending, arrange = Attending(cases.small(device), "gatv2", EXTRAS), cases.LAYOUTS[layout]
    attending.check(*map(arrange, attending.inputs(4, 4, 8)), layout=arrange)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (3, 1)], ids=str)
@pytest.mark.parametrize("extra", EXTRAS)
def test_the_shapes_of_edge_fields(device, extra, shape):
    attending = Attending(cases.small(device), "dot", [extra])
    cases.compare(
        attending.run,
        lambda q, k, v, field: attending.expect(q, k, v, field.reshape(len(field), -1)),
        [*attending.inputs(3, 2, 2)[:3], attending.case.field("e", shape)],
        torch.float32,
    )


@pytest.mark.parametrize(
    ("place", "extras"), [*product(range(6), [EXTRAS]), *product(range(4), [()])]
)
def test_one_gradient_alone(device, place, extras):
    attending = Attending(cases.small(device), "gatv2", extras)
    fields = attending.inputs(4, 4, 4)
    expected = with_gradients(attending.run, *fields)[1 + place]
    fields[place].requires_grad_()
    assert_same(torch.autograd.grad(attending.run(*fields).sum(), fields[place])[0], expected)


def test_mixed_types_promote(device):
    attending = Attending(cases.small(device), "dot", ["edge_weight"])
    q, k, v, _ = attending.inputs(2, 3, 4)
    counts = attending.case.field("e", (2,), torch.int64)
    cases.compare(attending.run, attending.expect, [q.half(), k, v.double(), counts], torch.float64)


@every_score
@pytest.mark.parametrize("degree", [3, 1200])
def test_masked_edges_and_wholly_masked_rows(device, score, degree):
    attending = Attending(cases.hubs(degree, device, 20), score, ["bias"])
    *fields, bias = attending.inputs(2, 3, 4)
    bias[attending.case.dst == 1] = -math.inf
    bias[: len(bias) * 3 // 4, 0] = -math.inf  # whole chunks of the other hub
    attending.check(*fields, bias)
    assert not attending.run(*fields, bias)[1].any()


@pytest.mark.parametrize("large", [1e4, -1e9, 1e30])
@pytest.mark.parametrize("degree", [4, 2048])
@pytest.mark.parametrize("shape", [(1, 3), (4, 32)], ids=str)
def test_equal_large_scores_share_the_weight(device, large, degree, shape):
    attending = Attending(cases.star(degree, device), "dot")
    row = (1 + torch.rand(shape, device=device)) * abs(large) ** 0.5
    k = row.repeat(degree + 1, 1, 1)
    q = k * math.copysign(1, large)
    out, dv = with_gradients(lambda v: attending.run(q, k, v), torch.ones_like(k))
    assert_same(out[0], torch.ones(shape))
    assert_same(dv[1:], torch.full((degree, *shape), 1 / degree))


@every_score
@pytest.mark.parametrize("dtype", cases.FLOATS[1:], ids=str)
@pytest.mark.parametrize("shape", [(1, 37), (2, 20), (3, 10), (8, 8), (16, 19)], ids=str)
def test_an_edge_with_all_the_weight_passes_no_gradient_to_its_score(
    instruction_set, score, dtype, shape
):
    attending = Attending(cases.star(5, "cpu"), score, ["bias"])
    *fields, bias = (torch.randn_like(x) for x in attending.inputs(*shape, shape[1], dtype))
    bias[2] = 1e4
    factor = torch.randn_like(fields[2])
    _, dq, dk, *_, dbias = with_gradients(lambda *xs: attending.run(*xs) * factor, *fields, bias)
    assert not (dq.any() or dk.any() or dbias.any())


@every_score
@pytest.mark.parametrize(("heads", "width"), [(3, 2), (4, 4)])
def test_nan_reaches_only_the_rows_and_heads_that_use_it(
    device, instruction_set, score, heads, width
):
    attending = Attending(cases.small(device), score)
    q, k, v, *vector = attending.inputs(heads, width, width)
    q[5] = k[5] = v[5] = math.nan  # Node 5 has no edges.
    assert all(x.isfinite().all() for x in with_gradients(attending.run, q, k, v, *vector))
    k[3, 1, 0] = math.nan
    expected = torch.zeros(7, heads, width, dtype=torch.bool)
    expected[[4, 6], 1] = True
    assert_same(attending.run(q, k, v, *vector).isnan(), expected)


@pytest.mark.parametrize("width", [3, 4, 10, 41])
def test_an_infinite_value_stays_infinite_and_in_its_column(instruction_set, width):
    q = torch.ones(6, 4, width)
    v = q.clone()
    v[-1, 1, width // 2] = math.inf  # The last of five edges stands beside empty slots.
    out = ops.dot_attention(cases.star(5, "cpu").graph, q, q, v)
    torch.testing.assert_close(out[0], v[-1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_accumulates_in_float32(device, dtype):
    ones = torch.ones(4097, 1, 2, dtype=dtype, device=device)
    assert_same(ops.dot_attention(cases.star(4096, device).graph, ones, ones, ones)[0], [[1, 1]])


@every_score
@pytest.mark.parametrize("extras", [EXTRAS, []], ids=len)
@pytest.mark.costly
def test_the_same_bits_on_any_number_of_threads(set_threads, score, extras):
    attending = Attending(cases.hubs(20_000, "cpu"), score, extras)
    fields = [torch.randn_like(field) for field in attending.inputs(4, 8, 8)]
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        torch.manual_seed(1)
        results.append(with_gradients(lambda *xs: attending.run(*xs, dropout=0.3), *fields))
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@every_score
@pytest.mark.parametrize("dropout", [0, 0.4])
@pytest.mark.slow_to_emulate  # The next test is lighter.
def test_second_derivatives(device, score, dropout):
    attending = Attending(cases.small(device), score, EXTRAS)
    # Away from the kink of leaky_relu.
    fields = [(x + torch.rand_like(x) / 20).requires_grad_() for x in attending.inputs(2, 2, 2)]

    def run(*xs):
        torch.manual_seed(1)
        return attending.run(*xs, dropout=dropout)

    fields = [field.double() for field in fields]
    assert torch.autograd.gradgradcheck(run, fields, fast_mode=True)
    fused = torch.autograd.grad(run(*fields).square().sum(), fields)
    plain = torch.autograd.grad(run(*fields).square().sum(), fields, create_graph=True)
    torch.testing.assert_close(plain, fused)


def test_second_derivatives_when_the_inputs_depend_on_each_other(device):
    attending = Attending(cases.small(device), "dot")

    def penalty(attend):
        def of(x):
            x = x if x.requires_grad else x.clone().requires_grad_()
            with torch.enable_grad():
                return torch.autograd.grad(attend(x, x.sin(), x).sum(), x, create_graph=True)[0]

        return of

    x = attending.inputs(2, 3, 3, torch.float64)[0]
    cases.compare(penalty(attending.run), penalty(attending.expect), [x], torch.float64)


def test_editing_the_result_fails_in_backward(device):
    attending = Attending(cases.small(device), "dot")
    out = attending.run(*(x.requires_grad_() for x in attending.inputs(2, 3, 4)))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        out.mul_(2).sum().backward()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": torch.ones(6, 2, 3)}, "'q' has 6 rows, but there are 7 destination nodes"),
        ({"v": torch.ones(8, 2, 3)}, "'v' has 8 rows, but there are 7 source nodes"),
        ({"k": torch.ones(7, 2, 4)}, r"\(7, 2, 3\), \(7, 2, 4\) and \(7, 2, 3\)"),
        ({"v": torch.ones(7, 1, 3)}, "the same heads"),
        ({"v": torch.ones(7, 2)}, r"must be \[nodes, heads, width\]"),
        ({"k": [1.0]}, "'k' must be a dense tensor, but got list"),
        ({"k": None}, "'k' must be a dense tensor, but got NoneType"),
        ({"v": torch.ones(7, 2, 3).long()}, "'v' is torch.int64"),
        ({"q": torch.ones(7, 2, 3, device="meta")}, "'q' is on meta"),
        ({"attn": torch.ones(3)}, r"'attn' must have the shape \(2, 3\)"),
        ({"bias": torch.ones(11, 2)}, "'bias' has 11 rows, but there are 12 edges"),
        ({"bias": torch.ones(12, 3)}, r"2 heads, but has shape \(12, 3\)"),
        ({"bias": torch.ones(12).bool()}, "'bias' is torch.bool"),
        ({"edge_weight": 2.0}, "'edge_weight' must be a dense tensor"),
        ({"dropout": 1.5}, "from 0 to 1, but got 1.5"),
        ({"dropout": math.nan}, "from 0 to 1, but got nan"),
        ({"negative_slope": torch.ones(())}, "negative_slope must be a Python number"),
    ],
)
def test_bad_input(changes, message):
    fields = dict.fromkeys("qkv", torch.ones(7, 2, 3)) | {"attn": torch.ones(2, 3)}
    with pytest.raises(DGLError, match=message):
        ops.gatv2_attention(cases.small("cpu").graph, **fields | changes)


def test_gat_takes_one_number_a_head():
    graph, x = cases.small("cpu").graph, torch.randn(7, 2, 3)
    flat = ops.gat_attention(graph, x[..., 0], x[..., 1], x)
    assert_same(flat, ops.gat_attention(graph, x[..., :1], x[..., 1:2], x))
    with pytest.raises(DGLError, match=r"'q' must be \[nodes, heads\].*\(7, 2, 3\)"):
        ops.gat_attention(graph, x, x, x)
