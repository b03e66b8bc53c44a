"""Programs at every width, type, layout and thread count, and the passes that they take."""

import math
import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch

from mpkernels import DGLError
from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._backends import cpu
from mpkernels._backends.cpu.lowering import Lowering
from mpkernels._backends.program import Pass
from mpkernels._primitives.programs import (
    Output,
    apply,
    composed,
    constant,
    dropout,
    lookup,
    operand,
    run,
    running,
)
from tests.backends.fences import fenced
from tests.ops import cases
from tests.programs.checks import Call, everything, sums_and_norms

CPU = torch.device("cpu")


@pytest.mark.parametrize("dtype", cases.FLOATS, ids=str)
@pytest.mark.parametrize("width", [0, 1, 3, 4, 8, 10, 17, 35, 300])
def test_widths_and_types(instruction_set, width, dtype):
    call = Call(cases.uniform(30, 70, CPU), dtype)
    call.check(everything(call, width))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_hubs(dtype):
    call = Call(cases.hubs(1500, CPU), dtype)
    call.check(everything(call, 5))


def test_an_output_that_is_too_large_to_cache(instruction_set):
    call = Call(cases.uniform(30, 1100, CPU), torch.float32)
    x = call.operand("u", [4096])
    (stored,) = call.evaluate([Output(-x, "e")])
    assert torch.equal(stored, -call.tensors[0][call.case.src])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_large_outputs_whose_rows_straddle_cache_lines(instruction_set, dtype):
    call = Call(cases.uniform(30, 8500, CPU), dtype)
    (stored,) = call.evaluate([Output(-call.operand("u", [1003]), "e")])
    assert torch.equal(stored, -call.tensors[0][call.case.src])


def test_no_edges():
    call = Call(cases.Case([], [], 3, CPU))
    call.check(everything(call, 2), order=2)


def test_long_stretches_of_nodes_without_edges():
    call = Call(cases.Case([5000, 2, 2], [3, 4999, 4999], 9000, CPU))
    call.check(everything(call, 2))


@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_layouts(layout):
    call = Call(cases.small(CPU), torch.float32)
    outputs, arrange = everything(call, 3), cases.LAYOUTS[layout]
    call.check(outputs, layout=lambda x: arrange(x) if x.dim() else x)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [True, False], ids=["end", "start"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("width", [1, 3, 7, 17])
def test_no_access_outside_a_tensor(monkeypatch, instruction_set, width, dtype, at_end):
    fence = partial(fenced, at_end=at_end)
    monkeypatch.setattr(cpu.programs, "empty", lambda *x: fence(torch.empty(x[0], dtype=x[1])).data)
    call = Call(cases.small(CPU), dtype)
    call.check(everything(call, width), layout=fence)
    call.check(sums_and_norms(call, width), layout=fence)


def test_any_thread_count_gives_the_same_bits(set_threads):
    call = Call(cases.hubs(5000, CPU), torch.float32)
    outputs, results = everything(call, 5), []
    for threads in (1, 2, 3, 7):
        set_threads(threads)
        results.append(call.derivatives(outputs, order=1))
    torch.testing.assert_close(results[1:], results[:-1], rtol=0, atol=0)


def test_mixed_types_promote_and_each_gradient_has_its_own():
    call = Call(cases.small(CPU))
    types = torch.bfloat16, torch.float16, torch.bool
    a, b, mask = (call.operand(*pair) for pair in zip("uve", [(3,)] * 3, types, strict=True))
    (out,), grads = call.derivatives([Output(a * b * mask, "v")], order=1)
    assert [x.dtype for x in (out, *grads)] == [torch.float32, *types[:2]]
    call.check([Output(a * b * mask, "v")])
    call.check([Output(a * b * call.operand("e", (), torch.float64), "v", "sum", torch.float64)])


def test_half_precision_is_rounded_once():
    call = Call(cases.star(4096, CPU))
    x = operand(call.given(torch.ones(4097, dtype=torch.bfloat16)), "u", ())
    assert call.evaluate([Output(x * x * x, "v")])[0][0] == 4096


@pytest.mark.parametrize("degree", [5, 3000])
@pytest.mark.parametrize(("reducer", "sign"), [("max", 1), ("min", -1)])
def test_extremes_keep_infinities_and_nan_and_favour_the_first_edge(reducer, sign, degree):
    call, x = Call(cases.star(degree, CPU)), torch.zeros(degree, 3)
    x[[2, -1], 0], x[:, 1], x[-2:, 2] = sign, -sign * math.inf, math.nan
    value = operand(call.given(x.requires_grad_()), "e", [3]) * 2
    (out,) = call.evaluate([Output(value, "v", reducer)])
    cases.assert_same(out[:2], [[2 * sign, -sign * math.inf, math.nan], [0, 0, 0]])
    out.sum().backward()
    assert x.grad.nonzero().tolist() == [[0, 1], [2, 0], [degree - 2, 2]]


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_dropout_has_one_mask_for_all_readers_and_for_backward(rate):
    call = Call(cases.uniform(9, 2000, CPU), constants=[rate])
    ones = torch.ones(2000, 5, requires_grad=True)
    kept = dropout(operand(call.given(ones), "e", [5]), constant(0), call.seed())
    stored, total = call.evaluate([Output(kept, "e"), Output(kept, "u")])
    assert (stored == 0).float().mean().item() == pytest.approx(rate, abs=0.02)
    torch.testing.assert_close(total, torch.zeros(9, 5).index_add(0, call.case.src, stored))
    cases.assert_same(torch.autograd.grad(total.sum(), ones)[0], stored)


@pytest.fixture
def planned(monkeypatch):
    """The passes that the interpreter is asked for."""
    passes, plan = [], cpu.plan_pass
    monkeypatch.setattr(cpu, "plan_pass", lambda spec: passes.append(spec) or plan(spec))
    running._program.cache_clear()
    return passes


def test_one_plan_serves_all_sizes_and_constants(planned):
    for edges, factor in (20, 2.0), (35, 3.0):
        call = Call(cases.uniform(edges // 2, edges, CPU), constants=[factor])
        call.check([Output(apply("exp", call.operand("u", [3]) * constant(0)), "v")])
    assert [spec.end for spec in planned] == ["v", "u"]


@pytest.mark.parametrize(("edges", "ends"), [(600, ["v", "u"]), (20, [None, None])])
def test_a_gate_keeps_only_its_operands_and_is_recomputed_once(planned, edges, ends):
    call = Call(cases.uniform(9, edges, CPU))
    a, b, c, x = (call.operand(place, [3]) for place in "uveu")
    outputs, saved = [Output(apply("sigmoid", a + b + c) * x, "v")], []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        call.derivatives(outputs, order=1)
    assert [x.data_ptr() for x in saved] == [x.data_ptr() for x in call.tensors]
    assert [spec.end for spec in planned] == ends


def test_one_operator_runs_as_a_contraction(planned):
    call = Call(cases.small(CPU))
    x, y, weight = call.operand("u", [2, 4]), call.operand("v", [2, 4]), call.operand("e", [2])
    call.check([Output(x * weight.reshape([2, 1]), "v", "max")], order=2)
    call.check([Output((x * y).sum([1]), "e")], order=2)
    call.check([Output(x - y, "u", "mean")], order=2)
    assert not planned


@pytest.mark.parametrize("op", ["copy", "add", "sub", "mul", "div"])
@pytest.mark.parametrize("summed", [[], [0], [1], [0, 1]], ids=str)
@pytest.mark.parametrize("ending", ["e sum", "v mean", "v min", "u sum", "u max"])
@pytest.mark.parametrize("shape", [(4, 5), (4, 1), (5,)], ids=str)
def test_each_lone_operator(op, summed, ending, shape):
    call = Call(cases.small(CPU))
    x, y = call.operand("e", shape), call.operand("u", (4, 5))
    value = x.broadcast_to((4, 5)) if op == "copy" else apply(op, y, x)
    call.check([Output(value.sum(summed), *ending.split())], order=2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("reducer", [None, "sum", "mean", "max"])
@pytest.mark.parametrize("shapes", [[(1, 65), (17, 1)], [(33, 1), (33, 35)]], ids=str)
def test_builtins_on_matrices(shapes, reducer, dtype):
    case = cases.small(CPU)
    case.check("u_mul_e", reducer, *case.operands("u_mul_e", shapes, dtype))


def test_a_small_sum_is_handed_to_the_second_pass(planned):
    call = Call(cases.uniform(9, 600, CPU))
    k, q, v = (call.operand(place, [2, 10]) for place in "uvu")
    call.check([Output(apply("tanh", (k * q).sum([1], keepdim=True)) * v, "v")])
    assert [(out.place, out.value.shape) for out in planned[-1].outputs][2:] == [("e", (2, 1))]


@pytest.mark.parametrize("places", ["v", "ve", "ev"])
def test_a_product_shares_the_loop_of_its_sum_unless_another_reads_it(places):
    product = apply("exp", operand(0, "e", [8])) * operand(1, "u", [8])
    outputs = tuple(Output(product, place, "sum", torch.float32) for place in places)
    steps = Lowering(Pass("v", outputs, (torch.float32,) * 2, torch.float32)).steps
    assert any(step.name == "sum_product" for step in steps) == (places == "v")


def test_outputs_may_be_edited_in_place():
    call = Call(cases.small(CPU))
    x, y = call.operand("u", [4]), call.operand("v", [4])
    outputs = [Output((x * y).sum([0]), "u"), Output(apply("exp", x), "v", "max")]
    for out in call.evaluate(outputs, *[x.requires_grad_() for x in call.tensors]):
        out.mul_(2).sum().backward(retain_graph=True)
    assert all(x.grad.any() for x in call.tensors)


@pytest.mark.parametrize("unedited", [(), (1,)], ids=str)
def test_backward_reads_an_output_only_if_it_is_to_stay_unedited(unedited):
    call = Call(cases.small(CPU))
    a, b, c = (call.operand(place, [3]) for place in "uve")
    outputs, way = (
        [Output(apply("tanh", a + b + c), "v"), Output(a + b + c, "e")],
        partial(run, unedited=unedited),
    )
    torch.testing.assert_close(*(call.derivatives(outputs, 2, x) for x in (way, composed)))
    total, stored = call.evaluate(outputs, *[x.requires_grad_() for x in call.tensors], way=way)
    kept = [stored] if unedited else call.tensors
    assert [x.data_ptr() for x in total.grad_fn.saved_tensors] == [x.data_ptr() for x in kept]
    stored.mul_(2)
    with pytest.raises(RuntimeError, match="inplace") if unedited else nullcontext():
        total.sum().backward()


def test_an_unedited_operand_passes_through_and_gathers_its_gradients():
    call = Call(cases.small(CPU))
    x, way = call.operand("e", [3]), partial(run, unedited=(0,))
    outputs = [Output(x, "e"), Output(x * x, "shared")]
    torch.testing.assert_close(*(call.derivatives(outputs, 2, each) for each in (way, composed)))
    assert call.evaluate(outputs, way=way)[0].data_ptr() == call.tensors[0].data_ptr()


def test_equal_gradients_are_not_copied():
    call = Call(cases.small(CPU))
    rest, a, b = (call.operand("e", [3]) for _ in range(3))
    inputs = [x.requires_grad_() for x in call.tensors]
    (out,) = call.evaluate([Output(rest + apply("exp", a + b), "e")])
    of_rest, of_a, of_b = torch.autograd.grad(out, inputs, grad := torch.randn_like(out))
    assert (of_rest.data_ptr(), of_a.data_ptr()) == (grad.data_ptr(), of_b.data_ptr())


def test_two_operations_in_one_loop_round_twice(instruction_set):
    call = Call(cases.small(CPU), torch.float32)
    a = call.operand("e", [40])
    b = operand(call.given(call.tensors[0]), "e", [40])
    assert not call.evaluate([Output(a * a - b * b, "e")])[0].any()


def test_sums_over_a_million_edges_keep_their_digits():
    ids, x = torch.zeros(10**6, dtype=torch.int32), torch.randn(10**6, 2) + 100
    m, mean = operand(0, "e", [2]), operand(1, "shared", [2])
    outputs = Output(m, "shared"), Output((m - mean) * (m - mean), "shared")
    actual = run(Adjacency(ids, ids, 1, 1), outputs, [x, centre := x.mean(0)])
    expected = [x.double().sum(0).float(), (x - centre).double().square().sum(0).float()]
    torch.testing.assert_close(actual, expected, rtol=3e-7, atol=0)


def test_transforms_take_the_composition():
    call = Call(cases.small(CPU))
    outputs = [Output(apply("tanh", call.operand("u", [2]) * 3), "v", "max")]

    def function(x):
        return call.evaluate(outputs, x)[0]

    expected = torch.autograd.functional.jacobian(function, call.tensors[0])
    torch.testing.assert_close(torch.func.jacfwd(function)(call.tensors[0]), expected)


def test_bad_arguments():
    call = Call(cases.small(CPU), constants=[])
    x, row = call.operand("u", [2]), call.operand(0, [2])
    with pytest.raises(DGLError, match=r"shape \(7, 2\).*shape \(6, 2\)"):
        call.evaluate([Output(-x, "v")], call.tensors[0][1:])
    with pytest.raises(DGLError, match="needs 1 constants"):
        call.evaluate([Output(x * constant(0), "v")])
    with pytest.raises(DGLError, match="no reducer 'max' for 'shared'"):
        call.evaluate([Output(x, "shared", "max")])
    with pytest.raises(DGLError, match="below 4, but found 4"):
        lookup(torch.tensor([4]), 4)
    with pytest.raises(ValueError, match="do not broadcast"):
        x + operand(2, "e", [3])
    call.lookups = [lookup(torch.tensor([0]), 4)]
    with pytest.raises(DGLError, match="for each of the edges"):
        call.evaluate([Output(row, "v")])


def test_an_operand_that_shrank_before_backward_is_refused():
    call = Call(cases.small(CPU))
    outputs, x = [Output(apply("exp", call.operand("u", [2])), "v")], call.tensors[0]
    (out,) = call.evaluate(outputs, x.requires_grad_())
    x.data = x.data[:1]
    with pytest.raises(DGLError, match=r"shape \(1, 2\)"):
        out.sum().backward()


@pytest.mark.parametrize(("factors", "ends"), [(2, ["v"]), (6, [None])])
def test_many_rows_for_each_edge_are_read_as_they_are_stored(planned, factors, ends):
    call = Call(cases.uniform(9, 600, CPU))
    outputs = [
        Output(
            apply("tanh", math.prod(call.operand("e", [3]) for _ in range(factors))), "v", "mean"
        )
    ]
    call.check(outputs, order=0)
    assert [spec.end for spec in planned] == ends
    call.check(outputs, order=2)
