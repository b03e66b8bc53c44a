"""Wherever Ctrl-C arrives, the thread's modes and random numbers are as before."""

import gc
import itertools
import sys

import torch

import mpkernels as mp
from mpkernels import ops
from mpkernels.dataloading import DataLoader, Sampler


def interrupted(step, call):
    """Whether Ctrl-C ended ``call``, at the ``step``-th place where Python would run a handler."""
    steps = itertools.count()

    def profile(frame, event, _):
        # A generator that is dropped has a call event too, but runs no handler.
        is_place = event == "c_return" or (event == "call" and frame.f_code.co_name != "<genexpr>")
        if is_place and next(steps) == step:
            raise KeyboardInterrupt

    gc.disable()  # Hypothesis has a callback there, which would swallow the interrupt.
    try:
        sys.setprofile(profile)
        call()
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    finally:
        gc.enable()
    return False


def cycle():
    return mp.graph(([0, 1, 2], [1, 2, 0]))


def test_gradients_stay_on_after_a_first_backward_pass():
    x = torch.ones(3, requires_grad=True)
    ops.copy_u_sum(cycle(), x).sum().backward()
    with torch.enable_grad():  # for the tests that follow a failure
        for step in itertools.count():
            if not interrupted(step, ops.copy_u_sum(cycle(), x).sum().backward):
                break
            assert torch.is_grad_enabled()
    assert step > 10


class Seeds(Sampler):
    def sample(self, g, indices):
        return indices


def test_the_seed_still_counts_after_a_loaders_step():
    def draw():
        mp.seed(0)
        return mp.rand_graph(100, 10).edges()[0].tolist()

    expected, loader = draw(), DataLoader(cycle(), [0], Seeds())
    for step in itertools.count():
        if not interrupted(step, lambda: loader.dataset.__getitems__([0])):
            break
        assert draw() == expected
    assert step > 10
