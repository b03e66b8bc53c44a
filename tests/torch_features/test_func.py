"""``torch.func`` and forward mode, against plain torch and against reverse mode."""

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian
from torch.testing import assert_close

import mpkernels
from mpkernels import DGLError, ops
from mpkernels._backends import cpu
from tests import oracle
from tests.torch_features.models import MODELS, Attentions, sample, step

SRC, DST = torch.tensor([0, 1, 2, 2, 0, 1]), torch.tensor([1, 2, 1, 0, 2, 1])  # Node 3 is alone.


def derivatives(function, x, y):
    """Each transform, with each operand mapped or not."""
    both, xs, ys = (0, 1), torch.stack([x, x.flip(0) * 2], -1), torch.stack([y + 1, y.flip(0)])

    def scalar(x, y):
        return function(x, y).sin().sum()

    return {
        "vmap left": func.vmap(function, (-1, None))(xs, y),
        "vmap right": func.vmap(function, (None, 0))(x, ys),
        "vmap of grad": func.vmap(func.grad(scalar, both), (-1, 0))(xs, ys),
        "grad of vmap": func.grad(lambda xs: func.vmap(scalar, (-1, None))(xs, y).sum())(xs),
        "jvp": func.jvp(function, (x, y), (x.cos(), y.sin())),
        "jacrev": func.jacrev(function, both)(x, y),
        "hessian": func.hessian(scalar, both)(x, y),
        "jacfwd twice": func.jacfwd(func.jacfwd(scalar, both), both)(x, y),
    }


@pytest.mark.parametrize(
    ("op", "reducer"),
    [
        *(("add", "sum"), ("sub", "min"), ("mul", "max"), ("mul", "mean"), ("div", "max")),
        *(("div", "mean"), ("dot", "max"), ("dot", None), ("lshift", "sum"), ("rshift", None)),
    ],
)
@pytest.mark.slow_to_emulate  # The next test is lighter.
def test_builtins(device, op, reducer):
    g = mpkernels.graph((SRC, DST), num_nodes=4, device=device)
    x, y = torch.rand(4, 2, 2).double() + 1, torch.rand(6, 2).double() + 1

    def ours(x, y):
        return ops.gspmm(g, op, reducer, x, y) if reducer else ops.gsddmm(g, op, x, y, "u", "e")

    def plain(x, y):
        messages = oracle.binary(op, x[SRC], y)
        return oracle.reduce(reducer, messages, DST, 4) if reducer else messages

    found = derivatives(ours, x.to(device), y.to(device))
    assert_close(found, derivatives(plain, x, y), check_device=False)


def test_softmax(device):
    g = mpkernels.graph((SRC, DST), num_nodes=4, device=device)
    x, y = torch.randn(2, 6, 2).double()
    found = derivatives(lambda x, y: ops.edge_softmax(g, x) * y, x.to(device), y.to(device))
    expected = derivatives(lambda x, y: oracle.softmax(x, DST, 4) * y, x, y)
    assert_close(found, expected, check_device=False)


def test_attention():
    g = mpkernels.graph((SRC, DST), num_nodes=4)
    x, bias = torch.randn(4, 2, 2).double(), torch.randn(6, 2).double()

    def plain(x, bias):
        weights = oracle.softmax((x[SRC] * x[DST]).sum(2) + bias, DST, 4)
        return oracle.reduce("sum", weights[..., None] * x[SRC], DST, 4)

    found = derivatives(lambda x, bias: ops.dot_attention(g, x, x, x, bias=bias, scale=1), x, bias)
    assert_close(found, derivatives(plain, x, bias))


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("transform", ["vmap", "grad", "jvp", "jacrev", "hessian", "dual"])
def test_models_on_a_graph_that_is_first_used_inside(make, transform):
    model, (g, x) = make().double(), sample(2, 3, dtype=torch.float64)
    x, tangent = x.detach(), torch.randn_like(x)

    def f(x):
        return model(g, x)

    def scalar(x):
        return f(x).sin().sum()

    if transform == "vmap":
        assert_close(func.vmap(f)(torch.stack([x, tangent])), torch.stack([f(x), f(tangent)]))
    elif transform == "grad":
        assert_close(func.grad(scalar)(x), jacobian(scalar, x))
    elif transform == "jacrev":
        assert_close(func.jacrev(f)(x), jacobian(f, x))
    elif transform == "hessian":
        assert_close(func.hessian(scalar)(x), hessian(scalar, x))
    else:
        if transform == "jvp":
            found = func.jvp(f, (x,), (tangent,))[1]
        else:
            with forward_ad.dual_level():
                found = forward_ad.unpack_dual(f(forward_ad.make_dual(x, tangent))).tangent
        assert_close(found, (jacobian(f, x) * tangent).sum((-2, -1)))


@pytest.mark.parametrize("make", MODELS)
def test_gradients_for_each_sample_with_the_graph_as_an_argument(make):
    model, (g, x) = make(), sample(4, 5)
    xs = torch.stack([x, x.cos()]).detach()

    def loss(parameters, g, x):
        return func.functional_call(model, parameters, (g, x)).sin().sum()

    found = func.vmap(func.grad(loss), (None, None, 0))(dict(model.named_parameters()), g, xs)
    expected = step(model, g, xs[1].requires_grad_())[1][1:]
    assert_close([grads[1] for grads in found.values()], expected, rtol=1e-4, atol=1e-4)


def test_a_graph_that_is_made_inside_a_transform_works_outside():
    made, x = [], torch.randn(3, 2)

    def total(x):
        g = mpkernels.graph((SRC + 0, DST + 0))
        made.append(mpkernels.batch([g.add_self_loop()]))
        made[0].ndata["h"] = ops.copy_u_sum(made[0], x)
        return mpkernels.sum_nodes(made[0], "h").sum() + ops.segment_reduce(DST[:2], x).sum()

    assert func.grad(total)(x).unique().tolist() == [4]
    assert_close(mpkernels.sum_nodes(made[0], "h")[0], x.sum(0) * 3)


def test_structure_cannot_be_mapped():
    g = mpkernels.graph((SRC, DST))
    with pytest.raises(DGLError, match="structure"):
        func.vmap(g._adjacency.select)(torch.tensor([[0], [1]]))


def test_a_vjp_works_after_its_transform_has_ended():
    g, x = sample(9)
    out, pull = func.vjp(lambda x: ops.u_mul_e_max(g, x, ops.copy_u(g, x)), x.detach())
    expected = torch.autograd.grad(ops.u_mul_e_max(g, x, ops.copy_u(g, x)), x, out)
    with torch.no_grad():
        assert_close(pull(out), expected)


def test_attention_stays_fused_under_grad(monkeypatch):
    monkeypatch.setattr(cpu, "softmax", None)
    model, (g, x) = Attentions(dropout=0.5), sample(9)
    torch.manual_seed(1)
    found = func.grad(lambda x: model(g, x).sin().sum())(x)
    torch.manual_seed(1)
    assert_close(found, step(model, g, x)[1][0])


def test_every_derivative_sees_the_same_dropout():
    g, x = sample(4, dtype=torch.float64)

    def f(x):
        torch.manual_seed(1)
        return ops.dot_attention(g, *[x.view(4, 2, 2)] * 3, dropout=0.5)

    expected = jacobian(f, x)
    assert_close(func.jacrev(f)(x), expected)
    assert_close(func.jacfwd(f, randomness="same")(x), expected)
    same, different = (
        func.vmap(f, randomness=kind)(x.expand(2, 4, 4)) for kind in ("same", "different")
    )
    assert torch.equal(*same) and not torch.equal(*different)


def test_a_tangent_of_another_type():
    g, x = sample(9)

    def tangent(given):
        with forward_ad.dual_level():
            weights = forward_ad.make_dual(ops.copy_u(g, x), given)
            out = ops.u_mul_e_sum(g, x, weights) + ops.copy_e_max(g, ops.edge_softmax(g, weights))
            return forward_ad.unpack_dual(out).tangent

    given = ops.copy_v(g, x).half()
    assert_close(tangent(given), tangent(given.float()))
