"""Attention's dropout keeps no mask, and yet every pass drops the same edges."""

import pytest
import torch
from scipy import stats

from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention
from tests.ops import cases
from tests.ops.attention import EXTRAS, SCORES, Attending, factors


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("heads", [1, 3, 8, 18])
@pytest.mark.slow_to_emulate  # tests/cuda checks dropout on smaller graphs.
def test_values_and_gradients_use_one_draw(device, instruction_set, score, dtype, heads):
    attending = Attending(cases.hubs(600, device, 20), score, [] if heads == 8 else EXTRAS)
    fields, drawn = attending.inputs(heads, 4, 4, dtype), factors(attending.case, heads, 0.4, 7)

    def run(*xs):
        torch.manual_seed(7)
        return attending.run(*xs, dropout=0.4)

    cases.compare(run, lambda *xs: attending.expect(*xs, factors=drawn), fields, dtype)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_draws_are_independent_across_edges_heads_and_seeds(rate):
    case = cases.uniform(50, 40_000, "cpu")
    first, second = factors(case, 2, rate, 0), factors(case, 2, rate, 1)
    torch.testing.assert_close(first[first > 0], torch.full_like(first[first > 0], 1 / (1 - rate)))
    four = torch.stack([first[::2, 0], first[1::2, 0], first[::2, 1], second[::2, 0]]) > 0
    counts = torch.bincount(2 ** torch.arange(4) @ four.long(), minlength=16)
    chances = [(1 - rate) ** n.bit_count() * rate ** (4 - n.bit_count()) for n in range(16)]
    assert stats.chisquare(counts, [20_000 * chance for chance in chances]).pvalue > 1e-3


def test_the_generator_is_threefry(device):
    """Random123's answer for 13 rounds, on a key and a counter of zeros, starts with this word."""
    word, seed = 0x9D1C5EC6, torch.zeros((), dtype=torch.int64, device=device)
    specs = [Attention("dot", 1, 0, threshold / 2**32) for threshold in (word, word + 1)]
    kept = [backend_for(device).dropout_scales(s, seed, 1, 1, torch.float32) > 0 for s in specs]
    assert kept == [True, False]


def test_each_call_draws_anew_and_a_rate_of_zero_draws_nothing(device):
    attending = Attending(cases.uniform(20, 200, device), "gat")
    fields = attending.inputs(2, 1, 2)
    assert not attending.run(*fields, dropout=0.5).equal(attending.run(*fields, dropout=0.5))
    before = torch.get_rng_state()
    attending.run(*fields)
    assert torch.get_rng_state().equal(before)


def test_a_rate_of_one_drops_everything(device):
    attending = Attending(cases.small(device), "dot")
    found = cases.with_gradients(
        lambda *xs: attending.run(*xs, dropout=1), *attending.inputs(2, 3, 4)
    )
    assert not any(tensor.any() for tensor in found)
