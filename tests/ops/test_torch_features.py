"""Parts of torch that go round a tensor's memory either work or fail clearly."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

import mpkernels
from mpkernels import DGLError, ops


@pytest.fixture
def g(device):
    return mpkernels.graph(([0, 1, 2], [1, 2, 1]), device=device)


@pytest.fixture
def x(device):
    return torch.arange(12.0, device=device).view(3, 4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", [ops.copy_u_sum, ops.edge_softmax])
def test_jit_trace_is_refused(g, x, op):
    with pytest.raises(DGLError, match="cannot be traced"):
        torch.jit.trace(lambda x: op(g, x), x)


def test_fake_tensors_give_shapes_and_leave_the_graph_usable(g, x):
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert ops.u_dot_v(g, x, x).shape == (3, 1)
        assert g.in_degrees().shape == (3,)
    assert g.in_degrees().tolist() == [0, 2, 1]


@pytest.mark.filterwarnings("ignore")
def test_tensors_without_memory_are_refused(g, x):
    longer = torch.cat([x, x])
    for wrapped in (TwoTensor(x, x), TwoTensor(longer, longer)[3:]):
        with pytest.raises(DGLError, match="TwoTensor has none"):
            ops.copy_u_sum(g, wrapped)


def test_a_lazy_zero_gradient_is_read_as_zeros(g, x):
    ops.copy_u_sum(g, x.requires_grad_()).sgn().sum().backward()
    assert not x.grad.any()


def test_a_saved_operand_that_shrinks_is_refused(g, x):
    w = torch.ones_like(x)
    out = ops.u_mul_e_sum(g, x.requires_grad_(), w)
    w.data = w[:1].clone()
    with pytest.raises(DGLError, match=r"shape \(3, 4\).*shape \(1, 4\)"):
        out.sum().backward()


def test_float16_subnormals_survive_flushing(g, device, instruction_set):
    tiny = torch.full((3, 1), 3e-5, dtype=torch.float16, device=device)
    torch.set_flush_denormal(True)
    try:
        copied = ops.copy_u(g, tiny)
    finally:
        torch.set_flush_denormal(False)
    assert torch.equal(copied, tiny)


def test_a_float_shift_is_finite_when_its_result_is(g, device, instruction_set):
    x = torch.tensor([1e38, 1e-40, 3e38], device=device)
    y = torch.tensor([1.5, 260.0, -250.0], device=device)
    expected = (x.double() * y.double().exp2()).float()
    torch.testing.assert_close(ops.u_lshift_e(g, x, y), expected, rtol=1e-6, atol=0)
