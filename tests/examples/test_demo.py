import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import mpkernels

FLAGS = "--edges", "20000"


def test_demo_learns_the_same_both_ways(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path / "absent"))
    monkeypatch.setattr(sys, "argv", ["demo", *FLAGS])
    monkeypatch.setattr(example("demo"), "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    with mock.patch("mpkernels.fuse", wraps=mpkernels.fuse) as fuse:
        example("demo").main()
    check(capsys.readouterr().out)
    assert fuse.call_count == 1


@pytest.mark.slow
def test_demo_with_a_process_for_each_row(example, tmp_path, monkeypatch):
    monkeypatch.setenv("MPKERNELS_DATA", str(tmp_path / "absent"))
    check(subprocess.check_output([sys.executable, example("demo").__file__, *FLAGS], text=True))


def check(output):
    assert int(re.search(r"right side for (\d+) of the other 32", output)[1]) >= 29
    for model in ("GCN", "GAT", "NGCF"):
        plain, ours = (
            [float(figure) for figure in row]
            for row in re.findall(rf"^{model} .* MiB +(\S+) +(\S+)$", output, re.MULTILINE)
        )
        assert ours == pytest.approx(plain, abs=0.005)
        assert ours[1] > 0.6  # One in eight is chance.
