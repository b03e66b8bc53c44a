"""``fuse`` leaves a model as it was, but for its speed."""

import copy
import gc
import inspect
import io
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError, _torch
from mpkernels._deferring import WATCHERS
from mpkernels._fusion import scope
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, plain
from tests.torch_features.models import needs_recent_torch

FUSED = "sum and sum by an edge program"


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.norm = nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH)

    def forward(self, g, h, e):
        g = g.local_var()
        g.ndata["h"] = h
        g.apply_edges(fn.u_add_v("h", "h", "m"))
        m = g.edata.pop("m") + self.gate(e)
        g.edata["gate"] = m.sigmoid()
        g.update_all(fn.u_mul_e("h", "gate", "m"), fn.sum("m", "gated"))
        g.update_all(fn.copy_e("gate", "m"), fn.sum("m", "gates"))
        return g.ndata["gated"] / (g.ndata["gates"] + 1), e + self.norm(m).relu_()


def inputs():
    torch.manual_seed(0)
    return graph(), torch.randn(NODES, WIDTH), torch.randn(EDGES, WIDTH)


def explained(model):
    with mp.explain() as report:
        results = model(*inputs())
    assert [type(x) for x in results] == [torch.Tensor] * 2
    return results, str(report)


def pickled(model):
    torch.save(model, file := io.BytesIO())
    assert b"_fusion" not in file.getvalue()
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def test_a_module_is_changed_in_place():
    model = Gated()
    original = copy.deepcopy(model)
    assert mp.fuse(mp.fuse(model)) is model
    assert type(model) is Gated
    assert inspect.signature(model.forward) == inspect.signature(original.forward)
    results, report = explained(model)
    assert FUSED in report
    assert "Gated.forward" in report
    torch.testing.assert_close(results, original(*inputs()))
    torch.testing.assert_close(model.state_dict(), original.state_dict())


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickled(pickled(x))])
def test_a_copy_is_fused_and_has_its_own_weights(copied):
    model = mp.fuse(Gated())
    other = copied(model)
    expected = model(*inputs())
    nn.init.zeros_(model.gate.weight)
    results, report = explained(other)
    assert FUSED in report
    torch.testing.assert_close(results, expected)


def test_it_decorates_methods_and_nests():
    class Outer(nn.Module):
        inner = mp.fuse(Gated())

        @mp.fuse
        def forward(self, g, h, e):
            """Two layers."""
            return self.inner(g, *self.inner(g, h, e))

    with mp.explain() as report:
        results = Outer()(*inputs())
    assert len(report.calls) == 1
    assert Outer.forward.__doc__ == "Two layers."
    with plain():
        torch.testing.assert_close(results, Outer()(*inputs()))


@pytest.mark.parametrize("given", [None, Gated, 3])
def test_it_refuses_what_is_no_module_or_function(given):
    with pytest.raises(DGLError, match="takes a module or a function"):
        mp.fuse(given)


def test_threads_do_not_see_each_other():
    inside, done = threading.Event(), threading.Event()
    g, h, _ = inputs()

    @mp.fuse
    def waits(g):
        rows = mp.ops.u_add_v(g, h, h)
        inside.set()
        done.wait(10)
        return type(rows), rows * 2

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(waits, g)
        inside.wait(10)
        expected = mp.ops.u_add_v(g, h, h)
        assert type(expected) is torch.Tensor
        assert FUSED in explained(mp.fuse(Gated()))[1]
        done.set()
    kind, rows = future.result()
    assert kind is not torch.Tensor
    torch.testing.assert_close(rows, expected * 2)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_error_leaves_no_mode_patch_or_deferred_field(error):
    (g, h, _), enter = inputs(), torch.autograd.graph.saved_tensors_hooks.__enter__

    @mp.fuse
    def fails(g):
        g.edata["kept"] = h[g.edges()[0]] * 2
        raise error

    with pytest.raises(error):
        fails(g)
    assert type(g.edata["kept"]) is torch.Tensor
    assert g.edata["kept"].equal(h[g.edges()[0]] * 2)
    assert not (_torch.has_function_modes() or WATCHERS or "apply" in vars(_torch.FunctionBase))
    assert torch.autograd.graph.saved_tensors_hooks.__enter__ is enter
    assert FUSED in explained(mp.fuse(Gated()))[1]


def test_native_code_that_is_handed_a_deferred_tensor_is_an_error():
    g, h, _ = inputs()
    with pytest.raises(RuntimeError, match="handed straight to native code"):
        mp.fuse(lambda g: torch.utils.dlpack.to_dlpack(mp.ops.u_add_v(g, h, h)))(g)


def test_a_step_leaves_no_cycle():
    def run():
        g, h, e = inputs()
        sum(x.sum() for x in model(g, h.requires_grad_(), e)).backward()
        return [weakref.ref(x) for x in (g, g._adjacency, h, e)]

    model = mp.fuse(Gated())
    gc.disable()
    try:
        assert [ref() for ref in run()] == [None] * 4
    finally:
        gc.enable()


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_checkpoints(inside, reentrant):
    def gradients(fuse):
        g, h, e = inputs()
        layer = Gated() if inside else fuse(Gated())

        def model(g, h, e):
            e = e * h[g.edges()[0]]
            return checkpoint(layer, g, h, e, use_reentrant=reentrant)

        results = (fuse(model) if inside else model)(g, h.requires_grad_(), e)
        sum(x.square().sum() for x in results).backward()
        return h.grad, layer.gate.weight.grad

    torch.testing.assert_close(gradients(mp.fuse), gradients(lambda x: x), rtol=1e-4, atol=1e-4)


@needs_recent_torch
@pytest.mark.parametrize("how", ["compile", "export", "grad", "compiled inside"])
def test_it_steps_aside(how):
    model = Gated().eval()
    g, h, e = inputs()
    expected = model(g, h, e)
    if how == "compiled inside":
        model.norm = torch.compile(model.norm, backend="eager")
    mp.fuse(model)
    if how == "compile":
        model = torch.compile(model, backend="eager", fullgraph=True)
    elif how == "export":
        model = torch.export.export(model, (g, h, e)).module()
    found = torch.func.vjp(lambda h: model(g, h, e), h)[0] if how == "grad" else model(g, h, e)
    torch.testing.assert_close(found, expected)


def test_small_graphs_are_not_watched(monkeypatch):
    monkeypatch.setattr(scope, "THRESHOLD", 400_000)
    assert "too small" in explained(mp.fuse(Gated()))[1]


def test_a_model_that_defers_nothing_is_watched_only_now_and_then():
    watched = []
    model = mp.fuse(lambda g: watched.append(bool(WATCHERS)))
    for g in [graph()] * 60 + [mp.rand_graph(NODES, EDGES + 1)]:
        model(g)
    assert [i for i, each in enumerate(watched) if each] == [0, 51, 60]


def test_a_profiler_that_records_shapes():
    def program(g, p):
        with torch.profiler.profile(record_shapes=True):
            return mp.fuse(Gated().double())(g, p.x, p.e)

    agree(lambda g, p: (torch.manual_seed(0), program(g, p))[1])


def test_bits_repeat_for_any_thread_count(set_threads):
    g = mp.rand_graph(300, 30_000)
    h, e = torch.randn(300, WIDTH, requires_grad=True), torch.randn(30_000, WIDTH)

    @mp.fuse
    def model(g):
        m = nn.functional.batch_norm(h[g.edges()[0]] * e, None, None, training=True)
        return mp.ops.u_mul_e_sum(g, h, m.sigmoid())

    def run(threads):
        set_threads(threads)
        return (out := model(g)), torch.autograd.grad(out, h, out)[0]

    torch.testing.assert_close(run(1), run(3), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("add", "is_fused"),
    [
        (lambda out, src, dst, m: out.index_add(0, dst, m), True),
        (lambda out, src, dst, m: out.index_add_(0, src, m), True),
        (lambda out, src, dst, m: out.scatter_add_(0, dst[:, None].expand_as(m), m), True),
        (lambda out, src, dst, m: out.index_add(0, dst, m, alpha=2), False),
        (lambda out, src, dst, m: out.index_add(0, dst.flip(0), m), False),
        (lambda out, src, dst, m: out.scatter_add(0, dst[:, None], m[:, :1]), False),
        (lambda out, src, dst, m: out.scatter_add(0, torch.stack([dst, src] * 4, 1), m), False),
    ],
)
def test_a_sum_by_hand(add, is_fused):
    @mp.fuse
    def program(g, p):
        src, dst = g.edges()
        earlier = p.x[dst] * 2
        return add(p.x, src, dst, (p.x[src] * p.y[dst] + p.e).tanh()), earlier, p.x

    assert ("sum by" in agree(program)) == is_fused


def test_the_same_layer_on_another_graph_is_no_repeat():
    @mp.fuse
    def program(g, p):
        negatives = mp.graph((g.edges()[0], g.edges()[1].flip(0)), num_nodes=NODES)
        return [
            mp.ops.copy_e_sum(each, (mp.ops.u_mul_v(each, p.x, p.y) @ p.W).relu()).clone()
            for each in (g, negatives)
        ]

    assert "repeats" not in agree(program)


def test_work_on_the_destinations_of_another_graph_that_has_unread_sources():
    @mp.fuse
    def program(g, p):
        other = mp.graph((g.edges()[0], torch.arange(EDGES) % NODES), num_nodes=NODES)
        return mp.ops.copy_e_sum(g, mp.ops.copy_v(other, p.y).sin() * p.e)

    assert "work on nodes" in agree(program)
