"""``random.choice``, beside real DGL."""

import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import assert_same_signature

WEIGHTS = torch.tensor([4.0, 0, 1, 3])


@pytest.mark.parametrize("prob", [None, WEIGHTS])
@pytest.mark.parametrize("a", [4, torch.arange(4, dtype=torch.int32)])
def test_draws_are_distributed_as_dgls(dgl, a, prob):
    dgl.seed(0)
    ours, theirs = (lib.random.choice(a, (100, 200), prob=prob) for lib in (mp, dgl))
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert (ours.flatten().bincount() - theirs.flatten().bincount()).abs().max() < 400
    assert_same_signature(mp.random.choice, dgl.random.choice)


def test_draws_without_replacement():
    assert sorted(mp.random.choice(4, 3, False, WEIGHTS).tolist()) == [0, 2, 3]
    assert mp.random.choice(10**15, 5, replace=False).unique().shape == (5,)
    assert mp.random.choice(0, 0, replace=False).shape == (0,)


def test_a_seed_repeats_the_draws(monkeypatch):
    monkeypatch.setattr("mpkernels._random._generator", None)  # so that it is put back

    def draws(seed):
        mp.random.seed(seed)
        return mp.random.choice(1000, 9).tolist()

    assert draws(1) == draws(1) != draws(2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((4, 5, False), "5 draws from 4"),
        ((4, 4, False, WEIGHTS), "4 draws from 3"),
        ((0, 1), "1 draws from 0"),
        ((4, -1), "size must not be negative"),
        ((2.5, 1), "a must be an integer"),
        ((2**63, 1), "fit in int64"),
        ((4, 10**14), "GiB of memory"),
        ((3, 1, True, WEIGHTS), "must be 3 real numbers"),
        ((4, 1, True, -WEIGHTS), "not negative"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(mp.DGLError, match=cause):
        mp.random.choice(*arguments)
