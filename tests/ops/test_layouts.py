"""Strided inputs and gradients, and outputs that are edited in place."""

import pytest
import torch

import mpkernels
from mpkernels import ops
from tests.ops import cases
from tests.ops.cases import ENDINGS, LAYOUTS, assert_same

each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@each_layout
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("reducer", [None, "sum", "max"])
@pytest.mark.parametrize("builtin", ["copy_u", "u_mul_e", "u_dot_v"])
@pytest.mark.usefixtures("instruction_set")
def test_strided_inputs_and_gradients(device, builtin, reducer, dtype, layout):
    case = cases.small(device)
    operands = case.operands(builtin, [(2, 16), (2, 16)], dtype)
    case.check(builtin, reducer, *map(layout, operands), layout=layout)


@each_layout
@pytest.mark.parametrize("shape", [(), (2, 16)], ids=str)
@pytest.mark.usefixtures("instruction_set")
def test_strided_softmax(device, shape, layout):
    case = cases.small(device)
    case.check_softmax(layout(case.field("e", shape)), layout=layout)


@each_layout
def test_strided_ids(device, layout):
    src, dst = (layout(ids) for ids in torch.randint(7, (2, 12)).to(device))
    x = cases.values((7, 3), device=device)
    assert_same(ops.u_sub_v(mpkernels.graph((src, dst), num_nodes=7), x, x), x[src] - x[dst])
    assert_same(ops.sampled_op(x, x, src, dst, "sub"), x[src] - x[dst])


def test_a_lazily_negated_view_is_read_with_its_sign(device):
    case = cases.small(device)
    x = case.field("u", (3,))
    assert_same(ops.copy_u_sum(case.graph, torch._neg_view(x)), ops.copy_u_sum(case.graph, -x))


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("reducer", ENDINGS)
@pytest.mark.parametrize("builtin", ["copy_u", "u_div_e", "u_dot_v", "e_lshift_v"])
def test_outputs_may_be_edited_in_place(device, builtin, reducer, shape):
    case = cases.small(device)
    cases.compare(
        lambda *xs: case.run(builtin, reducer, *xs).mul_(2),
        lambda *xs: 2 * case.expect(builtin, reducer, *xs),
        case.operands(builtin, [shape, shape]),
        torch.float32,
    )


@pytest.mark.parametrize("reducer", ENDINGS)
def test_inputs_and_incoming_gradients_are_left_alone(device, reducer):
    case = cases.small(device)
    inputs = [x.requires_grad_() for x in case.operands("u_div_e", [(3,), (3,)])]
    incoming = case.field("v" if reducer else "e", (3,))
    before = [x.detach().clone() for x in (*inputs, incoming)]
    case.run("u_div_e", reducer, *inputs).backward(incoming)
    for now, then in zip((*inputs, incoming), before, strict=True):
        assert_same(now, then)


def test_editing_a_saved_input_raises_in_backward(device):
    case = cases.small(device)
    x, w = case.operands("u_mul_e", [(3,), (3,)])
    out = ops.u_mul_e_sum(case.graph, x.requires_grad_(), w)
    w.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        out.sum().backward()


def test_editing_a_softmax_raises_in_backward(device):
    case = cases.small(device)
    out = ops.edge_softmax(case.graph, case.field("e", (3,)).requires_grad_()).mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        out.sum().backward()
