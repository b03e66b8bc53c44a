"""``torch.library.opcheck`` for every registered op, on calls that models really make."""

from functools import cache

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

from mpkernels import nn, ops
from tests.torch_features.models import WIDTH, sample

REGISTERED = sorted(
    name for name in torch._C._dispatch_get_all_op_names() if name.startswith("mpkernels::")
)


def everything(g, x):
    h = nn.GraphConv(WIDTH, WIDTH, weight=False, bias=False)(g, x).view(-1, 2, 2)
    bias = ops.edge_softmax(g, ops.u_dot_v(g, h, h), norm_by="src")
    h = ops.gatv2_attention(g, h, h, h, h[0], bias=bias, dropout=0.5)
    h, weights = ops.dot_attention(g, h, h, h, dropout=0.5, get_attention=True)
    pairs = ops.sampled_op(h, h, *g.edges(), op="mul")
    out = ops.segment_reduce(g.in_degrees(), pairs * weights, "max") + ops.copy_u_max(g, h)
    return torch.autograd.grad(out.sum(), x)


@cache
def calls():
    """For each op, a call of each kind."""
    found = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            kind = [arg is None for arg in args], [arg for arg in args if isinstance(arg, bool)]
            # opcheck copies its arguments, and a copy of a handle that an op made finds nothing.
            named = dict(zip([arg.name for arg in func._schema.arguments], args, strict=False))
            if named.get("handle", True):
                found.setdefault(func.name(), {}).setdefault(repr(kind), (func, args))
            return func(*args, **kwargs or {})

    g, x = sample(5, 8)
    program = make_fx(lambda x: everything(g, x))(x)
    with Recorder():
        program(x.detach())
    return found


@pytest.mark.parametrize("name", REGISTERED)
def test_opcheck(name):
    for op, args in calls()[name].values():
        torch.library.opcheck(op, [leaf(arg) for arg in args])


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="needs a newer torch")
@pytest.mark.parametrize("name", REGISTERED)
def test_inductor_captures_no_op_in_a_cuda_graph(name):
    op = getattr(torch.ops.mpkernels, name.removeprefix("mpkernels::"))
    assert torch.Tag.cudagraph_unsafe in op.default.tags


def leaf(arg):
    is_float = isinstance(arg, torch.Tensor) and arg.is_floating_point()
    return arg.clone().requires_grad_() if is_float else arg
