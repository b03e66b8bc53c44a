"""What a signal handler raises always reaches the program, and ends a long native call."""

import _thread
import ast
import gc
import multiprocessing
import operator
import os
import signal
import sys
import threading
import time
from functools import cache, partial
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import _mpkernels as native
import pytest
import torch

import mpkernels as mp
from mpkernels import ops, sampling
from mpkernels._adjacency import adjacency
from mpkernels._adjacency.selection import renumber
from mpkernels._backends.cpu import memory
from mpkernels.geometry import farthest_point_sampler, neighbor_matching

NODES, EDGES = 2**16, 2**19


class Stop(RuntimeError):
    """Of a kind that the library catches from torch."""


def stop(*_):
    raise Stop


@pytest.fixture
def handle():
    before = signal.getsignal(signal.SIGUSR1)
    yield partial(signal.signal, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, before)


def watch(monkeypatch, name, before=tuple):
    """Calls ``before`` at the start of a binding. The list grows when the binding returns."""
    *path, name = name.split(".")
    owner, returns = getattr(native, *path) if path else native, []
    binding = getattr(owner, name)

    def watched(*args):
        time.sleep(0.11)  # Handlers are due ten times a second.
        steps = before, partial(binding, *args), partial(returns.append, None)
        return list(map(operator.call, steps))[1]  # Between builtins, Python runs no handler.

    monkeypatch.setattr(owner, name, watched)
    return returns


@cache
def edges():
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.randint(NODES, (2, EDGES), generator=generator))


def ones(*shape):
    return torch.ones(NODES, *shape, requires_grad=True)


def gradient(op, g, count):
    x = ones(2, 4)
    return torch.autograd.grad(op(g, *[x] * count).sum(), x)


def reordered(g):
    return g._adjacency.cached(adjacency._reordered, "v") is None


def visited(g):
    return sampling.RandomWalkNeighborSampler(g, 2, 0, 4, 2)(g.nodes()[:20_000]).edges()


LONG_CALLS = {
    "ArgmaxScatterPlan.run": lambda g: gradient(ops.copy_u_max, g, 1),
    "AttentionPlan.backward": lambda g: gradient(ops.dot_attention, g, 3),
    "AttentionPlan.forward": lambda g: ops.dot_attention(g, *[ones(2, 1)] * 3),
    "AttentionPlan.prepare": lambda g: gradient(ops.dot_attention, g, 3),
    "ContractionPlan.run": lambda g: ops.copy_u_sum(g, ones()),
    "Renumbering.number": lambda g: renumber([g._adjacency.src], NODES),
    "breadth_first": lambda g: mp.bfs_nodes_generator(g, [0, 1, 2]),
    "depth_first": lambda g: mp.dfs_edges_generator(g, 0)[-1],
    "farthest_points_float32": lambda g: farthest_point_sampler(ones(1).cumsum(0)[None], 9),
    "induced_edges": lambda g: mp.dataloading.SAINTSampler("node", NODES).sample(g, ()).edges(),
    "match_neighbours": neighbor_matching,
    "most_visited": visited,
    "random_walks": lambda g: sampling.random_walk(g, g.nodes(), length=2),
    "reorder_rows": reordered,
    "sample_edges": lambda g: g.sample_neighbors(g.nodes(), 2).edges(),
    "sample_labors": lambda g: sampling.sample_labors(g, g.nodes(), 2, "in", None, 1)[1],
    "softmax": lambda g: ops.edge_softmax(g, torch.ones(EDGES)),
    "sort_edges": lambda g: g.in_degrees(),
}


@pytest.mark.costly
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("binding", LONG_CALLS)
def test_a_handler_ends_a_call_or_lets_it_go_on(binding, threads, set_threads, handle, monkeypatch):
    def run(g):
        mp.seed(0)
        return LONG_CALLS[binding](g)

    set_threads(threads)
    expected, g = run(mp.graph(edges())), mp.graph(edges())
    returns = watch(monkeypatch, binding, partial(_thread.interrupt_main, signal.SIGUSR1))
    handle(stop)
    with pytest.raises(Stop):
        run(g)
    assert not returns

    # This one runs a kernel itself, as a handler that saves a checkpoint may.
    small, seen = mp.graph((edges()[0][:50_000] % 9, edges()[1][:50_000] % 9)), []

    def work(*_):
        monkeypatch.undo()
        seen.append((len(returns), ops.copy_u_sum(small, torch.ones(9, 16)).sum()))

    handle(work)
    torch.testing.assert_close(run(g), expected, rtol=0, atol=0)
    assert seen == [(0, 50_000 * 16)]


def walk_on_a_star(monkeypatch):
    """A few walks for the first thread, and a minute's worth for the second."""
    spokes = torch.arange(1, 10_000)
    star = mp.to_bidirected(mp.graph((spokes, spokes * 0), num_nodes=10_001))
    returns = watch(monkeypatch, "random_walks")
    timer = threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGUSR1))
    timer.start()
    with pytest.raises(Stop):
        sampling.node2vec_random_walk(star, [1] + [10_000] * 127 + [1] * 128, 0.01, 100, 10_000)
    timer.join()
    assert not returns


@pytest.mark.parametrize("threads", [1, 2])
def test_a_signal_ends_walks_that_one_thread_is_left_with(
    threads, set_threads, handle, monkeypatch
):
    set_threads(threads)
    handle(stop)
    walk_on_a_star(monkeypatch)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_signals_reach_a_child_that_another_thread_forked(handle, monkeypatch):
    handle(stop)
    child = multiprocessing.get_context("fork").Process(target=walk_on_a_star, args=[monkeypatch])
    parent = threading.Thread(target=child.start)
    parent.start(), parent.join(), child.join()
    assert child.exitcode == 0


def test_freeing_things_runs_no_python_code():
    """Python would drop the exception of a handler that ran there."""
    g = mp.graph(([0], [0]))
    g.ndata["x"] = torch.ones(1)
    held = [memory.empty((17 << 20,), torch.uint8), g._adjacency.handle]
    held += [ForkingPickler._extra_reducers[mp.DGLGraph](g), g]
    del g
    gc.collect()
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    held.clear()
    sys.setprofile(None)
    assert calls == []


def finalisers(tree):
    for node in ast.walk(tree):
        name = getattr(node, "name", None) or getattr(node, "attr", "")
        if name in ("__del__", "finalize", "WeakSet", "WeakKeyDictionary", "WeakValueDictionary"):
            yield node
        # A generator that is dropped half-way runs the ends of its blocks.
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            for block in ast.walk(node):
                if isinstance(block, ast.With | ast.Try):
                    yield from (n for n in ast.walk(block) if isinstance(n, ast.Yield))


def test_the_package_has_no_finaliser():
    sources = {path: ast.parse(path.read_text()) for path in Path(mp.__file__).parent.rglob("*.py")}
    assert not [(path, node.lineno) for path in sources for node in finalisers(sources[path])]
