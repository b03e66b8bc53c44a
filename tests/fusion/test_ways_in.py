"""Every way to pass messages is fused, and ``explain`` and the switches do as they say."""

import inspect
import threading

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import _torch
from mpkernels._fusion import scope
from tests.fusion.both import NODES, agree, graph, on_edges, reduced


def send(edges):
    return {"m": (edges.src["x"].exp() * edges.dst["y"] + edges.data["w"]).tanh()}


def receive(nodes):
    m = nodes.mailbox["m"]
    return {"y": (m.softmax(1) * m).sum(1) / m.shape[1] + nodes.data["y"]}


def on_block(g, *functions):
    block = mp.to_block(g.in_subgraph([5, 0, 2]), [5, 0, 2])
    block.update_all(*functions)
    return block.dstdata["y"]


def on_types(g, *functions):
    src, dst = g.edges()
    typed = mp.heterograph({("a", "r", "b"): (src, dst), ("b", "q", "b"): (dst, src)})
    for ntype in typed.ntypes:
        typed.nodes[ntype].data.update({n: x[: typed.num_nodes(ntype)] for n, x in g.ndata.items()})
    for etype in typed.etypes:
        typed.edges[etype].data["w"] = g.edata["w"]
    typed.multi_update_all({"r": functions, "q": functions}, "sum")
    return typed.nodes["b"].data["y"]


def with_initializer(g, *functions):
    g.set_n_initializer(lambda shape, dtype, *_: torch.full(shape, 7, dtype=dtype))
    g.update_all(*functions)


WAYS = {
    "update_all": lambda g, *f: g.update_all(*f, lambda nodes: {"y": nodes.data["y"] * 2}),
    "some edges": lambda g, *f: g.send_and_recv([30, 2, 11, 7, 8, 9, 20], *f),
    "all edges": lambda g, *f: g.send_and_recv(g.edges("eid"), *f),
    "pull": lambda g, *f: g.pull([0, 6, 3, 1], *f),
    "push": lambda g, *f: g.push([1, 2], *f),
    "prop_nodes": lambda g, *f: g.prop_nodes([[2, 3], [4, 5, 2]], *f),
    "block": on_block,
    "types": on_types,
    "initializer": with_initializer,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "functions",
    [(send, fn.mean("m", "y")), (send, receive), (fn.v_sub_u("y", "x", "m"), receive)],
)
def test_each_way_in(way, functions):
    def program(g, p):
        found = WAYS[way](g, *functions)
        return g.ndata["y"] if found is None else found

    report = agree(program)
    assert "fused" in report
    assert "stopped" not in report


def test_apply_edges_on_some_edges():
    report = agree(lambda g, p: g.apply_edges(send, [9, 3, 3, 20]) or g.edata["m"])
    assert "messages by an edge program" in report


def test_on_each_back_end(device):
    g = graph().to(device)
    x = torch.randn(NODES, 4, device=device, requires_grad=True)
    g.ndata.update(x=x, y=x)
    g.edata["w"] = torch.ones(g.num_edges(), 1, device=device)

    def run():
        with g.local_scope():
            g.update_all(send, receive)
            return g.ndata["y"], torch.autograd.grad(g.ndata["y"].sum(), x)

    fused = run()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPKERNELS_FUSE", "0")
        torch.testing.assert_close(fused, run())


def test_threads_record_side_by_side():
    barrier, found = threading.Barrier(2, timeout=10), {}

    def run(factor):
        def scaled(edges):
            m = edges.src["x"] * factor
            barrier.wait()
            return {"m": m}

        g = graph()
        g.ndata["x"] = torch.ones(NODES)
        g.update_all(scaled, fn.max("m", "y"))
        found[factor] = g.ndata["y"][1].item()

    threads = [threading.Thread(target=run, args=[factor]) for factor in (2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {2: 2, 3: 3}


def test_explain_names_the_call_and_the_line_that_stopped_it():
    def flipped(edges):
        return {"m": edges.src["x"].flip(1)}

    g = graph()
    g.ndata["x"] = torch.ones(NODES, 2)
    with mp.explain() as report:
        for _ in range(2):
            g.update_all(flipped, fn.sum("m", "y"))
            line = inspect.currentframe().f_lineno - 1
    g.apply_edges(flipped)
    call, _ = report.calls
    assert (call.file, call.line) == (__file__, line)
    assert call.stopped == [f"flip, at {__file__}:{flipped.__code__.co_firstlineno + 1}"]
    assert str(report).startswith(f"{__file__}:{line}: {flipped.__qualname__}, sum('m', 'y') (2 ")


def test_explain_names_an_op_of_ours():
    assert "stopped: segment_reduce, at" in agree(
        reduced(lambda u, v, p: u * mp.ops.segment_reduce([len(v)], v))
    )


def test_what_turns_fusing_off(monkeypatch):
    program = on_edges(lambda u, v, p: u * v)
    with monkeypatch.context() as patch:
        patch.setattr(scope, "THRESHOLD", 1000)
        assert "too small" in agree(program)
    with monkeypatch.context() as patch:
        patch.setattr(_torch, "can_fuse", False)
        assert "lacks a name" in agree(program)
    with monkeypatch.context() as patch:
        patch.setenv("MPKERNELS_FUSE", "0")
        assert "stopped: MPKERNELS_FUSE=0" in agree(program)
    with torch.overrides.BaseTorchFunctionMode():
        assert "another mode" in agree(program)


def test_a_default_device_does_not():
    with torch.device("cpu"):
        assert "stopped" not in agree(reduced(lambda u, v, p: (u * v).tanh()))


@pytest.mark.slow
@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_compiled_function_inside_a_recorded_one(fullgraph):
    compiled = torch.compile(lambda x: x.sin() * 2, backend="eager", fullgraph=fullgraph)
    agree(reduced(lambda u, v, p: compiled(u * v) + u))
