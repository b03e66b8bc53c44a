"""``torch.compile``: whole models, few compilations, and the graph's caches."""

import gc
import weakref

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import config as inductor_config
from torch.utils.checkpoint import checkpoint

import mpkernels
import mpkernels.function as fn
from mpkernels import DGLError, nn, ops
from tests.torch_features.models import (
    WIDTH,
    Attentions,
    Convolutions,
    Handwritten,
    assert_same_step,
    needs_recent_torch,
    sample,
    step,
)


def whole(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def assert_compiles(function, g, x, **options):
    assert_same_step(whole(function, **options), Function(function), g, x)


class Function(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


class Small(torch.nn.Module):
    def forward(self, g, x):
        return nn.AvgPooling()(g, ops.copy_u_sum(g, x))


@pytest.fixture
def _plain_inductor():
    """Inductor's probes of the processor and its precompiled headers cost more than these tests."""
    with inductor_config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False}):
        yield


@pytest.mark.parametrize(
    "make", [pytest.param(Handwritten, marks=needs_recent_torch), Convolutions, Attentions]
)
def test_one_compilation_serves_batches_of_any_size(make):
    model, counter = make(), CompileCounterWithBackend("eager")
    compiled = whole(model, counter, dynamic=True)
    for sizes in [(5, 8), (7, 3, 11), (4,) * 9]:
        assert_same_step(compiled, model, *sample(*sizes))
    assert counter.frame_count == 1


@pytest.mark.parametrize(
    "make",
    [
        Small,
        pytest.param(Handwritten, marks=[needs_recent_torch, pytest.mark.slow]),
        pytest.param(Convolutions, marks=pytest.mark.slow),
        pytest.param(Attentions, marks=pytest.mark.slow),
    ],
)
def test_a_stream_of_fresh_graphs_and_batches_compiles_three_times(make):
    model, counter = make(), CompileCounterWithBackend("aot_eager")
    compiled = whole(model, counter)
    for sizes in [(9,), (12,), (30,), (5, 8), (7, 3, 11), (4,) * 9, (17,), (6, 9)]:
        assert_same_step(compiled, model, *sample(*sizes))
    assert counter.frame_count <= 3


@needs_recent_torch
@pytest.mark.usefixtures("_plain_inductor")
@pytest.mark.slow
def test_inductor_runs_a_stream_of_batches():
    def model(g, x):
        h = x.view(-1, 2, 2)
        with g.local_scope():
            g.ndata["h"] = ops.dot_attention(g, h, h, h)
            g.apply_edges(fn.u_dot_v("h", "h", "score"))
            g.edata["a"] = ops.edge_softmax(g, g.edata["score"], norm_by="src")
            g.update_all(fn.u_mul_e("h", "a", "m"), fn.max("m", "h"))
            return mpkernels.mean_nodes(g, "h")

    counter = CompileCounterWithBackend("inductor")
    compiled = whole(model, counter)
    for sizes in [(5, 8), (7, 3, 11), (4,) * 9]:
        assert_same_step(compiled, Function(model), *sample(*sizes))
    assert counter.frame_count == 2


@needs_recent_torch
@pytest.mark.usefixtures("_plain_inductor")
def test_inductor_trains_through_the_kernels():
    def model(g, x):
        return ops.u_mul_e_sum(g, x, ops.edge_softmax(g, ops.u_dot_v(g, x, x)))

    assert_compiles(model, *sample(9), backend="inductor")


@needs_recent_torch
@pytest.mark.usefixtures("_plain_inductor")
def test_inductor_keeps_the_check_for_nodes_without_in_edges():
    layer = nn.GraphConv(WIDTH, WIDTH, norm="none", weight=False, bias=False)
    compiled, x = whole(layer, "inductor"), torch.ones(2, WIDTH)
    assert torch.equal(compiled(mpkernels.graph(([0, 1], [1, 0])), x), x)
    with pytest.raises(DGLError, match="such as node 0"):
        compiled(mpkernels.graph(([0, 1], [1, 1])), x)


@pytest.mark.parametrize("sizes", [(9,), (5, 8)])
def test_a_fixed_graph_is_sorted_once_each_way(sizes, sorts):
    def model(g, x):
        weights = ops.edge_softmax(g, ops.u_dot_v(g, x, x), norm_by="src")
        return nn.SumPooling()(g, ops.u_div_e_mean(g, x, weights) * g.in_degrees()[:, None])

    compiled, (g, x) = whole(model), sample(*sizes)
    for call in (compiled, compiled, model):
        step(Function(model), g, x, call)
        assert len(sorts) == 2


def test_a_backward_pass_outlives_its_graph_and_then_frees_it():
    compiled, (g, x) = whole(ops.copy_u_mean), sample(9)
    expected = torch.autograd.grad(compiled(g, x).sum(), x)
    twin = mpkernels.graph(g.edges())  # Dynamo may hold on to the graph that it traced.
    ids = weakref.ref(twin._adjacency.src)
    gc.disable()
    try:
        out = compiled(twin, x)
        del twin
        torch.testing.assert_close(torch.autograd.grad(out.sum(), x), expected)
        del out
        assert ids() is None
    finally:
        gc.enable()


def test_dropout_draws_as_in_eager_mode():
    model, (g, x) = Attentions(dropout=0.4), sample(9)
    steps = []
    for call in (whole(model), model):
        torch.manual_seed(1)
        steps.append(step(model, g, x, call))
    torch.testing.assert_close(*steps)


@needs_recent_torch
def test_ops_that_make_their_own_structure():
    def model(g, x):
        src, dst = g.edges()
        pairs = ops.sampled_op(x, x, src, dst, "mul")
        weights = ops.edge_softmax(g, pairs[:5], eids=torch.arange(5))
        g = g.local_var()
        g.ndata["x"] = x
        g.apply_edges(fn.u_sub_v("x", "x", "d"), edges=torch.arange(5))
        runs = ops.segment_reduce(g.in_degrees(), pairs + g.edata["d"], "max")
        runs = runs * g.out_degrees(src[:1])
        return runs + weights.square().sum() + ops.segment_softmax(g.batch_num_nodes(), x)

    assert_compiles(model, *sample(5, 8))


def test_bad_ids_are_found_when_the_program_runs():
    compiled, x = whole(ops.sampled_op), torch.ones(3)
    assert compiled(x, x, torch.tensor([0, 1, 2])).tolist() == [2, 2, 2]
    with pytest.raises(DGLError, match="found 3"):
        compiled(x, x, torch.tensor([0, 1, 3]))


def test_a_graph_without_edges():
    def model(g, x):
        h = ops.dot_attention(g, *[x.view(-1, 2, 2)] * 3)
        return ops.u_div_e_max(g, h, ops.edge_softmax(g, ops.u_dot_v(g, h, h)))

    assert_compiles(model, mpkernels.graph(([], []), num_nodes=9), sample(9)[1])


def test_autocast():
    model, (g, x) = Convolutions(), sample(5, 8)
    with torch.autocast("cpu"):
        torch.testing.assert_close(whole(model)(g, x), model(g, x))


def test_symbolic_widths():
    def model(g, x):
        return ops.u_mul_e_max(g, x, ops.edge_softmax(g, ops.u_dot_v(g, x, x)))

    assert_compiles(model, *sample(9), dynamic=True)


@needs_recent_torch
def test_heterogeneous_graphs_and_blocks():
    hetero = mpkernels.heterograph(
        {("a", "r", "b"): ([0, 1, 2], [0, 0, 1]), ("b", "s", "b"): ([0, 1], [1, 0])}
    )
    block = mpkernels.create_block(([0, 1, 2], [0, 0, 1]))
    layer = nn.SAGEConv(WIDTH, WIDTH, "mean")

    def model(graphs, x):
        g, block = graphs
        with g.local_scope():
            g.nodes["a"].data["h"], g.nodes["b"].data["h"] = x, layer(block, x)
            passing = fn.copy_u("h", "m"), fn.mean("m", "out")
            g.multi_update_all({"r": passing, "s": passing}, "sum")
            return g.nodes["b"].data["out"] + ops.copy_u_max(g["r"], x)

    assert_compiles(model, (hetero, block), torch.randn(3, WIDTH, requires_grad=True))


@needs_recent_torch
def test_fields_that_a_compiled_function_sets_stay():
    def model(g, x):
        g.ndata["x"] = x
        g.update_all(fn.copy_u("x", "m"), fn.sum("m", "h"))

    g, x = sample(9)
    whole(model)(g, x)
    assert torch.equal(g.ndata["h"], ops.copy_u_sum(g, x))


@pytest.mark.filterwarnings("ignore")
def test_work_on_structure_runs_between_the_compiled_parts():
    def model(g, x):
        looped = mpkernels.batch([mpkernels.add_self_loop(g), g.reverse()])
        return nn.AvgPooling()(looped, ops.copy_u_sum(looped, x.repeat(2, 1).sin()))

    compiled = torch.compile(model, backend="eager")
    for size in (9, 12):
        assert_same_step(compiled, Function(model), *sample(size))


@needs_recent_torch
def test_a_checkpoint_inside_a_compiled_function():
    model = Handwritten()

    def saving(g, x):
        return checkpoint(model, g, x, use_reentrant=False)

    assert_same_step(whole(saving), model, *sample(5, 8))


def test_a_graph_that_a_compiled_function_first_uses_in_inference_mode_still_trains():
    compiled, (g, x) = whole(ops.copy_u_max), sample(5, 8)
    with torch.inference_mode():
        compiled(g, x)
    assert_same_step(compiled, Function(ops.copy_u_max), g, x)


def test_transforms_inside_a_compiled_function():
    g, x = sample(9)

    def model(x):
        h = ops.dot_attention(g, *[x.view(-1, 2, 2)] * 3)
        return ops.copy_e_max(g, ops.edge_softmax(g, ops.u_dot_v(g, h, h))).square().sum()

    def derivatives(x):
        return torch.func.grad(model)(x), torch.func.jvp(model, (x,), (x.cos(),))[1]

    x = x.detach()
    torch.testing.assert_close(whole(derivatives)(x), derivatives(x))
