"""Derivatives of the first, second and third order, against finite differences and the oracle."""

from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import mpkernels.function as fn
from mpkernels import ops
from tests import oracle
from tests.ops import cases
from tests.ops.cases import ENDINGS, OPERATORS


def untied(operands):
    """Finite differences need max and min to have one clear argmax."""
    return [(x.double() + torch.rand(x.shape).to(x.device) / 8).requires_grad_() for x in operands]


def check_two_orders(function, operands):
    inputs = untied(operands)
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


def third_derivatives(function, operands):
    inputs = [x.detach().requires_grad_() for x in operands]
    results = [function(*inputs)]
    for _ in range(3):
        # The sine makes each incoming gradient depend on the inputs as well.
        loss = sum((result / 16).sin().sum() for result in results)
        results = torch.autograd.grad(16 * loss, inputs, create_graph=True)
    return [result.cpu() for result in results]


@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("sides", cases.SIDES)
@pytest.mark.parametrize("op", ["copy", *OPERATORS])
@pytest.mark.usefixtures("instruction_set")
def test_every_builtin(device, op, sides, reducer):
    case, builtin = cases.small(device), cases.builtin_of(op, sides)
    check_two_orders(partial(case.run, builtin, reducer), case.operands(builtin, [(3,), (3,)]))


@pytest.mark.parametrize("shapes", [((2, 3), (2, 1)), ((3, 1), (1, 2)), ((), (2,))], ids=str)
@pytest.mark.parametrize("reducer", [None, "mean", "max"])
@pytest.mark.parametrize("builtin", ["u_mul_e", "e_div_v", "v_sub_u", "u_rshift_v"])
@pytest.mark.slow_to_emulate
def test_broadcasting(device, builtin, reducer, shapes):
    case = cases.small(device)
    check_two_orders(partial(case.run, builtin, reducer), case.operands(builtin, shapes))


@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("builtin", ["u_dot_v", "e_dot_u"])
@pytest.mark.slow_to_emulate
def test_dot_with_broadcast_heads(device, builtin, reducer):
    case = cases.small(device)
    operands = case.operands(builtin, [(2, 1, 3), (2, 3)])
    check_two_orders(partial(case.run, builtin, reducer), operands)


@pytest.mark.parametrize("reducer", [None, "mean", "max"])
@pytest.mark.parametrize("builtin", ["u_div_e", "e_div_v"])
@pytest.mark.slow_to_emulate
def test_a_rule_may_be_a_function_of_both_operands(device, builtin, reducer, monkeypatch):
    rules = fn._Rule("mul", lambda a, b: 1 / b), fn._Rule("mul", lambda a, b: -a / b / b)
    monkeypatch.setitem(fn._OPERATORS, "div", rules)
    case = cases.small(device)
    run, shapes = partial(case.run, builtin, reducer), [(2, 1), (3,)]
    case.check(builtin, reducer, *case.operands(builtin, shapes, torch.float16))
    inputs = untied(case.operands(builtin, shapes))
    assert gradcheck(run, inputs, fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(run, inputs, fast_mode=True)


@pytest.mark.parametrize("norm_by", ["dst", "src"])
@pytest.mark.usefixtures("instruction_set")
def test_edge_softmax(device, norm_by):
    case = cases.small(device)
    check_two_orders(
        partial(ops.edge_softmax, case.graph, norm_by=norm_by), [case.field("e", (3,))]
    )


@pytest.mark.parametrize("reducer", [*cases.REDUCERS, "softmax"])
def test_segments(device, reducer):
    lengths = torch.tensor([0, 3, 1, 0, 4], device=device)
    function = partial(ops.segment_reduce, lengths, reducer=reducer)
    if reducer == "softmax":
        function = partial(ops.segment_softmax, lengths)
    check_two_orders(function, [cases.values((8, 3), device=device)])


@pytest.mark.parametrize("op", OPERATORS)
def test_sampled_op(device, op):
    i, j = torch.tensor([[3, 0, 3, 1], [1, 1, 0, 1]], device=device)
    operands = [cases.values((rows, 3), device=device) for rows in (5, 2)]
    check_two_orders(partial(ops.sampled_op, left_index=i, right_index=j, op=op), operands)


@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("sides", ["ue", "vu", "ev"])
@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.slow_to_emulate
def test_third_derivatives(device, op, sides, reducer):
    case, builtin = cases.small(device), cases.builtin_of(op, sides)
    operands = untied(case.operands(builtin, [(2, 3), (3,)]))
    torch.testing.assert_close(
        third_derivatives(partial(case.run, builtin, reducer), operands),
        third_derivatives(partial(case.expect, builtin, reducer), [x.cpu() for x in operands]),
    )


def test_third_derivative_of_softmax(device):
    case = cases.small(device)
    x = case.field("e", (3,), torch.float64)
    torch.testing.assert_close(
        third_derivatives(lambda x: 64 * ops.edge_softmax(case.graph, x), [x]),
        third_derivatives(lambda x: 64 * oracle.softmax(x, case.dst, 7), [x.cpu()]),
    )


@pytest.mark.parametrize("wanted", [0, 1])
@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("op", OPERATORS)
def test_a_gradient_for_one_operand_alone(device, op, reducer, wanted):
    case = cases.small(device)
    run = partial(case.run, f"u_{op}_e", reducer)
    operands = case.operands(f"u_{op}_e", [(3,), (3,)])
    expected = cases.with_gradients(run, *operands)[1 + wanted]
    operands[wanted].requires_grad_()
    run(*operands).sum().backward()
    torch.testing.assert_close(operands[wanted].grad, expected)


@pytest.mark.parametrize("reducer", ENDINGS)
def test_backward_can_run_twice(device, reducer):
    case = cases.small(device)
    inputs = untied(case.operands("u_div_e", [(3,), (3,)]))
    out = case.run("u_div_e", reducer, *inputs)
    incoming = torch.rand_like(out)
    first = [g.clone() for g in torch.autograd.grad(out, inputs, incoming, retain_graph=True)]
    torch.testing.assert_close(torch.autograd.grad(out, inputs, incoming), first, rtol=0, atol=0)


def test_a_graph_first_used_for_inference_can_train(device):
    case = cases.small(device)
    operands = case.operands("u_mul_e", [(3,), (1,)])
    with torch.inference_mode():
        case.run("u_mul_e", "mean", *operands)
    case.check("u_mul_e", "mean", *operands)
