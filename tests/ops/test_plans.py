"""A plan is cached by signature, so whatever else differs between two calls must still count."""

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError, ops

EDGES = [0, 1, 2, 2], [1, 2, 0, 1]
ROWS = torch.arange(6.0).view(3, 2)
SUMS = [[4, 5], [4, 6], [2, 3]]


@pytest.fixture
def g(device):
    """A graph that has run the plan for ``ROWS``."""
    g = mp.graph(EDGES, device=device)
    assert ops.copy_u_sum(g, ROWS.to(device)).tolist() == SUMS
    return g


@pytest.mark.parametrize(
    "spelling",
    [
        lambda x: x.T.contiguous().T,
        lambda x: torch.cat([x, x], 1)[:, 2:],
        lambda x: torch.cat([-x, x])[3:],
        lambda x: torch.complex(x, -x).conj().imag,
        torch.nn.Parameter,
    ],
)
def test_the_same_values_in_other_memory(g, spelling):
    assert ops.copy_u_sum(g, spelling(ROWS.to(g.device))).tolist() == SUMS


def test_another_graph_with_the_same_rows(g):
    other = mp.graph(([0, 0], [2, 2]), device=g.device)
    assert ops.copy_u_sum(other, ROWS.to(g.device)).tolist() == [[0, 0], [0, 0], [0, 2]]
    with pytest.raises(DGLError, match="3 rows, but there are 4"):
        ops.copy_u_sum(mp.add_nodes(g, 1), ROWS.to(g.device))


@pytest.mark.parametrize("nbytes", [0, 20])
def test_a_storage_that_shrank_after_the_plan_ran(g, nbytes):
    g.ndata["h"] = h = ROWS.to(g.device, copy=True)
    h.untyped_storage().resize_(nbytes)
    with pytest.raises(DGLError, match="storage was resized"):
        g.update_all(mp.function.copy_u("h", "m"), mp.function.sum("m", "out"))


def test_each_call_decides_on_gradients(g):
    x = ROWS.to(g.device, copy=True).requires_grad_()
    with torch.no_grad():
        assert not ops.copy_u_max(g, x).requires_grad
    ops.copy_u_max(g, x).sum().backward()
    assert x.grad.tolist() == [[0, 0], [1, 1], [2, 2]]


def freed(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize("change", [lambda x: x[:1], freed])
def test_an_argmax_that_a_hook_changed(g, change):
    x = ROWS.to(g.device, copy=True).requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, change):
        out = ops.copy_u_max(g, x)
    with pytest.raises(DGLError, match=r"has since become|storage was resized"):
        out.sum().backward()
