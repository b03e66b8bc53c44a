"""Without ``mpkernels.seed``, every draw follows torch's seed. No two workers draw alike."""

import multiprocessing
import subprocess
import sys

import pytest
import torch

import mpkernels as mp
from mpkernels import _random
from mpkernels.dataloading import DataLoader, GraphDataLoader, NeighborSampler, negative_sampler

CLIQUE = mp.graph(torch.ones(12, 12).nonzero(as_tuple=True))
FORKED = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}


@pytest.fixture(autouse=True)
def _unseeded(monkeypatch):
    monkeypatch.setattr(_random, "_generator", None)


def walk(_=None):
    return str(mp.sampling.random_walk(CLIQUE, [0], length=20)[0])


def epoch(**options):
    loader = DataLoader(
        CLIQUE, range(12), NeighborSampler([2]), batch_size=6, shuffle=True, **options
    )
    return [(outputs, blocks[0].edata[mp.EID]) for _, outputs, blocks in loader]


DRAWS = {
    "a loader": epoch,
    "Uniform": lambda: negative_sampler.Uniform(9)(CLIQUE, [0, 1]),
    "GlobalUniform": lambda: negative_sampler.GlobalUniform(9)(mp.graph(([0], [99])), [0]),
    "neighbours": lambda: CLIQUE.sample_neighbors(range(9), 2).edges(),
    "a walk": walk,
    "walks in workers": lambda: list(GraphDataLoader(range(4), walk, **FORKED)),
    "a random graph": lambda: mp.rand_graph(99, 9).edges(),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_draws_follow_torchs_seed(draw):
    def twice(seed):
        torch.manual_seed(seed)
        return str(draw()), str(draw())

    first, second = twice(0)
    assert first != second and twice(0) == (first, second) != twice(1)


def test_workers_change_no_minibatch():
    torch.manual_seed(0)
    alone = epoch()
    torch.manual_seed(0)
    torch.testing.assert_close(epoch(**FORKED), alone)


def test_our_own_seed_leaves_torchs_numbers_alone():
    mp.seed(0)
    state = torch.get_rng_state()
    walk(), mp.rand_graph(9, 9)
    assert torch.get_rng_state().equal(state)


def seeded_walk(seed):
    torch.manual_seed(seed)
    return walk()


def test_forked_processes_draw_differently_until_they_are_seeded():
    torch.manual_seed(0)
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        walks, seeded = pool.map(walk, range(2), 1), pool.apply(seeded_walk, [5])
    assert len({*walks, walk()}) == 3 and seeded == seeded_walk(5)


SEEDS_AT_ITS_TOP = """
import torch, mpkernels as mp

torch.manual_seed(0), mp.seed(0)
g = mp.rand_graph(20, 300)

def draws(_):
    walk, other = mp.sampling.random_walk(g, [0], length=20), mp.rand_graph(99, 9)
    return str(g.edges()), str(walk), str(other.edges())

if __name__ == "__main__":
    workers = {"num_workers": 2, "multiprocessing_context": "spawn"}
    loader = mp.dataloading.GraphDataLoader(range(2), draws, **workers)
    print([len(set(column)) for column in zip(*loader)])
"""


def test_spawned_workers_draw_differently_though_each_runs_the_scripts_seeding(tmp_path):
    (script := tmp_path / "train.py").write_text(SEEDS_AT_ITS_TOP)
    printed = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True).stdout
    assert printed == b"[1, 2, 2]\n"
