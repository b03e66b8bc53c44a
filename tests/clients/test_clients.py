"""dgllife and matgl, as PyPI has them, give under the name ``dgl`` what they give on real DGL."""

import os

import numpy as np
import pytest

from benchmarks.models.processes import worker
from tests.clients import workers

needs_esol = pytest.mark.skipif("MPKERNELS_DATA" not in os.environ, reason="needs MPKERNELS_DATA")


def runner(library, fused=False):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        with worker(library, tmp_path_factory.mktemp(library), threads=1) as process:
            if fused:
                process.submit(workers.fuse_everything).result()
            yield lambda *call: process.submit(*call).result()

    return fixture


ours, fused, theirs = runner("mpkernels"), runner("mpkernels", fused=True), runner("dgl")


@pytest.mark.parametrize("way", ["ours", "fused"])
@pytest.mark.parametrize(
    ("client", "name"),
    [
        pytest.param(client, name, marks=[needs_esol] * (client == "dgllife"))
        for client, names in workers.PROGRAMS.items()
        for name in names
    ],
)
def test_a_training_step_from_dgls_checkpoint(request, way, theirs, client, name):
    # Fused dropout draws other masks. Fused sums also round otherwise, which can flip a ReLU.
    has_dropout, gradient_tolerance = (False, 1e-3) if way == "fused" else (True, 1e-4)
    call = workers.trained, client, name, theirs(workers.checkpoint, client, name), has_dropout
    got, want = request.getfixturevalue(way)(*call), theirs(*call)
    assert got.keys() == want.keys()
    for key, value in want.items():
        assert got[key].shape == value.shape
        error = np.linalg.norm(got[key] - value) / np.linalg.norm(value)
        assert error < (gradient_tolerance if key == "gradients" else 1e-4), key


def test_the_fused_runs_are_recorded(fused):
    assert fused(workers.fused_in_outermost_call, "matgl", "MEGNet")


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
