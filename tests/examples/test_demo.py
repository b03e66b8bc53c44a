import re
import subprocess
import sys

import pytest


def test_demo_learns_the_same_both_ways(example, tmp_path, monkeypatch):
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path / "absent"))
    command = [sys.executable, example("demo").__file__, "--edges", "20000"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert int(re.search(r"right side for (\d+) of the other 32", output)[1]) >= 29
    for model in ("GCN", "GAT"):
        plain, ours = (
            [float(figure) for figure in row]
            for row in re.findall(rf"^{model} .* MiB +(\S+) +(\S+)$", output, re.MULTILINE)
        )
        assert ours == pytest.approx(plain, abs=0.005)
        assert ours[1] > 0.6  # One in eight is chance.
