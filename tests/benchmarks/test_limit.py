"""The bare loops touch the rows that they claim to. Nothing here asserts a timing."""

import multiprocessing
import signal

import pytest
import torch

from benchmarks import limit
from benchmarks.bare_loop import BareLoop, Rows, Stream
from benchmarks.graphs import GRAPHS
from benchmarks.results import BOTH, FORWARD, US, Cell, Results
from benchmarks.targets import verdicts
from tests.backends.fences import fenced


@pytest.mark.parametrize(("text", "orders"), [("x:u -> out:v", "v"), ("x:u -> out:e", "ev")])
def test_every_way_writes_the_whole_output(monkeypatch, text, orders):
    edges = GRAPHS["tiny"]()
    rows = len(edges) if text.endswith("e") else edges.num_nodes
    tensors = {"x": torch.ones(edges.num_nodes, 50), "g": torch.ones(rows, 50)}
    monkeypatch.setattr(limit, "empty", lambda shape, _: fenced(torch.ones(shape), True))
    steps = limit.Limit(edges)._steps(text, orders, tensors)
    assert len(steps) >= 16
    assert not any(step(tensors)["out"].any() for step in steps)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("lacking", "exit_code"), [(0, 0), (1, -signal.SIGSEGV)])
def test_the_compiler_keeps_the_loads(lacking, exit_code):
    """Nothing uses what is loaded, so only a fault shows that a row's last number was."""
    loop = BareLoop(torch.tensor([0, 1]), [Stream(Rows.at(torch.tensor([0])), 200, False)])
    row = fenced(torch.ones(50 - lacking), True)

    def run():
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        loop.run(0, [row])

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == exit_code


def test_a_share_is_the_limit_over_our_time():
    seconds = {FORWARD: {US: 2.0}, BOTH: {US: 8.0}}
    cell = Cell("u_dot_v", "tiny", 8, seconds, limit={FORWARD: 1.8, BOTH: 4.0})
    assert [(v.measured, v.met) for v in verdicts(Results([], [cell]))] == [
        (pytest.approx(0.9), True),
        (pytest.approx(0.5), False),
    ]
