"""dgllife and matgl, as PyPI has them, give under the name ``dgl`` what they give on real DGL."""

import os

import numpy as np
import pytest

from benchmarks.models.processes import worker
from tests.clients import workers

needs_esol = pytest.mark.skipif("MPKERNELS_DATA" not in os.environ, reason="needs MPKERNELS_DATA")


def runner(library):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        with worker(library, tmp_path_factory.mktemp(library), threads=1) as process:
            yield lambda *call: process.submit(*call).result()

    return fixture


ours, theirs = runner("mpkernels"), runner("dgl")


@pytest.mark.parametrize(
    ("client", "name"),
    [
        pytest.param(client, name, marks=[needs_esol] * (client == "dgllife"))
        for client, names in workers.PROGRAMS.items()
        for name in names
    ],
)
def test_a_training_step_from_dgls_checkpoint(ours, theirs, client, name):
    weights = theirs(workers.checkpoint, client, name)
    got, want = (run(workers.trained, client, name, weights) for run in (ours, theirs))
    assert got.keys() == want.keys()
    for key, value in want.items():
        assert got[key].shape == value.shape
        error = np.linalg.norm(got[key] - value) / np.linalg.norm(value)
        assert error < 1e-4, key


@needs_esol
def test_esol_gives_the_same_graphs_and_each_reads_the_others_cache(ours, theirs, tmp_path):
    def held_out(run, file, load):
        return run(workers.call, "dgllife", "held_out", tmp_path / file, load)

    want = held_out(theirs, "theirs.bin", False)
    for case in [(ours, "ours.bin", False), (ours, "theirs.bin", True), (theirs, "ours.bin", True)]:
        for got, expected in zip(held_out(*case), want, strict=True):
            assert np.array_equal(got, expected)


def test_all_of_dgllifes_zoo_imports(ours, theirs):
    found = ours(workers.call, "dgllife", "models")
    assert found == theirs(workers.call, "dgllife", "models")
    assert {"DGMG", "JTNNVAE"} <= found
