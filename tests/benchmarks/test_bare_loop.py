"""The bare loops touch the rows that they claim to. Nothing here asserts a timing."""

import multiprocessing
import signal

import pytest
import torch

from benchmarks import bare_loop
from benchmarks.bare_loop import BareLoop, BareLoops, Rows, Stream
from benchmarks.graphs import GRAPHS
from benchmarks.ops import OPS
from tests.backends.fences import fenced


def test_every_variant_writes_the_whole_output(monkeypatch):
    edges = GRAPHS["tiny"]()
    x = fenced(torch.ones(edges.num_nodes, 50), True)
    monkeypatch.setattr(bare_loop, "empty", lambda shape, _: fenced(torch.ones(shape), True))
    loops, arguments = BareLoops(edges), (OPS["copy_u_sum"], [x], x.shape)
    trials = [*loops.trials(*arguments), loops.fastest(*arguments)]
    assert len(trials) > 16
    assert not any(trial.call(None).any() for trial in trials)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("lacking", "exit_code"), [(0, 0), (1, -signal.SIGSEGV)])
def test_the_compiler_keeps_the_loads(lacking, exit_code):
    """Nothing uses what is loaded, so only a fault shows that a row's last number was."""
    read = Stream(Rows.at(torch.tensor([0])), 200, False)
    written = Stream(Rows("by_row"), 200, True)
    loop, out = BareLoop(torch.tensor([0, 1]), [read, written]), torch.ones(50)
    row = fenced(torch.ones(50 - lacking), True)

    def run():
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        loop.run(0, [row, out])

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == exit_code
