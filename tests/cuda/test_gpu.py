"""What no emulator shows: streams, capture, contexts and cards."""

import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import mpkernels
from mpkernels import DGLError, dataloading, distributed, nn, ops
from mpkernels._backends import cpu, cuda
from mpkernels._backends.attention import Attention
from mpkernels._primitives import programs
from tests.cuda.cases import assert_same_bits
from tests.cuda.test_features import trained
from tests.ops import cases

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
two_cards = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no second GPU")

SPIN_CYCLES = 200_000_000  # About 0.1 s: far longer than it takes to queue a step.


def step(g, x):
    """A loss and its gradient, through every family of kernels."""
    x = x.detach().requires_grad_()
    weights = ops.edge_softmax(g, ops.u_dot_v(g, x, x) / 64)
    h = ops.u_mul_e_sum(g, x, weights) + ops.copy_u_max(g, x) + ops.copy_u_mean(g, x)
    heads = x.view(-1, 2, 8)
    for attended in (
        ops.dot_attention(g, heads, heads, heads, edge_weight=weights),
        ops.gat_attention(g, heads[..., 0], heads[..., 1], heads, bias=weights),
        ops.gatv2_attention(g, heads, heads, heads, heads[0]),
    ):
        h = h + attended.flatten(1)
    product = programs.operand(0, "u", [16]) * programs.operand(1, "shared", [16])
    gate = programs.Output(programs.apply("tanh", product.sum([0])) * product, "v", "mean")
    h = h + programs.run(g._adjacency, [gate], [x, x[0] / 16])[0]
    with g.local_scope():
        g.ndata["h"] = h
        loss = mpkernels.mean_nodes(g, "h").square().sum() + h.square().mean()
    return loss.detach(), *torch.autograd.grad(loss, x)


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
    actual = step(g.cpu(), x.cpu())
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-4, check_device=False)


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
    learned, captured = x.clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        learned -= step(g, learned)[1]
    for _ in range(3):
        captured.replay()
        x = x - step(g, x)[1]
        cases.assert_same(learned, x)


def test_a_capture_may_share_the_stream_of_its_warm_up():
    """The longest row's length arrives between the two."""
    g, x = cases.uniform(50, 400, "cuda:0").graph, torch.randn(50, 16, device="cuda:0")
    side, captured = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        ops.copy_u_sum(g, x)
        torch.cuda._sleep(SPIN_CYCLES)
        expected = ops.copy_u_sum(g, x)
    with torch.cuda.graph(captured, stream=side):
        actual = ops.copy_u_sum(g, x)
    captured.replay()
    assert x.cpu().pin_memory().is_pinned()  # torch queries the events of freed pinned memory.
    cases.assert_same(actual, expected)


def test_inductors_cuda_graphs_follow_the_graph_that_is_given():
    def model(g, x):
        return ops.copy_u_sum(g, x.sin()).cos()

    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    x = torch.randn(50, 16, device="cuda:0")
    for _ in range(4):  # It warms up, records, and then replays.
        g = cases.uniform(50, 400, "cuda:0").graph
        torch.testing.assert_close(compiled(g, x), model(g, x))


def dropping(g, x):
    """An attention with dropout, and its gradient."""
    x = x.detach().requires_grad_()
    heads = x.view(-1, 2, 8)
    out = ops.dot_attention(g, heads, heads, heads, dropout=0.5)
    return out.detach(), *torch.autograd.grad(out.square().sum(), x)


def test_each_replay_draws_new_dropout(prepared):
    g, x, _ = prepared
    dropping(g, x)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        results = dropping(g, x)

    def replay():
        captured.replay()
        return [result.clone() for result in results]

    torch.manual_seed(1)
    first, second = replay(), replay()
    assert not torch.equal(first[0], second[0])
    # Eager calls take the same seeds from the generator, so each gradient fits its own draws.
    torch.manual_seed(1)
    assert_same_bits(dropping(g, x), first)
    assert_same_bits(dropping(g, x), second)


def test_a_seed_draws_as_on_the_cpu():
    spec, seed = Attention("dot", 1.0, 0.0, 0.3), torch.tensor(2**62 + 12345)
    cases.assert_same(
        cuda.dropout_scales(spec, seed.cuda(), 1000, 3, torch.float32),
        cpu.dropout_scales(spec, seed, 1000, 3, torch.float32),
    )


def test_attention_stores_nothing_for_each_edge():
    g = cases.uniform(1000, 1_000_000, "cuda:0").graph
    x = torch.randn(1000, 16, device="cuda:0")
    dropping(g, x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    dropping(g, x)
    assert torch.cuda.max_memory_allocated() - before < 2 * g.num_edges()  # half a float each


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_prepared_graph_never_synchronises(prepared):
    g, x, _ = prepared
    step(g, x)
    dropping(g, x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        torch.cuda._sleep(10 * SPIN_CYCLES)
        spun = torch.cuda.current_stream().record_event()
        step(g, x)
        dropping(g, x)
        # The debug mode sees only torch's own calls. This sees the driver's too.
        assert not spun.query()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_fresh_minibatch_waits_only_to_check_in_degrees():
    g = cases.uniform(500, 5000, "cpu").graph.add_self_loop()
    loader = dataloading.DataLoader(
        g, torch.arange(200), dataloading.NeighborSampler([5]), "cuda:0", batch_size=100
    )
    layers = nn.GraphConv(8, 8).cuda(), nn.SAGEConv(8, 8, "mean").cuda()
    for _, _, (block,) in loader:  # The first also loads the kernels.
        x = torch.randn(block.num_src_nodes(), 8, device="cuda:0", requires_grad=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                sum(layer(block, x) for layer in layers).sum().backward()
            finally:
                torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(each.message) for each in caught) == 1


def test_a_stream_waits_for_the_edges_that_another_is_sorting(prepared):
    g, x, _ = prepared
    expected = ops.copy_u_sum(g, x)
    fresh = mpkernels.graph(g.edges(), num_nodes=g.num_nodes())
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SPIN_CYCLES)
        fresh.in_degrees()
    cases.assert_same(ops.copy_u_sum(fresh, x), expected)


def test_a_recorded_graph_may_be_dropped_while_a_stream_reads_it(prepared):
    g, x, expected = prepared
    dropped, side = g.cpu().to("cuda:0"), torch.cuda.Stream()
    step(dropped, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        step(dropped, x)  # fills this stream's pool
        torch.cuda._sleep(SPIN_CYCLES)
        actual = step(dropped.record_stream(side), x)
    del dropped
    overwriting = [torch.zeros(2**n, device="cuda:0") for n in range(7, 14) for _ in range(20)]
    torch.cuda.synchronize()
    del overwriting
    assert_same_bits(actual, expected)


def test_a_pinned_graph_is_sent_without_waiting(prepared):
    g, x, expected = prepared
    host = g.cpu()
    host.ndata["x"] = x.cpu()
    assert host.pin_memory_().is_pinned() and host.ndata["x"].is_pinned()
    sent = host.to("cuda:0", non_blocking=True)
    assert_same_bits(step(sent, sent.ndata["x"]), expected)
    assert not (host.unpin_memory_().is_pinned() or host.ndata["x"].is_pinned())


@pytest.mark.parametrize("home", ["pinned", "cuda:0"])
def test_a_loader_samples_a_graph_that_is_pinned_or_on_the_card(home):
    g, is_pinned = cases.uniform(50, 400, "cpu").graph, home == "pinned"
    g.ndata["id"] = torch.arange(50)
    g = g.pin_memory_() if is_pinned else g.to(home)
    seeds, sampler = torch.arange(20, device=g.device), dataloading.NeighborSampler([3])
    ((sources, _, (block,)),) = dataloading.DataLoader(
        g, seeds, sampler, batch_size=20, use_uva=is_pinned
    )
    assert block.device.type == "cuda"
    cases.assert_same(block.srcdata["id"], sources)


def test_an_lstm_aggregator_trains_on_cudnn():
    g, x, layer = cases.small("cpu").graph, torch.randn(7, 4), nn.SAGEConv(4, 3, "lstm")
    actual = trained(copy.deepcopy(layer).cuda(), g.to("cuda:0"), x.cuda())
    torch.testing.assert_close(actual, trained(layer, g, x), rtol=1e-2, atol=1e-2)  # as TF32


def test_a_part_goes_to_the_card_in_an_nccl_group(tmp_path):
    distributed.partition(cases.small("cpu").graph, 1, tmp_path, [0] * 7)
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        assert distributed.load_part(tmp_path).graph.device == torch.device("cuda:0")
    finally:
        torch.distributed.destroy_process_group()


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
