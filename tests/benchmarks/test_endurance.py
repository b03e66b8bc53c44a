"""Training on ever new graphs leaves nothing behind."""

import gc
from collections import Counter
from itertools import islice

import pytest
import torch

import mpkernels
from benchmarks import endurance

STEPS = 20


def survivors(mode):
    """The kinds of Python objects, tensors among them, of which most steps leave one more."""

    def census_after(steps):
        sum(islice(losses, steps))
        return Counter(map(type, gc.get_objects()))

    losses = endurance.training(mode)
    gc.disable()  # A reference cycle is a leak too.
    gc.unfreeze()  # Or a cache that replaces its frozen entries would seem to grow.
    try:
        first, second, third = (census_after(STEPS) for _ in range(3))
        # A leak shows in both intervals, and a cache that fills once does not.
        growth = (second - first) & (third - second)
        return {kind for kind, more in growth.items() if more > STEPS / 2}
    finally:
        gc.freeze()
        gc.enable()


@pytest.mark.parametrize("mode", endurance.MODES)
def test_steps_leave_no_objects_behind(mode):
    assert survivors(mode) == set()


def test_the_fused_steps_are_recorded():
    with mpkernels.explain() as report:
        next(endurance.training("fused"))
    assert report.calls[0].functions == ["_GatedNetwork.forward"] and report.calls[0].fused


def test_the_census_sees_a_leak(monkeypatch):
    kept, attend = [], endurance.nn.GATConv.forward

    def leaky(layer, graph, feat):
        kept.append(feat)
        return attend(layer, graph, feat)

    monkeypatch.setattr(endurance.nn.GATConv, "forward", leaky)
    assert torch.Tensor in survivors("batches")
