"""The benchmark of whole programs, which needs the clients' environment."""

import pytest

from benchmarks.models import __main__ as cli
from benchmarks.models.catalogue import IN_PYG
from benchmarks.models.measure import measure
from benchmarks.models.report import Run
from benchmarks.models.ways import DGL, FUSED, PYG
from benchmarks.results import US


@pytest.mark.parametrize("name", ["PNA", "AttentiveFP", "GAT-mailbox"])
def test_a_model_is_checked_timed_and_saved(name, tmp_path):
    saved = tmp_path / "run.json"
    cli.main(["--models", name, "--threads", "1", "--budget", "0.01", "--out", str(saved)])
    row = Run.joined([saved]).rows[name]
    assert row.seconds.keys() == row.first.keys() == row.peak.keys() == {DGL, US, FUSED}
    assert list(row.resized) == [US, FUSED] * (name == "GAT-mailbox")
    assert min(*row.peak.values(), row.products) > 0


@pytest.mark.parametrize("name", IN_PYG)
def test_a_port_to_pyg_passes_the_check_and_is_timed(name):
    assert measure(name, (FUSED, PYG), threads=1, budget=0.01).seconds[PYG] > 0
