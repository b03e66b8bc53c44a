"""What no emulator shows: streams, capture, contexts and cards."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import mpkernels
from mpkernels import DGLError, ops
from tests.ops import cases

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
two_cards = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no second GPU")

SPIN_CYCLES = 200_000_000  # About 0.1 s: far longer than it takes to queue a step.


def step(g, x):
    """A loss and its gradient, through every family of kernels."""
    x = x.detach().requires_grad_()
    weights = ops.edge_softmax(g, ops.u_dot_v(g, x, x) / 64)
    h = ops.u_mul_e_sum(g, x, weights) + ops.copy_u_max(g, x) + ops.copy_u_mean(g, x)
    with g.local_scope():
        g.ndata["h"] = h
        loss = mpkernels.mean_nodes(g, "h").square().sum() + h.square().mean()
    return loss.detach(), *torch.autograd.grad(loss, x)


def assert_same_bits(actual, expected):
    for pair in zip(actual, expected, strict=True):
        cases.assert_same(*pair)


@pytest.fixture
def prepared():
    """A batch with hubs that has run a step, features, and that step's results."""
    g = mpkernels.batch([cases.hubs(degree, "cuda:0").graph for degree in (5, 1000)])
    x = torch.randn(g.num_nodes(), 16, device="cuda:0")
    expected = step(g, x)
    torch.cuda.synchronize()
    return g, x, expected


def test_a_step_agrees_with_the_cpu(prepared):
    g, x, expected = prepared
    torch.testing.assert_close(step(g.cpu(), x.cpu()), expected, check_device=False)


def test_kernels_run_on_the_current_stream(prepared):
    g, x, expected = prepared
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # Allocating from the driver could synchronise, so fill this stream's pool first.
        step(g, late)
        # A kernel on any other stream would run early, and read zeros.
        torch.cuda._sleep(SPIN_CYCLES)
        actual = step(g, late.copy_(x))
    torch.cuda.synchronize()
    assert_same_bits(actual, expected)


def test_a_training_step_is_captured_and_replayed(prepared):
    g, x, _ = prepared
    trained, captured = x.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        trained -= step(g, trained)[1]
    for _ in range(3):
        captured.replay()
        x = x - step(g, x)[1]
        cases.assert_same(trained, x)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_prepared_graph_never_synchronises(prepared):
    g, x, _ = prepared
    step(g, x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.cuda._sleep(10 * SPIN_CYCLES)
        spun = torch.cuda.current_stream().record_event()
        step(g, x)
        # The debug mode sees only torch's own calls. This sees the driver's too.
        assert not spun.query()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_fresh_thread_has_no_context_yet(prepared):
    g, x, expected = prepared
    with ThreadPoolExecutor(1) as pool:
        assert_same_bits(pool.submit(step, g, x).result(), expected)


def test_a_tensor_on_the_host_is_refused(prepared):
    g, x, _ = prepared
    with pytest.raises(DGLError, match="cpu"):
        ops.copy_u_sum(g, x.cpu())


@two_cards
def test_a_card_that_is_not_the_current_one(prepared):
    g, x, expected = prepared
    actual = step(g.to("cuda:1"), x.to("cuda:1"))
    assert torch.cuda.current_device() == 0
    assert actual[1].device == torch.device("cuda:1")
    torch.testing.assert_close(actual, expected, check_device=False)
    assert_same_bits(step(g, x), expected)


@two_cards
def test_a_tensor_on_another_card_is_refused(prepared):
    g, x, _ = prepared
    with pytest.raises(DGLError, match="cuda:1"):
        ops.copy_u_sum(g, x.to("cuda:1"))
