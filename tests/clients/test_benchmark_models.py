"""The benchmark of whole programs, on the models that need the clients' environment."""

import pytest

from benchmarks.models import __main__ as cli
from benchmarks.models.report import DGL, Run
from benchmarks.results import US


@pytest.mark.parametrize("name", ["PNA", "AttentiveFP"])
def test_a_model_is_checked_timed_and_saved(name, tmp_path):
    saved = tmp_path / "run.json"
    cli.main(["--models", name, "--threads", "1", "--budget", "0.01", "--out", str(saved)])
    row = Run.joined([saved]).rows[name]
    assert row.seconds.keys() == row.peak.keys() == {DGL, US}
    assert min(*row.peak.values(), row.products) > 0
