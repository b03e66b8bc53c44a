"""Sizes past the limits or past memory, and numbers at the ends of their range."""

import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels.dataloading import MultiLayerFullNeighborSampler, NeighborSampler
from mpkernels.dataloading.negative_sampler import Uniform
from mpkernels.sampling import RandomWalkNeighborSampler, node2vec_random_walk, random_walk
from tests.fuzz.strategies import little_memory

MOST = 2**31 - 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.sample_neighbors([0], MOST, replace=True), f"sample of {MOST} edges would"),
        (lambda g: NeighborSampler([MOST], replace=True).sample(g, [0]), "edges would take"),
        (lambda g: random_walk(g, [0] * 9, length=10**7), "9 walks of 10000000 steps would"),
        (lambda g: random_walk(g, [], length=MOST), "would take"),  # for the types alone
        (lambda g: RandomWalkNeighborSampler(g, 2**40, 0.5, 0, 1)([0]), "steps of a walk must"),
        (lambda g: RandomWalkNeighborSampler(g, MOST, 0.5, 0, 1)([0]), "would take"),
        (lambda g: RandomWalkNeighborSampler(g, 0, 0.5, 2**62, 1)([0] * 4), "the walks must"),
        (lambda g: RandomWalkNeighborSampler(g, 1, 0.5, MOST, 1)([]), "would take"),
        (lambda g: Uniform(2**62), "pairs for each edge must number"),
        (lambda g: Uniform(MOST)(g, [0, 1]), "negative pairs must number"),
        (lambda g: Uniform(MOST)(g, [0]), "negative pairs would take"),
        (lambda g: MultiLayerFullNeighborSampler(MOST), "layers would take"),
    ],
)
def test_too_much_is_refused_at_once(call, message):
    with little_memory(), pytest.raises(DGLError, match=message):
        call(mp.graph(([0, 1], [1, 0])))


def test_node2vec_tells_two_tiny_factors_apart():
    """Node 2 is near node 0. Beside 1 / q, both its factor and that of the way back underflow."""
    g = mp.graph(([0, 1, 1, 2], [1, 0, 2, 0]))
    g.edata["w"] = torch.tensor([1.0, 3.0, 1.0, 1.0])
    traces = node2vec_random_walk(g, [0] * 200, 1e300, 5e-324, 2, "w")
    assert (traces[:, 2] == 2).all()


def test_wide_unsigned_weights_are_not_rounded():
    g = mp.graph(([1, 2], [0, 0]))
    g.edata["w"] = torch.tensor([2**24, 2**24 + 1]).to(torch.uint32)
    assert mp.sampling.select_topk(g, 1, "w", copy_edata=False).edges()[0].tolist() == [2]
